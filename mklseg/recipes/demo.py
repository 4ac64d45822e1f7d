"""Cuts a small labelled set from the photographs that ship with our dependencies.

Each photograph is a class, and is cut into tiles that share no pixel. A few tiles are filed under the wrong
class, to show how such mistakes are found.
"""

from itertools import product
from pathlib import Path

import click
from PIL import Image

from mklseg.cli import Command
from mklseg.files.photographs import photographs
from mklseg.files.text import format_table
from mklseg.recipes.examples.writing import Files, write_set

_CLASSES = ("astronaut", "camera", "chelsea", "china", "coffee", "flower", "motorcycle_left", "rocket")
_MISFILED = {("chelsea", 12): "coffee", ("flower", 12): "rocket", ("china", 11): "astronaut"}
_STRANGER = "text"
_ROWS = 4
_COLUMNS = 5


def _tile(photograph: Image.Image, number: int) -> Image.Image:
    row, column = divmod(number, _COLUMNS)
    width = photograph.width // _COLUMNS
    height = photograph.height // _ROWS
    return photograph.crop((column * width, row * height, (column + 1) * width, (row + 1) * height))


@click.command(cls=Command)
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    """Write FOLDER/images with a folder for each class, lists that halve it, and unlabelled images in FOLDER/new."""
    found = photographs()
    kept_back = _COLUMNS + 2
    numbers = [number for number in range(_ROWS * _COLUMNS) if number != kept_back]
    rows = []
    made: Files = {}
    for name, number in product(_CLASSES, numbers):
        label = _MISFILED.get((name, number), name)
        image = f"{label}/{name}-{number:02}.png"
        rows.append((image, label, number))
        made[f"images/{image}"] = _tile(found[name], number)
    made |= {f"new/{name}.png": _tile(found[name], kept_back) for name in _CLASSES}
    made[f"new/{_STRANGER}.png"] = found[_STRANGER]
    for half, part in enumerate(("train", "test")):
        listed = [(image, name) for image, name, number in rows if number % 2 == half]
        made[f"{part}.tsv"] = format_table(["id", "label"], listed)
    write_set(folder, made)


if __name__ == "__main__":
    main()
