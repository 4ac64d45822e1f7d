"""Labels that may be wrong: those that models contradict which did not train on them."""

from dataclasses import dataclass

import numpy as np

from mklseg.learning.model import Model


@dataclass(frozen=True)
class SuspectedRow:
    """A training row, its class, and the class that is more likely, with that one's probability."""

    row: int
    label: int
    suggestion: int
    probability: float


def suspected_rows(model: Model) -> list[SuspectedRow]:
    """The rows that validation put into another class than their own, the likeliest mistake first."""
    held = model.out_of_fold
    if held is None or model.calibration is None:
        return []
    chances = model.probabilities(held.scores.astype(float))
    own = chances[np.arange(len(chances)), held.truth]
    suggestions = chances.argmax(1)
    best = chances.max(1)
    return [
        SuspectedRow(int(held.rows[k]), int(held.truth[k]), int(suggestions[k]), float(best[k]))
        for k in np.argsort(own / best, kind="stable")
        if own[k] < best[k]
    ]
