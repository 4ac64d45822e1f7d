"""Poses: columns of numbers, some of which are angles that wrap."""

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
        """Absolute differences, the short way round."""
        periods, steps = np.array([period or np.inf for period in self.periods]), np.abs(first - second)
        return np.minimum(steps % periods, periods - steps % periods)

    def embedded(self, poses: np.ndarray) -> np.ndarray:
        """Points on which a Gaussian kernel is periodic. The unit of each column is its usual step between poses."""
        parts = []
        for values, period in zip(poses.T, self.periods, strict=True):
            distinct = np.unique(values % period if period else values)
            step = max(np.median(np.diff(distinct)), np.ptp(distinct) / 16) if len(distinct) > 1 else 1
            turned = np.exp(2j * np.pi * values / (period or 1)) * period / (2 * np.pi)
            parts += [turned.real / step, turned.imag / step] if period else [values / step]
        return np.column_stack(parts)
