"""Cuts a small labelled set from the photographs that ship with our dependencies.

Training images come from each photograph's upper half and test images from its lower half, so none overlap.
"""

from pathlib import Path

import click
import numpy as np

from mklseg.files.photographs import photographs
from mklseg.files.streams import write_text, writing
from mklseg.files.text import format_table

_CLASSES = ("brick", "chelsea", "coffee", "coins", "flower", "grass", "gravel", "rocket")
_COUNT = 10


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    """Write FOLDER/images, FOLDER/train.tsv and FOLDER/test.tsv."""
    found, rng = photographs(), np.random.default_rng(0)
    for half, part in enumerate(("train", "test")):
        rows = [(f"{name}/{part}-{k}.png", name) for name in _CLASSES for k in range(_COUNT)]
        for image, name in rows:
            width, height = found[name].size
            side = int(height * rng.uniform(0.3, 0.45))
            left, top = int(rng.integers(width - side)), half * (height // 2) + int(rng.integers(height // 2 - side))
            with writing(str(folder / "images" / image)) as file:
                found[name].crop((left, top, left + side, top + side)).save(file, "PNG")
        write_text(str(folder / f"{part}.tsv"), format_table(["id", "label"], rows))


if __name__ == "__main__":
    main()
