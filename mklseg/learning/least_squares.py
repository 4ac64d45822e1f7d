"""Kernel ridge regression as the machine, in place of the SVM.

With many classes and few rows in each, its scores compare better across classes, and one factorisation serves all.
"""

import numpy as np

from mklseg.kernels.definite import diagonal_deficit
from mklseg.learning.combinations import Combination, Sum
from mklseg.learning.fitting import Trained, settled
from mklseg.learning.losses import Loss
from mklseg.learning.predictor import Predictor, dense_machines
from mklseg.learning.preparing import TrainingSet
from mklseg.learning.ridge import solve_ridge
from mklseg.support.errors import DataError


def _least_ridge(combination: Combination, weights: np.ndarray, kernel: np.ndarray, rows: TrainingSet) -> float:
    """What keeps an indefinite kernel as far above singular as it was below.

    A kernel that is only just definite gets huge coefficients, which new rows, having no shift, do not cancel.
    """
    kernels = rows.prepared.inputs.kernels
    if isinstance(combination, Sum):
        return float(weights @ [entry.shift for entry in kernels])
    if all(entry.form.kind.definite for entry in kernels):
        return 0.0
    return 2 * diagonal_deficit(kernel)


def fit_least_squares(
    combination: Combination, weights: np.ndarray, kernel: np.ndarray, rows: TrainingSet, loss: Loss
) -> Trained:
    """Minimise ½‖f‖² + ½C·Σ (f(xᵢ) − yᵢ)² on the `kernel`, (rows, rows), that these weights give."""
    target = rows.target
    table = target.machine_table()
    ridges = 1 / (loss.cost * np.maximum(loss.row_factors(target), 1e-9))
    ridges += _least_ridge(combination, weights, kernel, rows)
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
