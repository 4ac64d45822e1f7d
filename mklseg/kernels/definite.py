"""Repairs of an indefinite Gram matrix. Only coefficients that sum to 0 matter, since every machine has a bias.

A machine trains on the matrix with a shifted diagonal. That shift is margin for free, so kernel weights must not see
it: they are learned on the nearest definite matrix of the same trace.
"""

import numpy as np

_MOST_ROWS = 6000  # the cost is cubic


def centred(gram: np.ndarray) -> np.ndarray:
    """A square Gram matrix with the rows' mean taken out, as a new array."""
    means = gram.mean(0)
    return gram - means - (means - means.mean())[:, None]


def diagonal_deficit(gram: np.ndarray) -> float:
    """What the diagonal lacks for definiteness. A sample stands in for a large matrix."""
    from scipy.linalg import eigvalsh, get_lapack_funcs

    step = len(gram) // _MOST_ROWS + 1
    sample = gram[::step, ::step]
    slack = 1e-3 * np.abs(sample.diagonal()).mean() + 1e-30
    matrix = centred(sample)
    matrix.flat[:: len(matrix) + 1] += slack
    _, failed = get_lapack_funcs("potrf", [matrix])(matrix.T, clean=False)
    if not failed:
        return 0.0
    return float(slack - eigvalsh(matrix, subset_by_index=[0, 0])[0])


def nearest_definite(gram: np.ndarray) -> np.ndarray:
    """Raise the negative eigenvalues to 0, and lower the others by one amount that keeps their sum."""
    values, vectors = np.linalg.eigh(centred(gram))
    excess = np.cumsum(values[::-1], dtype=float) - max(values.sum(dtype=float), 0)
    level = (excess / np.arange(1, len(values) + 1)).max()
    change = np.maximum(values - level, 0) - values
    return gram + (vectors * change.astype(gram.dtype)) @ vectors.T
