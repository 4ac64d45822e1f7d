"""crops of Caltech-101 at 1, 3 and 10 times its size with `-c fast`, half for training, under a cap of 4 GB."""

import os
import resource
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import MKLSEG, Bench
from benchmarks.figures import Figure
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image

_CAP = 4 * 10**9


def _capped(bench: Bench, line: str) -> tuple[float, float]:
    """The processor time, and the peak of memory that no file backs, in GB."""
    start, peak = sum(os.times()[2:4]), 0
    process = subprocess.Popen([MKLSEG, *shlex.split(line)], cwd=bench.work, stderr=subprocess.DEVNULL)
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (_CAP, _CAP))
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"mklseg {line}: failed")
    return sum(os.times()[2:4]) - start, peak * 1024 / 1e9


def _crops(bench: Bench, times: int) -> None:
    """The crops of one image share a group, so that none is tested against its own siblings."""
    rows = ["id\tlabel\tgroup\n"]
    for number, (name, path) in enumerate(find_images(str(bench.caltech)).items()):
        image = None
        for k in range(times):
            if not (target := bench.work / "crops" / f"{name[:-4]}-{k}.jpg").exists():
                image, cuts = image or as_image(path), np.random.default_rng([number, k]).uniform(0, 0.12, 4)
                target.parent.mkdir(parents=True, exist_ok=True)
                image.crop(tuple(np.append(cuts[:2], 1 - cuts[2:]) * np.tile(image.size, 2))).save(target)
            rows.append(f"{name[:-4]}-{k}.jpg\t{os.path.dirname(name)}\t{number}\n")
    (bench.work / "crops.tsv").write_text("".join(rows))


def run(bench: Bench) -> Iterator[Figure]:
    for times in (1, 3, 10):
        _crops(bench, times)
        bench("split crops.tsv --train 0.5 -o large")
        train, test = (
            "--labels large/01/train.tsv -o large/model.npz",
            "--model large/model.npz --only large/01/test.tsv -o large/p.tsv",
        )
        steps = {
            "features": "features crops --only crops.tsv -c fast -o large/f.npz",
            "kernels": "kernels large/f.npz --no-mirror -o large/k.npz",
            "train-mkl": f"train-mkl large/k.npz {train}",
            "classify": f"classify large/k.npz {test}",
            "train-mkl --landmarks 3000": f"train-mkl large/f.npz --landmarks 3000 --mirror 0 {train}",
            "classify features": f"classify large/f.npz {test}",
        }
        for name, line in steps.items():
            seconds, peak = _capped(bench, line)
            note = f"{seconds:.0f} s"
            if name.startswith("classify"):
                accuracy = bench.json("evaluate classes large/p.tsv --truth large/01/test.tsv")["accuracy"]
                note += f"; {accuracy:.1%} right"
            yield Figure(f"{3060 * times:,} images, `{name}`", peak, "{:.2f} GB", most=4, note=note)
        shutil.rmtree(bench.work / "large")
