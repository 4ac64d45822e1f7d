"""The compiled loops of the encoders. `cells` and `shares` are those of `pyramid.Cells`, and `words` of `Codes`."""

import numpy as np

from mklseg.support.compiled import vectorised


@vectorised
def pool_weights(
    words: np.ndarray, weights: np.ndarray, cells: np.ndarray, shares: np.ndarray, maximum: bool, out: np.ndarray
) -> None:
    """Gather the sum, or the maximum, of the descriptors' weights into `out`, which is (cells, words)."""
    for n in range(len(words)):
        for c in range(cells.shape[1]):
            if shares[n, c] == 0:
                break
            for k in range(words.shape[1]):
                if words[n, k] < 0:
                    break
                old = out[cells[n, c], words[n, k]]
                new = weights[n, k] * shares[n, c]
                out[cells[n, c], words[n, k]] = max(old, new) if maximum else old + new


@vectorised
def pool_residuals(
    values: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    shares: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum scaled residuals u into `out`, (cells, words, width), and (u² − 1)/√2 too where the width leaves room."""
    width = values.shape[1]
    term = np.empty(2 * width, np.float32)
    second = term[width:]
    for n in range(len(values)):
        for k in range(words.shape[1]):
            word = words[n, k]
            if word < 0:
                break
            for j in range(width):
                term[j] = (values[n, j] - centres[word, j]) * scales[word, j]
                second[j] = (term[j] * term[j] - np.float32(1)) * np.float32(0.70710678)
            for c in range(cells.shape[1]):
                if shares[n, c] == 0:
                    break
                weight = weights[n, k] * shares[n, c]
                cell = cells[n, c]
                for j in range(out.shape[2]):
                    out[cell, word, j] += weight * term[j]


@vectorised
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
    """Weights, shaped as `words`, that sum to 1 and best rebuild each value from its words.

    `word_distances` are squared. `ridge` is a share of the trace of each value's covariance.
    """
    count = words.shape[1]
    weights = np.ones(words.shape, np.float32)
    covariance = np.empty((count, count))
    distances = np.empty(count)
    for n in range(len(values)):
        for a in range(count):
            total = np.float32(0)
            for j in range(values.shape[1]):
                total += (values[n, j] - centres[words[n, a], j]) ** 2
            distances[a] = total
        shift = ridge * distances.sum() + 1e-9
        for a in range(count):
            for b in range(count):
                covariance[a, b] = (distances[a] + distances[b] - word_distances[words[n, a], words[n, b]]) / 2
            covariance[a, a] += shift
        _solve(covariance, weights[n])
        total = np.float32(0)
        for a in range(count):
            total += weights[n, a]
        for a in range(count):
            weights[n, a] /= total
    return weights
