"""Scores on held-out pixels, and the classes' offsets that make them best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.metrics.pixels import PixelScores, pixel_scores
from mklseg.recognition.pixels.descent import Fit
from mklseg.recognition.pixels.machine import softmax
from mklseg.recognition.pixels.sampling import Pixels

_POWERS = (0.5, 0.25, 0.75, 0.0, 1.0, 1.25, -0.25, 1.5)  # of the classes' shares; among equals the first wins
_MARGIN = 0.003  # of mean IoU, which a costlier choice must gain
_PRIOR_ROUNDS = 5
_PRIOR_TRUST = 0.5  # below 1, so that no class dies out
_ABSENT = -1e4  # the log odds of a class that no mask shows


@dataclass(frozen=True)
class Trial:
    """A fit, the log odds to add to it, (classes,), and the held-out `table` that this gives.

    The table is laid out as by `metrics.pixels.confusion`, and estimates the masks' pixels from the sampled ones.
    """

    fit: Fit
    offsets: np.ndarray
    table: np.ndarray

    @property
    def scores(self) -> PixelScores:
        """The scores of the held-out pixels."""
        return pixel_scores(self.table)


def _table(pixels: Pixels, scores: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    count = pixels.count
    pairs = pixels.labels[rows].astype(int) * (count + 1) + scores[rows].argmax(1)
    return np.bincount(pairs, pixels.areas[rows], count * (count + 1)).reshape(count, count + 1)


def tables_by_group(trial: Trial, pixels: Pixels) -> dict[int, np.ndarray]:
    """Each group's part of the trial's table. With a single fold, nothing was held out."""
    if not pixels.folds.any():
        return {}
    scores = trial.fit.scores + trial.offsets
    return {group: _table(pixels, scores, pixels.groups == group) for group in np.unique(pixels.groups).tolist()}


def judged(fit: Fit, pixels: Pixels, scribbles: bool = False) -> Trial:
    """The sample favours rare classes. Undo as much of that as gives the best mean IoU; `scribbles` cannot tell."""
    count = pixels.count
    sampled = np.bincount(pixels.labels, minlength=count)
    areas = np.bincount(pixels.labels, pixels.areas, count)
    favour = np.log(areas / np.maximum(sampled, 1) + 1e-9)
    trials = []
    for power in (0.0,) if scribbles else _POWERS:
        offsets = np.where(sampled > 0, power * favour, _ABSENT)
        trials.append(Trial(fit, offsets, _table(pixels, fit.scores + offsets, slice(None))))
    return max(trials, key=lambda trial: trial.scores.mean_iou)


def cheapest_good(trials: Sequence[Trial]) -> int:
    """The place of the first trial that comes near the best."""
    scores = np.array([trial.scores.mean_iou for trial in trials])
    return int(np.argmax(scores >= scores.max() - _MARGIN))


def prior_offsets(scores: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Log odds that move a machine from the shares of the classes it was `trained` on towards their true shares.

    Those are estimated from the `scores`, (pixels, classes), of a fair sample without labels (Saerens et al. 2002).
    """
    offsets = np.zeros(len(trained))
    for _ in range(_PRIOR_ROUNDS):
        shares = softmax(scores + offsets).mean(0)
        offsets = _PRIOR_TRUST * np.log((shares + 1e-4) / (trained + 1e-4))
    return offsets
