"""Drawn views of a counting chamber after trypan blue: live cells are bright, and dead ones take up the dye."""

import numpy as np
from PIL import Image

from mklseg.files.text import format_table
from mklseg.recipes.examples.painting import Canvas, as_mask, class_list
from mklseg.recipes.examples.writing import Files

_WIDTH = 160
_HEIGHT = 128
_CLASSES = ("background", "live", "dead")
_LISTS = {"train": range(1, 7), "test": range(7, 10)}
_RULING = 48
_SPACING = 10

Box = tuple[str, int, int, int, int]


def _chamber(canvas: Canvas) -> None:
    """The stained liquid, the chamber's ruling, and debris that is not to be counted."""
    canvas.paint((165, 175, 205))
    ruled = (canvas.places - canvas.anywhere()) * np.exp(0.05j * canvas.rng.normal())
    for distance in (ruled.real, ruled.imag):
        canvas.paint((225, 230, 240), 0.7 * (1.2 - abs(distance % _RULING - 2)).clip(0, 1))
    for _ in range(12):
        speck = canvas.disc(canvas.anywhere(), canvas.rng.uniform(0.5, 4) + canvas.noise(3))
        canvas.paint((60, 70, 130), canvas.rng.uniform(0.3, 0.8) * speck)


def _centres(canvas: Canvas, count: int) -> list[complex]:
    """Places for cells, of which many overlap the one before."""
    centres = [canvas.anywhere(10)]
    while len(centres) < count:
        touches = canvas.rng.random() < 0.4
        centre = centres[-1] + (_SPACING + 0.1) * canvas.direction() if touches else canvas.anywhere()
        inside = 10 < centre.real < _WIDTH - 10 and 10 < centre.imag < _HEIGHT - 10
        if inside and min(abs(centre - other) for other in centres) > _SPACING:
            centres.append(centre)
    return centres


def _cell(canvas: Canvas, centre: complex, label: str) -> np.ndarray:
    """Draw one cell, and return the pixels that it covers."""
    radius = canvas.rng.uniform(5, 9) + 0.7 * canvas.noise(6)
    body = canvas.disc(centre, radius)
    if label == "live":
        canvas.paint((70, 80, 115), canvas.rng.uniform(0.5, 0.9) * body)
        canvas.paint((225, 230, 230), canvas.rng.uniform(0.6, 1) * canvas.disc(centre, radius - 1.8))
    else:
        canvas.paint((45, 60, 145), canvas.rng.uniform(0.2, 0.9) * body)
    canvas.shade(0.08 * body * canvas.noise(2))
    return body > 0.5


def _view(rng: np.random.Generator) -> tuple[Image.Image, Image.Image, list[Box]]:
    canvas = Canvas(_WIDTH, _HEIGHT, rng)
    _chamber(canvas)
    classes = np.zeros((_HEIGHT, _WIDTH), int)
    boxes = []
    for centre in _centres(canvas, int(rng.integers(14, 28))):
        label = "dead" if rng.random() < 0.3 else "live"
        covered = _cell(canvas, centre, label)
        classes[covered] = _CLASSES.index(label)
        ys, xs = covered.nonzero()
        boxes.append((label, xs.min(), ys.min(), xs.max() + 1, ys.max() + 1))
    canvas.shade(0.06 * canvas.noise(90))
    return canvas.photograph(blur=rng.uniform(0.6, 1.2), grain=6), as_mask(classes), boxes


def files() -> Files:
    """images/, masks/ with classes.tsv, and each cell's box in train.tsv or test.tsv."""
    rng = np.random.default_rng(0)
    made: Files = {"classes.tsv": class_list(dict(enumerate(_CLASSES)))}
    for part, numbers in _LISTS.items():
        rows = []
        for number in numbers:
            name = f"{number}.png"
            made[f"images/{name}"], made[f"masks/{name}"], boxes = _view(rng)
            rows += [(name, *box) for box in boxes]
        made[f"{part}.tsv"] = format_table(["id", "label", "x0", "y0", "x1", "y1"], rows)
    return made
