"""Kernel ridge regression as the machine, in place of the SVM.

With many classes and few rows in each, its scores compare better across classes, and one factorisation serves all.
"""

import numpy as np

from mklseg.learning.combinations import Combination
from mklseg.learning.fitting import Trained, settled
from mklseg.learning.losses import Loss
from mklseg.learning.predictor import Predictor, dense_machines
from mklseg.learning.ridge import solve_ridge
from mklseg.learning.targets import Target
from mklseg.support.errors import DataError


def fit_least_squares(
    combination: Combination, weights: np.ndarray, kernel: np.ndarray, target: Target, loss: Loss
) -> Trained:
    """Minimise ½‖f‖² + ½C·Σ (f(xᵢ) − yᵢ)² on the `kernel`, (rows, rows), that these weights give."""
    table = target.machine_table()
    ridges = 1 / (loss.cost * np.maximum(loss.row_factors(target), 1e-9))
    for raised in 10.0 ** np.arange(12):  # a tiny ridge can drown in rounding
        try:
            coefficients, biases = solve_ridge(kernel, table, raised * ridges)
            break
        except np.linalg.LinAlgError:
            continue
    else:
        raise DataError("the kernel is not positive definite, which ridge regression needs")
    predictor = Predictor.of(combination, weights, dense_machines(coefficients, biases))
    fit = settled(weights, float(np.vdot(coefficients, table)) / 2)
    return Trained(predictor, target.direct_decoder(), {"shared": fit}, bounded=True)
