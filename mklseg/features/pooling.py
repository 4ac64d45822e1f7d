"""The compiled loops of the encoders.

`cells` and `shares` are those of `pyramid.Cells`. `words` and `weights` are those of `Codes`, transposed: (most, n).
"""

import numpy as np

from mklseg.support.compiled import subroutine, vectorised


@vectorised
def pool_weights(
    words: np.ndarray, weights: np.ndarray, cells: np.ndarray, shares: np.ndarray, maximum: bool, out: np.ndarray
) -> None:
    """Gather the sum, or the maximum, of the descriptors' weights into `out`, which is (cells, words)."""
    for n in range(len(cells)):
        for c in range(cells.shape[1]):
            if shares[n, c] == 0:
                break
            for k in range(len(words)):
                if words[k, n] < 0:
                    break
                old = out[cells[n, c], words[k, n]]
                new = weights[k, n] * shares[n, c]
                out[cells[n, c], words[k, n]] = max(old, new) if maximum else old + new


@vectorised
def pool_residuals(
    values: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    shares: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    term: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum scaled residuals u into `out`, (cells, words, width), and (u² − 1)/√2 too where the width leaves room.

    `term` is room for both orders of one residual.
    """
    width = values.shape[1]
    second = term[width:]
    for n in range(len(values)):
        for k in range(len(words)):
            if words[k, n] < 0:
                break
            word = np.uint32(words[k, n])
            for j in range(width):
                residual = (values[n, j] - centres[word, j]) * scales[word, j]
                term[j] = residual
                second[j] = (residual * residual - np.float32(1)) * np.float32(0.70710678)
            for c in range(cells.shape[1]):
                if shares[n, c] == 0:
                    break
                weight = weights[k, n] * shares[n, c]
                cell = cells[n, c]
                for j in range(out.shape[2]):
                    out[cell, word, j] += weight * term[j]


@subroutine
def _solve(system: np.ndarray, right: np.ndarray) -> None:
    """Gauss-Jordan in place, leaving the solution in `right`. A positive definite system needs no pivoting."""
    count = len(right)
    for a in range(count):
        for b in range(count):
            if b != a:
                factor = system[b, a] / system[a, a]
                right[b] -= factor * right[a]
                for c in range(a, count):
                    system[b, c] -= factor * system[a, c]
    for a in range(count):
        right[a] /= system[a, a]


@vectorised
def reconstruction_weights(
    values: np.ndarray, words: np.ndarray, centres: np.ndarray, word_distances: np.ndarray, ridge: float
) -> np.ndarray:
    """Weights, (n, most), that sum to 1 and best rebuild each value from its words.

    `word_distances` are squared. `ridge` is a share of the trace of each value's covariance.
    """
    count = len(words)
    weights = np.ones((len(values), count), np.float32)
    covariance = np.empty((count, count))
    distances = np.empty(count)
    for n in range(len(values)):
        for a in range(count):
            total = np.float32(0)
            for j in range(values.shape[1]):
                total += (values[n, j] - centres[words[a, n], j]) ** 2
            distances[a] = total
        shift = ridge * distances.sum() + 1e-9
        for a in range(count):
            for b in range(count):
                covariance[a, b] = (distances[a] + distances[b] - word_distances[words[a, n], words[b, n]]) / 2
            covariance[a, a] += shift
        _solve(covariance, weights[n])
        total = np.float32(0)
        for a in range(count):
            total += weights[n, a]
        for a in range(count):
            weights[n, a] /= total
    return weights
