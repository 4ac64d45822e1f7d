"""Fits a mixture of constellations by expectation–maximisation (Weber, Welling, Perona 2000)."""

from dataclasses import replace

import numpy as np

from mklseg.recognition.constellation.hypotheses import CUTOFF, TINY, Candidates, Clutter, Component, Posterior

_LEAST_VARIANCE = 1.5**2  # of a position, in pixels squared
_LEAST_STRENGTH = 1e-3
_LEAST_CLUTTER = 0.5  # false candidates of a pattern, in all images together
_NEGLIGIBLE = 1e-12  # of the heaviest hypothesis's weight
_TOLERANCE = 1e-3  # the gain in log-likelihood, for each image, at which EM ends


def _maximised(posterior: Posterior, shares: np.ndarray) -> tuple[Component, np.ndarray]:
    """The M step, given the component's share of each image; and how often each part is expected to be seen."""
    weights = np.exp(posterior.logs - posterior.ratios[posterior.images]) * shares[posterior.images]
    rows = np.flatnonzero(weights >= _NEGLIGIBLE * weights.max())
    weights = weights[rows]
    subsets = posterior.subsets[rows]
    total = weights.sum() + TINY
    presence = np.bincount(subsets, weights, len(posterior.present)) / total

    shapes, remaining = posterior.completed(rows)
    mean = weights @ shapes / total
    scatter = ((shapes - mean).T * weights) @ (shapes - mean) / total
    variances, axes = np.linalg.eigh(scatter + np.tensordot(presence, remaining, 1))
    covariance = (axes * np.maximum(variances, _LEAST_VARIANCE)) @ axes.T

    present = posterior.present[subsets]
    seen = weights @ present
    total_strengths = weights @ (posterior.chosen(posterior.found.strengths, rows) * present)
    strengths = np.maximum(total_strengths / (seen + TINY), _LEAST_STRENGTH)
    return Component(posterior.component.parts, mean, covariance, presence, strengths, shares.mean()), seen


def fit_em(
    components: list[Component], clutter: Clutter, found: Candidates, steps: int, cutoff: float = CUTOFF
) -> tuple[list[Component], list[float]]:
    """The components after EM, and the log-likelihood before each step. The rates of clutter adapt on the way."""
    counts = found.counts.sum(0)
    area = found.areas.sum()
    history: list[float] = []
    for _ in range(steps):
        posteriors = [Posterior(component, clutter, found, cutoff) for component in components]
        joint = np.array([posterior.joint for posterior in posteriors])
        ratios = np.logaddexp.reduce(joint)
        history.append(float(ratios.sum() + counts @ np.log(clutter.rates) - area * clutter.rates.sum()))

        components = []
        false_counts = counts.astype(float)
        for posterior, shares in zip(posteriors, np.exp(joint - ratios), strict=True):
            component, seen = _maximised(posterior, shares)
            components.append(component)
            false_counts[component.parts] -= seen
        clutter = replace(clutter, rates=np.maximum(false_counts, _LEAST_CLUTTER) / area)
        if len(history) > 2 and history[-1] - history[-2] < _TOLERANCE * len(found.areas):
            break
    return components, history
