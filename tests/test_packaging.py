"""A wheel holds all that the commands need."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_works_outside_the_checkout(run, album):
    for name in ("mklseg", "configs"):
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site", "./source"], check=True
    )

    def files(folder):
        return {path.relative_to(folder) for path in Path(folder).rglob("*.*") if "__pycache__" not in path.parts}

    assert files("site/mklseg") == files("source/mklseg") | {"configs" / name for name in files("source/configs")}
    lines = "mklseg features photos -c fast | mklseg train-mkl - --labels train.tsv -o m.npz"
    lines += " && mklseg classify photos --only test.tsv --model m.npz -o p.tsv"
    environment = os.environ | {
        "NUMBA_CACHE_DIR": "",
        "PYTHONPATH": os.path.abspath("site"),
        "PATH": f"{os.path.abspath('site/bin')}:{os.environ['PATH']}",
    }
    subprocess.run(lines, shell=True, check=True, env=environment)
    assert list(Path("site").rglob("*.nbc")) and run.json("evaluate classes p.tsv --truth test.tsv")["accuracy"] > 0.8
