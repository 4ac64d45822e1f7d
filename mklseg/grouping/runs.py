"""A map of labels as runs along its rows, whose connected parts cost far less to find than those of its pixels."""

from dataclasses import dataclass

import numpy as np

from mklseg.support.resources import bands
from mklseg.support.threads import each


@dataclass(frozen=True)
class Runs:
    """The flat place at which each run `starts`, its length and its label, all (runs,), in a map of this `shape`."""

    starts: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, labels: np.ndarray) -> "Runs":
        """The runs of `labels`, (height, width)."""

        def starts_in(band: slice) -> np.ndarray:
            rows = labels[band]
            changes = np.ones(rows.shape, bool)
            np.not_equal(rows[:, 1:], rows[:, :-1], out=changes[:, 1:])
            return np.flatnonzero(changes) + band.start * labels.shape[1]

        starts = np.concatenate(each(starts_in, bands(labels)))
        return cls(starts, np.diff(starts, append=labels.size), labels.ravel()[starts], labels.shape)

    def _touching(self, offset: int) -> np.ndarray:
        """The pairs of runs, (2, pairs), of one label, whose second holds the place `offset` from the first's start."""
        places = self.starts + offset
        own = np.flatnonzero((places >= 0) & (places < self.shape[0] * self.shape[1]))
        others = np.searchsorted(self.starts, places[own], side="right") - 1
        return np.array([own, others], np.int32)[:, self.labels[own] == self.labels[others]]

    def parts(self) -> np.ndarray:
        """The 4-connected part that each run lies in, (runs,), numbered in the order of their first pixels."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # Of two runs that touch, one starts right above or below the other.
        first, second = np.hstack(each(self._touching, (-self.shape[1], self.shape[1])))
        links = coo_array((np.ones(len(first), bool), (first, second)), (len(self.starts),) * 2)
        return connected_components(links, directed=False)[1]

    def painted(self, values: np.ndarray) -> np.ndarray:
        """The map, (height, width), in which the runs have these values, (runs,)."""
        return values.repeat(self.lengths).reshape(self.shape)

    def places(self, chosen: np.ndarray) -> np.ndarray:
        """The flat places of the pixels of the runs that a mask, (runs,), chooses."""
        lengths = self.lengths[chosen]
        before = np.cumsum(lengths) - lengths
        return (self.starts[chosen] - before).repeat(lengths) + np.arange(lengths.sum())
