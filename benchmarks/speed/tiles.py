"""labelling a mosaic of 100 megapixels with the model of the zoo's cracks."""

import os
import subprocess
from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path

from PIL import Image

from benchmarks.common import MKLSEG, Bench
from benchmarks.figures import Figure, rate
from mklseg.files.tables.labels import read_list

_SIDE = 10_000


def _mosaic(paths: list[Path], output: Path) -> None:
    tiles = [Image.open(path).convert("RGB") for path in paths]
    mosaic = Image.new("RGB", (_SIDE, _SIDE))
    corners = product(range(0, _SIDE, tiles[0].width), range(0, _SIDE, tiles[0].height))
    for corner, tile in zip(corners, cycle(tiles)):
        mosaic.paste(tile, corner)
    output.parent.mkdir(exist_ok=True)
    mosaic.save(output, compress_level=1, quality=95)


def run(bench: Bench) -> Iterator[Figure]:
    folder = bench.data / "zoo/crack"
    data = ("--masks", folder / "masks", "--classes", folder / "classes.tsv", "--only", folder / "train.tsv")
    model = bench.once("crack-masks.npz", "segment train", folder / "images", *data)
    ids = read_list(str(folder / "test.tsv")).ids
    _mosaic([folder / "images" / name for name in ids], bench.work / "mosaic/a.jpg")
    _mosaic([(folder / "masks" / name).with_suffix(".png") for name in ids], bench.work / "mosaic-truth/a.png")
    command = [MKLSEG, "segment", "run", "mosaic", "--model", model, "-o", "mosaic-labels"]
    process = subprocess.Popen(command, cwd=bench.work, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("labelling the mosaic failed")
    seconds = f"{usage.ru_utime + usage.ru_stime:.0f} s"
    yield Figure("100 megapixels, peak memory", usage.ru_maxrss * 1024 / 1e9, "{:.2f} GB", most=3, note=seconds)
    scores = bench.json("evaluate pixels mosaic-labels --truth mosaic-truth")
    yield rate("100 megapixels, the cracks' IoU", scores["per_class"]["crack"]["iou"])
