"""The ordered map over threads, and its hold on BLAS."""

import subprocess
import sys
import threading
import time

import numpy as np  # noqa: F401  (loads a BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from mklseg.support import threads
from mklseg.support.threads import each, imap


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "_budget", 3)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_results_keep_their_order_and_maps_nest():
    def row(k):
        time.sleep(0.001 * (k % 3))
        return each(lambda j: k * j, range(4))

    assert each(row, imap(abs, range(-40, 0))) == [[k * j for j in range(4)] for k in range(40, 0, -1)]


def test_no_task_outlives_a_failure():
    started = threading.Barrier(2, timeout=60)
    running = set()

    def task(k):
        if k == 0:
            started.wait()
            raise ValueError("the first")
        running.add(k)
        if k == 1:
            started.wait()
        time.sleep(0.02)
        running.remove(k)

    with pytest.raises(ValueError, match="the first"):
        each(task, range(1000))
    assert not running


def test_blas_rests_until_the_last_of_overlapping_maps_ends():
    with threadpool_limits(2):
        before = blas_threads()
        short, long = imap(abs, range(2)), imap(abs, range(50))
        next(short), next(long)
        assert list(short) == [1] and set(blas_threads()) <= {1}
        long.close()
        assert blas_threads() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_process_gets_threads_of_its_own():
    script = """
import multiprocessing
from mklseg.support.threads import each, set_threads
set_threads(2)
each(abs, range(100))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(each, (abs, [-1, -2, -3])).get(60))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[1, 2, 3]"
