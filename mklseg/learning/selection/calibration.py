"""Probabilities from class scores: a softmax with one temperature, and Platt's (1999) sigmoid for two classes."""

import numpy as np


def probabilities(scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """`calibration` holds the scores' factor, then an offset for the last class."""
    logits = calibration[0] * scores
    logits[:, -1] += calibration[1]
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def calibrate(scores: np.ndarray, classes: np.ndarray, offset: bool = True) -> np.ndarray:
    """Fit to out-of-fold scores by maximum likelihood, with labels smoothed so that no probability reaches 1."""
    from scipy.optimize import minimize

    count = scores.shape[1]
    scores = scores - scores.max(1, keepdims=True)
    spread = -float(np.median(np.sort(scores, 1)[:, -2])) or 1.0
    doubt = 1 / (len(classes) / 2 + 2)
    wanted = np.where(np.arange(count) == classes[:, None], 1 - doubt, doubt / (count - 1))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        factor = np.exp(point[0]) / spread
        found = probabilities(scores, np.array([factor, point[1]]))
        excess = (found - wanted) / len(classes)
        entropy = -np.vdot(wanted, np.log(found + 1e-300)) / len(classes)
        return entropy, np.array([factor * np.vdot(excess, np.maximum(scores, -700 / factor)), excess[:, -1].sum()])

    best = minimize(
        loss, [0, 0], jac=True, method="L-BFGS-B", bounds=[(-10, 10), (-20, 20) if count == 2 and offset else (0, 0)]
    ).x
    return np.array([np.exp(best[0]) / spread, best[1]])
