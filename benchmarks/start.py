"""start-up of `mklseg --help`."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.common import MKLSEG, Bench, timed


def run(bench: Bench) -> Iterator[str]:
    ours, floor = (
        timed(lambda command=command: subprocess.run(command, capture_output=True, check=True), 20)[0]
        for command in ([MKLSEG, "--help"], [sys.executable, "-c", "import click"])
    )
    yield f"{1000 * ours:.0f} ms against {1000 * floor:.0f} ms to import Click, {ours / floor:.2f} times as long"
