"""A linear probe: scikit-learn's logistic regression, on the features that a linear kernel stands for."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from mklseg.kernels.definite import centred
from mklseg.learning.combinations import Combination
from mklseg.learning.fitting import Solver, Trained, settled
from mklseg.learning.losses import Loss
from mklseg.learning.predictor import Predictor, dense_machines
from mklseg.learning.targets import Decoder, Target


class LogisticProbe:
    """Recovers the rows' coordinates from a `kernel`, (rows, rows), once, and fits them at any C."""

    def __init__(self, combination: Combination, weights: np.ndarray, kernel: np.ndarray, target: Target) -> None:
        self.combination = combination
        self.weights = weights
        self.target = target
        self.means = kernel.mean(0, dtype=float)
        variances, axes = np.linalg.eigh(centred(kernel))
        variances = np.maximum(variances, 1e-30)
        kept = variances > 1e-6 * variances[-1]
        lengths = np.sqrt(variances[kept], dtype=float)
        self.coordinates = axes[:, kept] * lengths
        self.to_coefficients = axes[:, kept] / lengths

    def __call__(self, loss: Loss, solver: Solver) -> list[Trained]:
        """The probe at the loss's C and class weights."""
        regression = LogisticRegression(max_iter=solver.iterations)
        costs = loss.cost * loss.row_factors(self.target)  # as weights, since scikit-learn 1.10 renames its C
        regression.fit(self.coordinates, self.target.values, costs)
        coefficients = self.to_coefficients @ regression.coef_.T
        coefficients -= coefficients.mean(0)  # they sum to 0, but for rounding
        biases = regression.intercept_ - self.means @ coefficients
        predictor = Predictor.of(self.combination, self.weights, dense_machines(coefficients, biases))
        decoder = Decoder("signed" if len(self.target.classes) == 2 else "direct", self.target.classes)
        fit = settled(self.weights, converged=bool(regression.n_iter_.max() < solver.iterations))
        return [Trained(predictor, decoder, {"probe": fit}, bounded=True)]
