"""Inputs of several sizes, cut from sets that speed was not tuned on, and timers for first and later runs."""

import os
import tempfile
from pathlib import Path
from unittest import mock

from PIL import Image

from benchmarks.common import Bench, processor_seconds

THUMBNAILS = 2000
_SOURCES = ("msrc21", "head-pose", "eth80-cars", "faces")


def _save(path: Path, size: tuple[int, int], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with Image.open(path) as image:
        image.convert("RGB").resize(size).save(target, quality=92)


def prepare(bench: Bench) -> None:
    """Write the folders `one`, `large`, `photos` and `thumbnails`; and `horses`, `masks`, and `few.tsv` with boxes.

    The large photograph is a small one enlarged, which decodes a little faster than a real one.
    """
    if (bench.work / "few.tsv").exists():
        return
    paths = [(name, path) for name in _SOURCES for path in sorted((bench.data / name / "images").rglob("*.jpg"))]
    paths = paths[:THUMBNAILS]
    _save(paths[0][1], (480, 360), bench.work / "one/a.jpg")
    _save(paths[0][1], (4000, 3000), bench.work / "large/a.jpg")
    for number, (name, path) in enumerate(paths):
        _save(path, (64, 48), bench.work / f"thumbnails/{name}/{number}.jpg")
        if number % 10 == 0:
            _save(path, (320, 240), bench.work / f"photos/{name}/{number}.jpg")
    horses = bench.data / "horses"
    (bench.work / "horses").symlink_to(horses / "images")
    (bench.work / "masks").symlink_to(horses / "masks")
    rows = (horses / "train.tsv").read_text().splitlines(keepends=True)
    (bench.work / "few.tsv").write_text("".join(rows[:21]))


def warm(bench: Bench, line: str) -> float:
    """A shell line's processor seconds, with its loops compiled. A short one gets the best of three."""
    times = [processor_seconds(lambda: bench.shell(line))]
    while len(times) < 3 and times[0] < 1.5:
        times.append(processor_seconds(lambda: bench.shell(line)))
    return min(times)


def cold(bench: Bench, line: str) -> float:
    """A shell line's processor seconds, when it must compile its loops."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        return processor_seconds(lambda: bench.shell(line))
