"""How sure a score is: standard errors, 95% intervals, and a paired test over splits.

Splits of one data set share rows, so their scores vary less than independent ones would. The variance of their mean
is corrected as by Nadeau and Bengio (2003).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

CONFIDENCE = 0.95
_MOST_BLOCKS = 50
_ANGLES = np.linspace(0, np.pi / 2, 8193)


@cache
def _student_tails(freedom: int) -> np.ndarray:
    """P(|T| > √ν tan θ) at each of `_ANGLES`. Importing SciPy for this would double the time of `evaluate`."""
    middles = (_ANGLES[1:] + _ANGLES[:-1]) / 2
    density = np.cos(middles) ** (freedom - 1)
    tails = np.cumsum(density[::-1])[::-1]
    return np.append(tails / tails[0], 0)


def student_p(statistic: float, freedom: int) -> float:
    """The two-sided p-value of Student's t."""
    angle = math.atan(abs(statistic) / math.sqrt(freedom))
    return float(np.interp(angle, _ANGLES, _student_tails(freedom)))


def student_bound(freedom: int) -> float:
    """How many standard errors a 95% interval reaches to either side."""
    angle = np.interp(1 - CONFIDENCE, _student_tails(freedom)[::-1], _ANGLES[::-1])
    return math.sqrt(freedom) * math.tan(angle)


def jackknife_error(score: Callable[[np.ndarray], float], units: np.ndarray) -> float:
    """The standard error that a score owes to the draw of its test items; NaN if there is only one unit.

    `units`, (items,), numbers the independent units from 0: the items themselves, or their groups.
    `score` takes a mask of the items to keep. Each of at most 50 blocks of units is left out in turn.
    """
    count = min(int(units.max()) + 1, _MOST_BLOCKS)
    if count < 2:
        return math.nan
    blocks = units % count
    scores = np.array([score(blocks != block) for block in range(count)])
    scores = scores[np.isfinite(scores)]
    if len(scores) < 2:
        return math.nan
    return math.sqrt((len(scores) - 1) * scores.var())


def rate_interval(rate: float, margin: float, trials: int) -> tuple[float, float]:
    """Wilson's interval, for as many trials as make the symmetric interval reach `margin` to either side.

    It stays inside [0, 1]. A rate of 0 or 1 shows no spread, so there the number of `trials` sets the width.
    """
    if math.isnan(margin):
        return math.nan, math.nan
    spread = rate * (1 - rate)
    varies = spread > 1e-12 and margin > 1e-12
    pull = margin**2 / spread if varies else 1.96**2 / trials  # Wilson's z²/n
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(max(pull * spread + pull**2 / 4, 0)) / (1 + pull)
    return max(centre - reach, 0), min(centre + reach, 1)


def corrected_error(values: Sequence[float], test_to_train: float) -> float:
    """The standard error of the mean over splits whose test sets are `test_to_train` times their training sets."""
    if len(values) < 2:
        return math.nan
    return math.sqrt((1 / len(values) + test_to_train) * np.var(values, ddof=1))


@dataclass(frozen=True)
class PairedTest:
    """The 95% interval of a mean difference, and the two-sided p-value of there being none."""

    interval: tuple[float, float]
    p: float


def paired_test(differences: Sequence[float], test_to_train: float) -> PairedTest | None:
    """The corrected resampled t-test. It needs two differences that are not the same."""
    error = corrected_error(differences, test_to_train)
    if not error > 1e-12:
        return None
    mean = float(np.mean(differences))
    freedom = len(differences) - 1
    margin = student_bound(freedom) * error
    return PairedTest((mean - margin, mean + margin), student_p(mean / error, freedom))
