"""What the benchmarks share: their folders, timers, and calls of the command line."""

import json
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MKLSEG = str(Path(sys.executable).with_name("mklseg"))


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least time in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def versus(what: str, ours: float, theirs: float) -> str:
    return f"{what}: {theirs:.4g} s against our {ours:.4g} s, {theirs / ours:.2f}×"


def spread(values: Sequence[float], factor: float = 100) -> str:
    deviation = f" ± {factor * statistics.stdev(values):.2f}" if len(values) > 1 else ""
    return f"{factor * statistics.fmean(values):.2f}{deviation}"


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    spg: Path | None
    every: int

    def __call__(self, line: str, *more: object) -> str:
        """Run `mklseg` as a process in the working folder. Paths go in `more`."""
        done = subprocess.run(
            [MKLSEG, *shlex.split(line), *map(str, more)], cwd=self.work, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    def json(self, line: str, *more: object) -> Any:
        return json.loads(self(f"{line} --json", *more))

    def once(self, output: str, line: str, *more: object) -> str:
        """Make `output` unless an earlier run did."""
        if not (self.work / output).exists():
            self(f"{line} -o {output}", *more)
        return output

    @property
    def caltech(self) -> Path:
        return self.data / "caltech101/images"

    def splits(self, count: int) -> list[str]:
        """Caltech-101's first splits of 15 and 15."""
        self.once("all.tsv", "labels", self.caltech)
        self.once("splits", "split all.tsv --train 15 --test 15 --repeats 20")
        return [f"splits/{k:02}" for k in range(1, count + 1)]

    def sample(self, step: int) -> str:
        """A list of every `step`th Caltech-101 image."""
        header, *rows = (self.work / self.once("all.tsv", "labels", self.caltech)).read_text().splitlines(True)
        (self.work / f"every-{step}.tsv").write_text("".join([header, *rows[::step]]))
        return f"every-{step}.tsv"

    def features(self, config: str) -> str:
        return self.once(f"{config}-features.npz", f"features -c {config} --threads 2", self.caltech)

    def kernels(self, config: str) -> str:
        if not (self.work / f"{config}-kernels.npz").exists():
            self(f"kernels {self.features(config)} --threads 2 -o {config}-kernels.npz")
        return f"{config}-kernels.npz"

    def score(self, source: str, split: str, options: str = "", key: str = "mean_class_accuracy") -> float:
        self(f"train-mkl {source} --labels {split}/train.tsv {options} -o model.npz")
        self(f"classify {source} --model model.npz --only {split}/test.tsv -o predictions.tsv")
        return self.json(f"evaluate classes predictions.tsv --truth {split}/test.tsv")[key]
