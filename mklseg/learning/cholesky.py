"""LAPACK's Cholesky routines, called so that other threads can run: SciPy's wrappers hold the interpreter lock."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str, arguments: int) -> Any:
    capsule = cython_lapack.__pyx_capi__[name]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(_address_of(capsule, _name_of(capsule)))


def _call(name: str, dtype: np.dtype, *arguments: int | np.ndarray) -> None:
    """Call a routine on the upper triangle, as Fortran sees it. The arrays must be contiguous, and of `dtype`."""
    prefix = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}[dtype]
    failure = ctypes.c_int()
    pointers = [
        argument.ctypes.data if isinstance(argument, np.ndarray) else ctypes.byref(ctypes.c_int(argument))
        for argument in arguments
    ]
    _routine(prefix + name, len(pointers) + 2)(b"U", *pointers, ctypes.byref(failure))
    if failure.value:
        raise np.linalg.LinAlgError("the matrix is not positive definite")


def cholesky_factor(matrix: np.ndarray) -> np.ndarray:
    """The factor, for `cholesky_solve`, of a symmetric positive definite matrix, which is overwritten."""
    factor = np.require(matrix, requirements=["C", "W"])
    _call("potrf", factor.dtype, len(factor), factor, len(factor))
    return factor


def definite_inverse(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a symmetric positive definite matrix, which is overwritten."""
    factor = cholesky_factor(matrix)
    _call("potri", factor.dtype, len(factor), factor, len(factor))
    return np.where(np.tri(len(factor), dtype=bool), factor, factor.T)


def definite_solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """matrix⁻¹·right, (rows, columns), for a symmetric positive definite matrix, which is overwritten."""
    return cholesky_solve(cholesky_factor(matrix), right)


def cholesky_solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """matrix⁻¹·right, (rows, columns), from the matrix's `cholesky_factor`."""
    answer = np.array(right, factor.dtype, order="F")
    size, columns = answer.shape
    _call("potrs", factor.dtype, size, columns, factor, size, answer, size)
    return answer
