"""LIBSVM (Chang, Lin 2011) behind the interface of `dual.solve`, for classification, regression and novelty."""

import ctypes

import numpy as np
from libsvm import svm

from mklseg.learning.svm.dual import Dual, Solution, solution_of
from mklseg.support.errors import OptionError

_SILENT = svm.PRINT_STRING_FUN(lambda _: None)


def _problem(kernel: np.ndarray, labels: np.ndarray) -> svm.svm_problem:
    """Fill LIBSVM's nodes from NumPy: its own conversion takes forty times as long, and drops exact zeros."""
    count = len(kernel)
    nodes = np.empty((count, count + 2), np.dtype([("index", np.intc), ("value", np.double)], align=True))
    nodes["index"] = np.append(np.arange(count + 1), -1)
    nodes["value"][:, 0] = np.arange(1, count + 1)
    nodes["value"][:, 1:-1] = kernel
    pointers = (nodes.ctypes.data + nodes.strides[0] * np.arange(count)).astype(np.uintp)
    problem = svm.svm_problem([], [], isKernel=True)
    problem.l = count
    problem.buffers = (nodes, pointers, labels)  # keeps them alive
    problem.y = labels.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    problem.x = pointers.ctypes.data_as(ctypes.POINTER(ctypes.POINTER(svm.svm_node)))
    return problem


def _train(kernel: np.ndarray, labels: np.ndarray, options: str) -> tuple[np.ndarray, float]:
    """Each row's coefficient, and the bias."""
    problem = _problem(kernel, np.ascontiguousarray(labels, np.double))
    parameters = svm.svm_parameter(f"-t 4 {options}")
    svm.libsvm.svm_set_print_string_function(_SILENT)
    model = svm.toPyModel(svm.libsvm.svm_train(problem, parameters))
    sign = model.label[0] if model.label else 1  # its first class is the positive one
    coefficients = np.zeros(len(kernel))
    coefficients[np.array(model.sv_indices[: model.l], int) - 1] = model.sv_coef[0][: model.l]
    return sign * coefficients, -sign * model.rho[0]


def _one_cost(costs: np.ndarray) -> float:
    if np.ptp(costs):
        raise OptionError("LIBSVM cannot weigh rows, or several classes on one side; use the fast solver")
    return float(costs[0])


def solve_with_libsvm(
    dual: Dual, kernel: np.ndarray, tolerance: float = 1e-3, start: np.ndarray | None = None
) -> Solution:
    """LIBSVM cannot start warm, so `start` is ignored."""
    rows = dual.rows[: len(np.unique(dual.rows))]  # regression lists every row twice
    block = kernel[np.ix_(rows, rows)]
    options = f"-e {tolerance * dual.unit:.17g}"
    costs = dual.upper - dual.lower
    if dual.start.any():
        cost = _one_cost(costs)
        beta, bias = _train(block, np.ones(len(rows)), f"{options} -s 2 -n {dual.start.mean() / cost:.17g}")
        beta *= cost
        bias *= cost
    elif len(rows) < len(dual.rows):
        below, above = dual.targets.reshape(2, -1)
        options += f" -s 3 -c {_one_cost(costs):.17g} -p {(above[0] - below[0]) / 2:.17g}"
        beta, bias = _train(block, (below + above) / 2, options)
        beta = np.concatenate([np.maximum(beta, 0), np.minimum(beta, 0)])
    else:
        for sign in np.unique(dual.targets):
            options += f" -w{sign:g} {_one_cost(costs[dual.targets == sign]):.17g}"
        beta, bias = _train(block, dual.targets, options)
    support = np.flatnonzero(beta)
    fitted = beta[support] @ kernel[dual.rows[support]]
    return solution_of(dual, beta, fitted[None], np.array([bias]), True)
