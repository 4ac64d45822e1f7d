"""Drawn aerial tiles of five kinds of land. Season and light vary, so colour alone does not tell them apart."""

import numpy as np
from PIL import Image

from mklseg.files.text import format_table
from mklseg.recipes.examples.painting import Canvas
from mklseg.recipes.examples.writing import Files

_SIDE = 64
_MIDDLE = _SIDE / 2 * (1 + 1j)
_TILES_A_CLASS = 12
_MISFILED = {("river", 4): "forest", ("town", 7): "fields"}


def _ground_colour(canvas: Canvas) -> np.ndarray:
    dryness = canvas.rng.random()
    return (1 - dryness) * np.array([85, 125, 70]) + dryness * np.array([175, 155, 110])


def _trees(canvas: Canvas, places: list[complex]) -> None:
    for place in places:
        radius = canvas.rng.uniform(1.8, 3.2)
        canvas.paint((20, 35, 25), 0.6 * canvas.disc(place + 1 + 1j, radius))
        canvas.paint(canvas.rng.uniform(0.7, 1.3) * np.array([55, 90, 50]), canvas.disc(place, radius))


def _grid(canvas: Canvas, step: complex, filled: float) -> list[complex]:
    """Some of the places of a turned square grid."""
    places = [_MIDDLE + step * complex(x, y) for x in range(-6, 7) for y in range(-6, 7)]
    return [place for place in places if abs(place - _MIDDLE) < 0.7 * _SIDE and canvas.rng.random() < filled]


def _forest(canvas: Canvas) -> None:
    _trees(canvas, [canvas.anywhere() for _ in range(canvas.rng.integers(40, 160))])


def _orchard(canvas: Canvas) -> None:
    rows = _grid(canvas, canvas.rng.uniform(7, 10) * canvas.direction(), canvas.rng.uniform(0.7, 1))
    _trees(canvas, [place + 0.5 * canvas.direction() for place in rows])


def _fields(canvas: Canvas) -> None:
    along = canvas.direction()
    for turn in (1, 1j, -1):
        distance = ((canvas.places - canvas.anywhere(12)) * along * turn).real
        plot = distance.clip(0, 1)
        canvas.paint(_ground_colour(canvas), plot)
        canvas.shade(0.07 * plot * np.sin(distance * canvas.rng.uniform(1, 2)))


def _town(canvas: Canvas) -> None:
    along = canvas.direction()
    for street in (along, 1j * along):
        crossing = canvas.anywhere(12)
        canvas.paint((135, 135, 135), canvas.line([crossing - 99 * street, crossing + 99 * street], 3))
    for place in _grid(canvas, 11 * along, canvas.rng.uniform(0.2, 0.8)):
        corners = place + along * np.array([-1 - 1j, 1 - 1j, 1 + 0.5j, -1 + 0.5j]) * canvas.rng.uniform(2, 4)
        canvas.paint((30, 30, 35), 0.6 * canvas.polygon(corners + 1 + 1j))
        canvas.paint(canvas.rng.choice([(165, 95, 75), (190, 185, 180), (100, 100, 105)]), canvas.polygon(corners))


def _river(canvas: Canvas) -> None:
    _trees(canvas, [canvas.anywhere() for _ in range(canvas.rng.integers(30))])
    course = (canvas.places - canvas.anywhere(20)) * canvas.direction()
    distance = abs(course.imag - 6 * np.sin(course.real / canvas.rng.uniform(7, 14)))
    water = canvas.rng.uniform(3, 9) - distance
    canvas.paint((170, 160, 130), 0.6 * (water + 1.5).clip(0, 1))
    canvas.paint(canvas.rng.uniform((45, 80, 85), (80, 100, 120)), water.clip(0, 1))


_KINDS = {"fields": _fields, "forest": _forest, "orchard": _orchard, "river": _river, "town": _town}


def _tile(kind: str, rng: np.random.Generator, cloudy: bool = False) -> Image.Image:
    canvas = Canvas(_SIDE, _SIDE, rng)
    canvas.paint(_ground_colour(canvas))
    canvas.shade(0.07 * canvas.noise(12))
    _KINDS[kind](canvas)
    _trees(canvas, [canvas.anywhere() for _ in range(rng.integers(6))])
    canvas.shade(rng.normal(0, 0.08) + 0.04 * canvas.noise(2))
    if cloudy:
        canvas.paint((245, 245, 250), (0.9 + 0.15 * canvas.noise(16)).clip(0, 1))
    return canvas.photograph(blur=0.5, grain=2)


def files() -> Files:
    """images/ with a folder for each class and two misfiled tiles, lists that halve it, and more tiles in new/."""
    rng = np.random.default_rng(0)
    made: Files = {}
    rows = []
    for kind in _KINDS:
        for number in range(_TILES_A_CLASS):
            label = _MISFILED.get((kind, number), kind)
            name = f"{label}/{kind}-{number:02}.png"
            made[f"images/{name}"] = _tile(kind, rng)
            rows.append((name, label))
        made[f"new/{kind}.png"] = _tile(kind, rng)
    made["new/cloud.png"] = _tile("fields", rng, cloudy=True)
    made["train.tsv"] = format_table(["id", "label"], rows[::2])
    made["test.tsv"] = format_table(["id", "label"], rows[1::2])
    return made
