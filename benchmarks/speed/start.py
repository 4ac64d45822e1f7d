"""start-up of `mklseg --help`."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.common import MKLSEG, Bench, timed
from benchmarks.figures import Figure


def run(bench: Bench) -> Iterator[Figure]:
    ours, floor = (
        timed(lambda command=command: subprocess.run(command, capture_output=True, check=True), 20)[0]
        for command in ([MKLSEG, "--help"], [sys.executable, "-c", "import click"])
    )
    yield Figure("`--help`, over importing Click", ours / floor, "{:.2f}×", most=2, note=f"{1000 * ours:.0f} ms")
