"""Real processes that are killed, run out of disk, or start together with nowhere to write."""

import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

COMPILING = "compiling loops for this processor; later runs load them\n"


def start(line, **more):
    return subprocess.Popen(
        [sys.executable, "-m", "mklseg", *line.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **more,
    )


def test_a_hundred_kills_leave_whole_outputs(run, album):
    """Most kills come as the output is being written, which is when they could do harm."""
    lines = [
        "features photos -c thumbnail",
        "kernels f.npz",
        "train-mkl k.npz --labels train.tsv -C 1 --combine average",
    ]
    lines += [
        "classify k.npz --model m.npz",
        "evaluate classes p.tsv --truth test.tsv",
        "segment run photos/brick/0.png",
    ]
    wholes = []
    for line, name in zip(lines, ("f.npz", "k.npz", "m.npz", "p.tsv", "e.txt", "out"), strict=True):
        assert start(f"{line} --threads 1 -o {name}".replace(" --threads 1", "", "evaluate" in line)).wait() == 0
        wholes.append(Path(name if name != "out" else "out/0.npz").read_bytes())

    def kill(number):
        (folder := Path(f"kill-{number}")).mkdir()
        rng, which = np.random.default_rng(number), number % len(lines)
        target, how = folder / "0.npz", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT][rng.integers(3)]
        earlier = [b"earlier"] if rng.random() < 0.5 and which < 5 else []
        for content in earlier:
            target.write_bytes(content)
        process = start(f"{lines[which]} -o {folder if which == 5 else target}" + " --threads 1" * (which != 4))
        deadline = time.monotonic() + (rng.uniform(0, 0.5) if number % 4 == 0 else 60)
        while process.poll() is None and time.monotonic() < deadline and not list(folder.glob(".*")):
            time.sleep(0.0002)
        process.send_signal(how)
        process.communicate()
        assert target.read_bytes() in (*earlier, wholes[which]) if target.exists() else not earlier
        assert how == signal.SIGKILL or not list(folder.glob(".*"))
        return process.returncode != 0

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(kill, range(100))) > 50


def test_a_full_disk_keeps_the_earlier_output(run, blobs):
    Path("k.npz").write_text("earlier")
    process = start(
        "kernels a.csv --scale none -o k.npz",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert process.communicate()[1] == "Error: k.npz: File too large\n" and process.returncode == 1
    assert Path("k.npz").read_text() == "earlier" and not list(Path().glob(".*"))


@pytest.mark.parametrize("writable", [True, False])
def test_cold_starts_together_without_a_home(run, writable):
    x = np.random.default_rng(0).random((9, 5))
    np.save("x.npy", x)
    environment = {
        "PATH": os.environ["PATH"],
        "NUMBA_CACHE_DIR": os.path.abspath("cache" if writable else "x.npy/cache"),
    }
    count = 20 if writable else 1
    for process in [start(f"kernels x.npy --kernel intersection -o {k}.npz", env=environment) for k in range(count)]:
        assert process.communicate()[1] in ("", COMPILING) and process.returncode == 0
    assert start("kernels x.npy --kernel intersection -o warm.npz", env=environment).wait() == 0
    for name in [*range(count), "warm"]:
        assert np.allclose(np.load(f"{name}.npz")["x"], np.minimum(x[:, None], x).sum(2))
    assert bool(list(Path().glob("cache/**/*.nbc"))) == writable
