"""Attributes that threads compute on first use."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from mklseg.support.lazy import cached_property


class Thing:
    def __init__(self, work):
        self.work = work

    @cached_property
    def value(self):
        return self.work()


def values(things):
    with ThreadPoolExecutor(len(things)) as pool:
        return list(pool.map(lambda thing: thing.value, things))


def test_two_objects_compute_at_once():
    meeting = threading.Barrier(2, timeout=60)
    assert sorted(values([Thing(meeting.wait), Thing(meeting.wait)])) == [0, 1]


def test_one_object_computes_once():
    def slow():
        time.sleep(0.02)
        return object()

    assert len(set(values([Thing(slow)] * 4))) == 1
