"""Forks are tried in a process of their own, as the commands have."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems use threads")

START = """
import os, signal
from mklseg.support import processes, threads
from mklseg.support.processes import imap_forked
threads.set_threads(2)
parent = os.getpid()
"""


def printed(script):
    done = subprocess.run([sys.executable, "-c", START + script], capture_output=True, text=True, timeout=120)
    return done.stdout.split(), done.stderr


def test_results_come_in_order_and_from_other_processes_only_if_allowed():
    script = """
for allow in (lambda: None, processes.allow_forks):
    allow()
    squares, makers = zip(*imap_forked(lambda k: (sum(threads.each(abs, [k] * k)), os.getpid()), range(200)))
    print(squares == tuple(k * k for k in range(200)), parent in makers[1:])
"""
    assert printed(script) == (["True", "True", "True", "False"], "")


def test_a_map_over_threads_goes_on_around_it():
    script = """
processes.allow_forks()
print(sum(sum(imap_forked(abs, [k] * 12)) for k in threads.imap(abs, range(30))))
"""
    assert printed(script) == ([str(12 * sum(range(30)))], "")


def test_an_error_that_cannot_be_pickled_arrives_in_its_place():
    script = """
def work(k):
    class Own(Exception):
        pass
    if k == 77:
        raise Own("at 77")
    return k
processes.allow_forks()
for k in imap_forked(work, range(200)):
    print(k)
"""
    lines, errors = printed(script)
    assert lines == list(map(str, range(77))) and errors.strip().endswith("Own: at 77")


@pytest.mark.parametrize("victim, message", [("os.getpid()", "fewer --threads"), ("parent", "")])
def test_when_a_process_is_killed_the_others_clean_up_and_end(victim, message):
    script = f"""
import time
def work(k):
    if k == 1:
        try:
            os.write(writer, b".")
            time.sleep(600)
        finally:
            print("cleaned", flush=True)
    if k == 2:
        os.read(reader, 1)
        os.kill({victim}, signal.SIGKILL)
reader, writer = os.pipe()
processes.allow_forks()
list(imap_forked(work, range(20)))
print("done")
"""
    lines, errors = printed(script)
    assert lines == ["cleaned"] and message in errors
