"""Nested maps that share their threads, and training that gives one model on any number of them."""

import threading

import numpy as np
import pytest

from mklseg.kernels.channels import Features, Pairwise, measured
from mklseg.learning.options import training_options
from mklseg.learning.spreading import each_on
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.support import threads

ROWS = 320


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "_budget", 3)


def test_nested_results_keep_their_order():
    def tree(path):
        return path if len(path) == 3 else each_on(ROWS, tree, [(*path, k) for k in range(4)])

    assert np.array_equal(tree(()), np.moveaxis(np.indices((4, 4, 4)), 0, -1))


def test_idle_threads_join_an_inner_map():
    meeting = threading.Barrier(3, timeout=20)
    found = each_on(ROWS, lambda count: each_on(ROWS, lambda _: meeting.wait(), range(count)), [0, 3])
    assert sorted(found[1]) == [0, 1, 2]


def test_the_first_item_that_fails_is_reported():
    def fail(k):
        if k >= 5:
            raise ValueError(k)

    with pytest.raises(ValueError, match=r"^5$"):
        each_on(ROWS, lambda _: each_on(ROWS, fail, range(50)), range(3))


def test_an_interrupt_stops_the_other_threads():
    started = threading.Event()

    def task(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(20)
            raise KeyboardInterrupt
        while True:
            each_on(ROWS, lambda _: started.set(), range(2))

    with pytest.raises(KeyboardInterrupt):
        each_on(ROWS, task, range(3))


def channels_and_target():
    rng = np.random.default_rng(0)
    classes = np.arange(ROWS) % 3
    views = rng.normal(size=(2, ROWS, 12)).astype(np.float32) + 2 * np.eye(12, dtype=np.float32)[classes]
    return {"a": measured(Features(views[0])), "b": measured(Features(views[1]))}, Target(classes, tuple("xyz"))


@pytest.mark.parametrize("flags", [{}, {"penalty": "l1", "weights": "per-class", "C": 10}])
def test_the_model_does_not_depend_on_the_threads(flags, monkeypatch):
    channels, target = channels_and_target()
    spread = train(channels, target, training_options(**flags))
    monkeypatch.setattr(threads, "_budget", 1)
    alone = train(channels, target, training_options(**flags))
    assert np.array_equal(spread.predictor.weights, alone.predictor.weights)
    assert np.array_equal(spread.predictor.coefficients, alone.predictor.coefficients)
    assert spread.trials == alone.trials


def test_training_in_the_channels_own_room_gives_the_same_model():
    channels, target = channels_and_target()
    options = training_options(penalty="l2", C=10)
    room = np.array([channel.values for channel in channels.values()])
    inside = {name: Pairwise(values) for name, values in zip(channels, room, strict=True)}
    model = train(inside, target, options, room)
    expected = train(channels, target, options)
    assert np.array_equal(model.inputs.own, expected.inputs.own)
    assert np.array_equal(model.predictor.coefficients, expected.predictor.coefficients)
