"""Fills a table's missing values and scales its columns, by what its training rows show."""

from dataclasses import dataclass

import numpy as np

from mklseg.support.stored import stored


@stored("kernels.scaling", "fill centre factors")
@dataclass(frozen=True)
class Scaling:
    """x ↦ (x − centre)·factors, where `factors` is a vector or a matrix. Missing values become `fill` first."""

    fill: np.ndarray
    centre: np.ndarray
    factors: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Scale `values`, (rows, width)."""
        dtype = np.promote_types(values.dtype, np.float32)
        centred = np.where(np.isnan(values), self.fill, values) - self.centre
        if self.factors.ndim == 1:
            return (centred * self.factors).astype(dtype)
        return (centred @ self.factors).astype(dtype)


def fit_scaling(values: np.ndarray, scale: str) -> Scaling:
    """`scale` is none, standard or whiten. A constant column, or direction, is dropped by a factor of 0."""
    known = ~np.isnan(values)
    mean = np.sum(values, 0, np.float64, where=known) / np.maximum(known.sum(0), 1)
    if scale == "none":
        return Scaling(mean, np.zeros_like(mean), np.ones_like(mean))
    centred = np.where(known, values - mean, 0)
    deviation = np.sqrt((centred**2).mean(0))
    factors = np.divide(1, deviation, out=np.zeros_like(mean), where=deviation > 1e-12 * np.abs(mean))
    if scale == "standard":
        return Scaling(mean, mean, factors)
    _, spread, directions = np.linalg.svd(centred * factors / len(values) ** 0.5, full_matrices=False)
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6 * spread[0])
    return Scaling(mean, mean, factors[:, None] * directions.T * inverse)
