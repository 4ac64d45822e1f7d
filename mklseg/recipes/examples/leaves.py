"""Drawn leaves on soil, one in each picture, with its box, its mask and the angle at which it points."""

import numpy as np
from PIL import Image

from mklseg.files.text import format_table
from mklseg.recipes.examples.painting import Canvas
from mklseg.recipes.examples.writing import Files

_LISTS = {"train": range(1, 13), "test": range(13, 17)}


def _leaf(canvas: Canvas, angle: int) -> np.ndarray:
    """Draw a leaf whose tip points `angle` degrees clockwise from the right, and return its shape."""
    around = np.linspace(0, 2 * np.pi, 40)
    outline = np.cos(around) + 0.75j * np.sin(around) * np.sin(around / 2)
    centre = canvas.anywhere(32)
    to_tip = canvas.rng.uniform(24, 30) * np.exp(1j * np.radians(angle))
    shape = canvas.polygon(centre + to_tip * outline)
    canvas.paint(canvas.rng.uniform((90, 160, 50), (150, 200, 80)), shape)
    for start in (-0.9, -0.5, -0.1):
        veins = start + np.array([0.45 + 0.45j, 0, 0.45 - 0.45j])
        canvas.paint((205, 225, 150), 0.5 * shape * canvas.line(centre + to_tip * veins, 1))
    canvas.paint((205, 225, 150), 0.7 * shape * canvas.line([centre - to_tip, centre + to_tip], 2))
    return shape


def files() -> Files:
    """images/, masks/, and each leaf's box and angle in train.tsv or test.tsv."""
    rng = np.random.default_rng(0)
    made: Files = {}
    for part, numbers in _LISTS.items():
        rows = []
        for number in numbers:
            canvas = Canvas(128, 104, rng)
            canvas.paint((100, 78, 60))
            canvas.shade(0.08 * canvas.noise(20) + 0.14 * canvas.noise(3))
            angle = 90 * (number % 4)
            mask = Image.fromarray(255 * _leaf(canvas, angle).astype(np.uint8))
            name = f"{number}.png"
            made[f"images/{name}"] = canvas.photograph(blur=0.6, grain=3)
            made[f"masks/{name}"] = mask
            rows.append((name, "leaf", *(mask.getbbox() or ()), angle))
        made[f"{part}.tsv"] = format_table(["id", "label", "x0", "y0", "x1", "y1", "angle"], rows)
    return made
