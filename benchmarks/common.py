"""What the benchmarks share: their folders, timers, and calls of the command line."""

import json
import os
import resource
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
MKLSEG = str(Path(sys.executable).with_name("mklseg"))


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least time in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def processor_seconds(function: Callable[[], Any]) -> float:
    """The processor time of the processes that `function` runs, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    function()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _environment() -> dict[str, str]:
    """Ours, with our programs first on the path, and without the settings that `make reproduce` hands down."""
    kept = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "CONFIG")}
    return kept | {"PATH": f"{Path(MKLSEG).parent}:{os.environ['PATH']}"}


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    every: int = 1
    spg: Path | None = None
    ess: Path | None = None
    dlib: Path | None = None

    def __call__(self, line: str, *more: object) -> str:
        """Run `mklseg` as a process in the working folder. Paths go in `more`."""
        done = subprocess.run(
            [MKLSEG, *shlex.split(line), *map(str, more)], cwd=self.work, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"mklseg {line}: {done.stderr}")
        return done.stdout

    def json(self, line: str, *more: object) -> Any:
        return json.loads(self(f"{line} --json", *more))

    def seconds(self, line: str, *more: object) -> float:
        """The process's processor time, start-up included."""
        return processor_seconds(lambda: self(line, *more))

    def make(self, target: str, name: str, *settings: str) -> Path:
        """Run a Makefile experiment on Caltech-101, unless an earlier run did, and return its folder."""
        if not (self.work / name / "report.html").exists():
            command = ["make", target, f"DATA={self.caltech}", f"OUT={self.work / name}", *settings]
            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=_environment())
            if done.returncode:
                raise RuntimeError(f"make {target}: {done.stderr}")
        return self.work / name

    def detected(self, name: str, model: str, test: Path | str, judge: str = "", options: str = "") -> Any:
        """Run a detector on a data set's test list, and score it."""
        self(f"detect run --model {model} {options} -o {model}.tsv --only", test, self.data / name / "images")
        return self.json(f"evaluate boxes {model}.tsv {judge}", "--truth", test)

    def once(self, output: str, line: str, *more: object) -> str:
        """Make `output` unless an earlier run did."""
        if not (self.work / output).exists():
            self(f"{line} -o {output}", *more)
        return output

    def shell(self, line: str) -> None:
        """Run a shell line in the working folder, with our `mklseg` and `python` first on the path."""
        command = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(command, cwd=self.work, capture_output=True, text=True, env=_environment())
        if done.returncode:
            raise RuntimeError(f"{line}: {done.stderr}")

    @property
    def caltech(self) -> Path:
        return self.data / "caltech101/images"

    def splits(self, count: int) -> list[str]:
        """Caltech-101's first splits of 15 and 15, drawn as in the papers, with no regard to copies."""
        self.once("all.tsv", "labels", self.caltech)
        self.once("splits", "split all.tsv --group-column none --train 15 --test 15 --repeats 20")
        return [f"splits/{k:02}" for k in range(1, count + 1)]

    def sample(self, step: int) -> str:
        """A list of every `step`th Caltech-101 image."""
        header, *rows = (self.work / self.once("all.tsv", "labels", self.caltech)).read_text().splitlines(True)
        (self.work / f"every-{step}.tsv").write_text("".join([header, *rows[::step]]))
        return f"every-{step}.tsv"

    def features(self, config: str) -> str:
        return self.once(f"{config}-features.npz", f"features -c {config}", self.caltech)

    def kernels(self, config: str) -> str:
        if not (self.work / f"{config}-kernels.npz").exists():
            self(f"kernels {self.features(config)} -o {config}-kernels.npz")
        return f"{config}-kernels.npz"

    def score(self, source: str, split: str, options: str = "", key: str = "mean_class_accuracy") -> float:
        self(f"train-mkl {source} --labels {split}/train.tsv {options} -o model.npz")
        self(f"classify {source} --model model.npz --only {split}/test.tsv -o predictions.tsv")
        return self.json(f"evaluate classes predictions.tsv --truth {split}/test.tsv")[key]
