"""Repairs of an indefinite Gram matrix. Only coefficients that sum to 0 matter, since every machine has a bias.

A machine trains on the matrix with a shifted diagonal. That shift is margin for free, so kernel weights must not see
it: they are learned on a definite matrix of the same trace.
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


def definite_part(gram: np.ndarray) -> np.ndarray:
    """Cancel the negative eigenvalues against the smallest positive ones, which keeps the trace.

    Noise gives eigenvalues of both signs. Dropping only the negative ones would leave the others as free margin.
    """
    values, vectors = np.linalg.eigh(centred(gram))
    kept = np.clip(np.cumsum(values, dtype=float), 0, np.maximum(values, 0))
    return gram + (vectors * (kept - values).astype(gram.dtype)) @ vectors.T
