"""Poses, which are columns of numbers, some of them angles that wrap; and scores for estimates of them."""

from dataclasses import dataclass

import numpy as np

from mklseg.support.stored import stored


@stored("detection.poses", "names periods")
@dataclass(frozen=True)
class Poses:
    """The pose columns' names, and their periods, which are 0 where a column does not wrap."""

    names: tuple[str, ...] = ()
    periods: tuple[float, ...] = ()

    def apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Absolute differences, the short way round, between poses (..., columns)."""
        periods = np.array([period or np.inf for period in self.periods])
        steps = np.abs(first - second) % periods
        return np.minimum(steps, periods - steps)

    def embedded(self, poses: np.ndarray) -> np.ndarray:
        """Points on which a Gaussian kernel is periodic: (rows, columns) to (rows, columns + angles).

        The unit of each column is its usual step between poses.
        """
        parts = []
        for values, period in zip(poses.T, self.periods, strict=True):
            if period:
                step = _usual_step(values % period)
                turned = np.exp(2j * np.pi * values / period) * period / (2 * np.pi)
                parts += [turned.real / step, turned.imag / step]
            else:
                parts.append(values / _usual_step(values))
        return np.column_stack(parts)


def _usual_step(values: np.ndarray) -> float:
    distinct = np.unique(values)
    if len(distinct) < 2:
        return 1
    return max(np.median(np.diff(distinct)), np.ptp(distinct) / 16)


@dataclass(frozen=True)
class PoseScores:
    """Each column's mean error over the detected objects, and the share of all objects whose view is right."""

    errors: dict[str, float]
    view_accuracy: float


def pose_scores(poses: Poses, estimated: np.ndarray, true: np.ndarray, everyone: np.ndarray) -> PoseScores:
    """Compare the poses of hits, (hits, columns), with the `true` ones. `everyone` has the poses of all objects.

    A view is right if no other true pose is nearer to the estimate.
    """
    if not len(estimated):
        return PoseScores(dict.fromkeys(poses.names, np.nan), 0.0)
    errors = poses.apart(estimated, true)
    views = np.unique(everyone, axis=0)
    nearest = np.array([(poses.apart(pose, views) ** 2).sum(1).min() for pose in estimated])
    right = np.count_nonzero((errors**2).sum(1) <= nearest + 1e-9)
    return PoseScores(dict(zip(poses.names, errors.mean(0).tolist(), strict=True)), right / len(everyone))
