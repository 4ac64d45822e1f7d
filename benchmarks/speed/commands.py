"""every command as a process: on one photograph, warm and cold; on 200 thumbnails; on 12 megapixels."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from unittest import mock

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image
from mklseg.grouping.methods import METHODS

_INPUTS = ("one", "thumbnails", "large")
_DETECTORS = ("structured", "regions", "multiplicative", "constellation")


def _prepare(bench: Bench) -> None:
    """The large photograph is a small one enlarged, which decodes a little faster than a real one."""
    paths = list(find_images(str(bench.data / "horses/images")).values())
    for folder, chosen, size in zip(
        _INPUTS, (paths[:1], paths[:200], paths[:1]), ((480, 360), (64, 48), (4000, 3000)), strict=True
    ):
        for k, path in enumerate(chosen):
            (target := bench.work / folder / "ab"[k % 2] / path.name).parent.mkdir(parents=True, exist_ok=True)
            as_image(path).resize(size).save(target, quality=92)
    rows = (bench.data / "horses/train.tsv").read_text().splitlines(True)
    (bench.work / "few.tsv").write_text("".join(rows[:21]))
    as_image(paths[0]).resize((480, 360)).crop((100, 60, 260, 200)).save(bench.work / "patch.png")


def _cold(bench: Bench, line: str, *more: object) -> float:
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        return bench.seconds(line, *more)


def _training(bench: Bench) -> Iterator[Figure]:
    horses, faces = bench.data / "horses", bench.data / "faces"
    lines = {
        "`labels`, 200 images": ("labels thumbnails -o t.tsv",),
        "`split`": ("split t.tsv -o t",),
        "`features -c fast`, 200 thumbnails": ("features thumbnails -c fast -o t-f.npz",),
        "`kernels`, 200 rows": ("kernels t-f.npz -o t-k.npz",),
        "`train-mkl`, 100 rows": ("train-mkl t-k.npz --labels t/01/train.tsv --features t-f.npz -o t-m.npz",),
        "`classify`, 100 rows": ("classify t-k.npz --model t-m.npz --only t/01/test.tsv -o t-p.tsv",),
        "`evaluate classes`": ("evaluate classes t-p.tsv --truth t/01/test.tsv --json -o t/01/default.json",),
        "`report`": ("report t --images thumbnails -o t.html",),
        "`segment train`, 20 images": (
            "segment train --only few.tsv -o t-parser.npz --masks",
            horses / "masks",
            horses / "images",
        ),
    }
    for method in _DETECTORS[:3]:
        lines[f"`detect train`, {method}, 20 images"] = (
            f"detect train --method {method} --labels few.tsv -o t-{method}.npz",
            horses / "images",
        )
    line = "detect train --method constellation --positive face -o t-constellation.npz --labels"
    lines["`detect train`, constellation, 200 images"] = (line, faces / "train.tsv", faces / "images")
    for what, arguments in lines.items():
        cold = _cold(bench, *arguments)
        yield Figure(what, bench.seconds(*arguments), "{:.2f} s", note=f"cold {cold:.1f} s")


def run(bench: Bench) -> Iterator[Figure]:
    _prepare(bench)
    yield from _training(bench)
    lines = {f"features -c {config}": "-o out.npz" for config in ("default", "phow", "fast")}
    lines |= {"classify --model t-m.npz": "", "segment fit": "", "segment run --model t-parser.npz": "-o out"}
    lines |= {f"segment run --method {method}": "-o out" for method in METHODS}
    lines |= {f"detect run --model t-{method}.npz": "" for method in _DETECTORS} | {"detect find --query patch.png": ""}
    for line, output in lines.items():
        cold, (one, many, large) = (
            _cold(bench, f"{line} one {output}"),
            (bench.seconds(f"{line} {name} {output}") for name in _INPUTS),
        )
        note = f"cold {cold:.1f} s; 200 thumbnails {many:.1f} s; 12 megapixels {large:.1f} s"
        yield Figure(
            f"`{line.replace('t-m.npz', 'fast').replace(' t-', ' ').replace('.npz', '')}`", one, "{:.2f} s", note=note
        )
    ours = timed(lambda: bench("classify one --model t-m.npz"), 7)[0]
    floor = timed(lambda: subprocess.run([sys.executable, "-c", "import numba"], check=True), 7)[0]
    yield Figure(
        "One new photograph, `fast` model, over importing Numba", ours / floor, "{:.2f}×", most=3, note=f"{ours:.2f} s"
    )
