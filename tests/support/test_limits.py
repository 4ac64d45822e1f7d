"""Cores and memory follow the scheduler and `ulimit`."""

import resource
import subprocess
import sys

import numpy as np
import pytest

from mklseg.support import limits


@pytest.mark.parametrize("variable", ["NSLOTS", "SLURM_CPUS_PER_TASK", "NCPUS", "OMP_NUM_THREADS"])
def test_cores_follow_the_scheduler(monkeypatch, variable):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv(variable, "1")
    assert limits.allowed_cores() == 1


@pytest.mark.parametrize(
    ("variables", "megabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "300"}, 300),
        ({"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_PER_TASK": "4"}, 400),
        ({"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "2", "SLURM_MEM_PER_NODE": "0"}, 200),
    ],
)
def test_memory_follows_slurm(monkeypatch, variables, megabytes):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert limits.allowed_memory.__wrapped__() == megabytes * 2**20


def test_work_past_ulimit_v_is_refused_by_name(run):
    np.save("x.npy", np.random.default_rng(0).random((30_000, 2)))
    done = subprocess.run(
        [sys.executable, "-m", "mklseg", "kernels", "x.npy", "--scale", "none", "--threads", "1", "-o", "/dev/null"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    )
    assert done.returncode == 1 and "ulimit -v" in done.stderr and "Traceback" not in done.stderr
