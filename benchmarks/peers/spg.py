"""SPG-GMKL (Jain, Vishwanathan, Varma 2012), on precomputed kernels, which it scales to unit trace."""

import re
import subprocess
from pathlib import Path

import numpy as np


def write_kernels(folder: Path, stack: np.ndarray) -> None:
    folder.mkdir(exist_ok=True)
    for k, kernel in enumerate(stack):
        np.savetxt(folder / f"{k}.txt", kernel, "%.8g", header=f"{len(kernel)} {len(kernel)}", comments="")
    (folder / "kernels").write_text("".join(f"-t 4 -f {k}.txt\n" for k in range(len(stack))))


def solve(program: Path, folder: Path, count: int, positive: np.ndarray, cost: float) -> tuple[float, float]:
    """The seconds in its solver alone, and its objective: the dual's value plus half the squared sum of weights."""
    (folder / "labels").write_text("".join("+1\n" if row else "-1\n" for row in positive))
    command = [program, *f"-s 0 -h 0 -m 2000 -a {count} -c {cost} -f 1 -g 1 -j 1 -l 1 -k kernels labels".split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    patterns = (r"Time spent in solver: ([\d.]+)", r"(?:Obj|obj value)\s*=\s*([-\d.e+]+)")
    seconds, value = (float(["nan", *re.findall(pattern, done.stdout + done.stderr)][-1]) for pattern in patterns)
    return seconds, abs(value)  # NaN where it crashed
