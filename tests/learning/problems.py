"""Small problems that the tests of learning share."""

import numpy as np

from mklseg.learning.options import training_options
from mklseg.learning.targets import Target

LOSSES = {
    "one-vs-all": {"C": 2},
    "one-vs-one": {"C": 2, "multiclass": "one-vs-one"},
    "joint": {"C": 2, "multiclass": "joint"},
    "multilabel": {"C": 2, "task": "multilabel"},
    "regress": {"C": 2, "task": "regress"},
    "novelty": {"nu": 0.3, "task": "novelty"},
    "ordinal": {"C": 2, "task": "ordinal"},
    "rank": {"C": 2, "task": "rank"},
}


def grades_of(values):
    return np.argsort(np.argsort(values)) * 3 // len(values)


def duals_of(name, values, weights=None):
    loss = training_options(**LOSSES[name]).loss
    grades = grades_of(values)
    targets = {
        "classify": Target(grades, ("a", "b", "c"), weights=weights),
        "multilabel": Target(grades[:, None] > np.arange(2), ("a", "b"), weights=weights),
        "regress": Target(values, weights=weights),
    }
    return list(loss.problems(targets.get(loss.task, Target(grades * 1.0, weights=weights))).duals.values())
