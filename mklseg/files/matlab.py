"""MATLAB files, of versions 5 to 7.3, as plain Python values."""

import os
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from mklseg.support.errors import DataError, about
from mklseg.support.resources import require

_UNREADABLE = (OSError, ValueError, TypeError, LookupError, RuntimeError, ArithmeticError, zlib.error)


def dense(matrix: Any) -> np.ndarray:
    """A SciPy sparse matrix from a file as an array, once it is sure to be well formed and to fit into memory."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    rows, columns = matrix.shape
    require(f"unpacking a sparse {rows}×{columns} matrix", "use fewer columns", memory=16 * rows * columns)
    return matrix.toarray()


def _one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _from_scipy(value: Any) -> Any:
    if hasattr(value, "toarray"):
        return dense(value)
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.names:
        structs = value.ravel("F")
        return _one_or_all([{field: _from_scipy(struct[field]) for field in value.dtype.names} for struct in structs])
    if value.dtype == object:
        return [_from_scipy(item) for item in value.ravel("F")]
    if value.dtype.kind == "U":
        return _one_or_all(value.ravel().tolist() or [""])
    return value


def _read_version5(file: IO[bytes]) -> dict[str, Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        variables = loadmat(file)
    except MatReadError as error:
        raise ValueError(error) from None
    return {name: _from_scipy(value) for name, value in variables.items() if not name.startswith("__")}


def _sparse_from_hdf5(group: Any) -> np.ndarray:
    from scipy.sparse import csc_array

    starts = group["jc"][()]
    shape = (int(group.attrs["MATLAB_sparse"]), len(starts) - 1)
    if "data" not in group:
        return dense(csc_array(shape))
    return dense(csc_array((group["data"][()], group["ir"][()], starts), shape=shape))


def _struct_from_hdf5(group: Any) -> Any:
    fields = {name: _from_hdf5(node) for name, node in group.items()}
    # The fields of a struct array are bare lists of references, with no class of their own.
    if fields and not any("MATLAB_class" in node.attrs for node in group.values()):
        return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]
    return fields


def _from_hdf5(node: Any) -> Any:
    kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
    if "MATLAB_object_decode" in node.attrs:  # a string array, a table or another object
        return None
    if "MATLAB_sparse" in node.attrs:
        return _sparse_from_hdf5(node)
    if hasattr(node, "keys"):
        return _struct_from_hdf5(node)
    if node.attrs.get("MATLAB_empty"):
        return {"char": "", "cell": []}.get(kind, np.empty((0, 0)))
    require(f"reading {node.name}", "save fewer variables", memory=node.nbytes)
    values = node[()].T  # HDF5 holds the axes in reverse
    if values.dtype == object:
        return [_from_hdf5(node.file[reference]) for reference in values.ravel("F")]
    if kind == "char":
        return _one_or_all([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    return values


def _read_version73(file: IO[bytes]) -> dict[str, Any]:
    import h5py

    with h5py.File(file, "r") as root:
        return {name: _from_hdf5(node) for name, node in root.items() if not name.startswith("#")}


def _variables(file: IO[bytes]) -> dict[str, Any]:
    file.seek(512)  # version 7.3 is HDF5, behind MATLAB's own header
    read = _read_version73 if file.read(4) == b"\x89HDF" else _read_version5
    file.seek(0)
    try:
        return read(file)
    except DataError:
        raise
    except _UNREADABLE as error:
        raise DataError(f"is truncated or damaged, or no MATLAB file ({error}); save it again") from None


def read_matlab(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A file's variables by name.

    A matrix, full or sparse, is an array of two or more axes. A cell array is a list in MATLAB's own order, a struct
    is a dict, and a struct array a list of dicts. A row of characters is a string, and several are a list. Objects,
    such as tables and string arrays, are None.
    """
    with open(path, "rb") as file, about(path):
        return _variables(file)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, np.ndarray) and value.size == 1)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _flattened(f"{name}.{field}", item)
    elif isinstance(value, list) and all(map(_is_scalar, value)):
        yield name, np.array([np.asarray(item).item() for item in value])
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from _flattened(f"{name}.{place}", item)
    else:
        yield name, np.asarray(value)


def matlab_arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    """An open file's variables as arrays. Cells of matrices become `K.0`, `K.1`…, and a struct's fields `s.name`."""
    return dict(pair for name, value in _variables(file).items() for pair in _flattened(name, value))
