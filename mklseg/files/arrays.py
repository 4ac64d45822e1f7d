"""Other people's matrices, of features or of kernels: in NumPy, SciPy and MATLAB files, in tables, or from LIBSVM."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from mklseg.files.archive import RESERVED
from mklseg.files.matlab import dense
from mklseg.files.tables import headings
from mklseg.files.tables.features import FeatureTable
from mklseg.rows.ids import clean_id, distinct, row_numbers
from mklseg.support.errors import DataError, some

Arrays = Mapping[str, np.ndarray]
_LABEL_MEMBERS = (*headings.LABEL, "y", "targets")


@dataclass(frozen=True)
class Matrices:
    """Matrices of one shape or height, by name, with the ids of their rows and columns where the file gives them.

    `left_out` names the members that are none of these.
    """

    arrays: dict[str, np.ndarray]
    ids: list[str] | None = None
    columns: list[str] | None = None
    left_out: tuple[str, ...] = ()


def is_sparse_file(arrays: Arrays) -> bool:
    """Whether these are the members that `scipy.sparse.save_npz` writes."""
    return {"format", "shape", "data"} <= arrays.keys()


def sparse_from(file: IO[bytes]) -> np.ndarray:
    """The matrix in an open file from `scipy.sparse.save_npz`."""
    from scipy.sparse import load_npz

    file.seek(0)
    try:
        return dense(load_npz(file))
    except DataError:
        raise
    except (ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise DataError(f"is no valid sparse matrix ({error}); save it again") from None


def _texts(values: np.ndarray) -> list[str]:
    values = values.ravel()
    if values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any():  # MATLAB's numbers
        values = values.astype(np.int64)
    texts = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)
    return [text.strip() for text in texts.tolist()]


def _ids(arrays: Arrays, member: str, count: int) -> list[str] | None:
    if member not in arrays:
        return None
    if arrays[member].dtype == object:
        raise DataError(f"its {member} are MATLAB objects, which only MATLAB reads; save cellstr({member})")
    if arrays[member].size != count:
        raise DataError(f"has {arrays[member].size} {member} for {count}; they must agree")
    return distinct([clean_id(text) for text in _texts(arrays[member])])


def label_vector(arrays: Arrays) -> dict[str, list[str]]:
    """The columns `label` and, if there are any, `id`: from the member named like labels, or the only vector."""
    offered = [name for name in arrays if name not in RESERVED] or list(arrays)  # `ids.npy` has only its ids
    vectors = [name for name in offered if arrays[name].squeeze().ndim == 1]
    found = [name for name in vectors if headings.folded(name.rpartition(".")[2]) in _LABEL_MEMBERS] or vectors
    if len(found) != 1:
        raise DataError("is an archive without one vector of labels; name that `labels`, or give a text file")
    labels = _texts(arrays[found[0]])
    ids = _ids(arrays, "ids", len(labels))
    return {"id": ids, "label": labels} if ids else {"label": labels}


def _as_floats(array: np.ndarray) -> np.ndarray:
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float32)


def _data_members(arrays: Arrays) -> dict[str, np.ndarray]:
    """The numeric members. Beside a matrix, a vector or a member named like labels holds no data."""
    numeric = {
        name: array
        for name, array in arrays.items()
        if name not in RESERVED and array.dtype.kind in "fiub" and array.size and array.ndim
    }
    wide = {name: array for name, array in numeric.items() if array.size > len(array)}
    tall = {name: array for name, array in wide.items() if len(array) > 1}
    unlabelled = {name: array for name, array in tall.items() if headings.folded(name) not in _LABEL_MEMBERS}
    found = unlabelled or tall or wide or numeric
    if not found:
        raise DataError("holds no numeric matrix; a spreadsheet must be saved as CSV")
    return {name: _as_floats(array) for name, array in found.items()}


def _left_out(arrays: Arrays, used: Arrays) -> tuple[str, ...]:
    return tuple(name for name in arrays if name not in used and name not in ("ids", "columns"))


def _unstacked(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    """A matrix, or those of a stack. That runs along the first axis, unless the shape or MATLAB's order says not."""
    if array.ndim == 2:
        return {name: array}
    if array.ndim != 3:
        raise DataError(f"{name!r} has the shape {array.shape}; give a matrix, or a stack of them")
    first, middle, last = array.shape
    if middle != last and (first == middle or np.isfortran(array) or last < min(first, middle)):
        array = np.moveaxis(array, 2, 0)
    return {f"{name}.{k}": matrix for k, matrix in enumerate(array)}


def _unstacked_all(members: Arrays) -> dict[str, np.ndarray]:
    return {key: matrix for name, array in members.items() for key, matrix in _unstacked(name, array).items()}


def feature_matrices(arrays: Arrays) -> Matrices:
    """The members as features, each (rows, width). Further axes are flattened, unless the ids show a stack."""
    members = _data_members(arrays)
    count = arrays["ids"].size if "ids" in arrays else None
    matrices: dict[str, np.ndarray] = {}
    for name, array in members.items():
        is_stack = array.ndim == 3 and count not in (None, len(array))
        matrices |= _unstacked(name, array) if is_stack else {name: array.reshape(len(array), -1)}
    if len(heights := {len(matrix) for matrix in matrices.values()}) > 1:
        raise DataError(f"its matrices {some(matrices, 6)} differ in their rows; keep those of the same examples")
    for name, matrix in matrices.items():
        if np.isinf(matrix).any():
            raise DataError(f"row {np.isinf(matrix).any(1).argmax()} of {name!r} holds an infinity; mend it")
    return Matrices(matrices, _ids(arrays, "ids", heights.pop()), left_out=_left_out(arrays, members))


def is_symmetric(matrix: np.ndarray) -> bool:
    """Whether a matrix compares some rows with themselves, as far as its corner shows."""
    if matrix.shape[0] != matrix.shape[1]:
        return False
    corner = matrix[:300, :300]
    return bool(np.abs(corner - corner.T).max() <= 0.01 * np.abs(corner).max())


def _serials(matrix: np.ndarray) -> np.ndarray | None:
    """The first column, if it numbers the rows from 1 in front of a training matrix, as LIBSVM wants."""
    count = len(matrix)
    if matrix.shape[1] != count + 1 or not np.array_equal(np.sort(matrix[:, 0]), np.arange(1, count + 1)):
        return None
    return matrix[:, 0].astype(int)


def without_serials(found: Matrices) -> Matrices:
    """Training matrices without LIBSVM's first column, in which each row names the column that is its own."""
    first = next(iter(found.arrays.values()))
    serials = _serials(first)
    if serials is None or not all(np.array_equal(matrix[:, 0], serials) for matrix in found.arrays.values()):
        return found
    found = replace(found, arrays={name: matrix[:, 1:] for name, matrix in found.arrays.items()})
    if found.columns:
        return replace(found, columns=found.columns[1:])
    if (np.diff(serials) < 0).any() and is_symmetric(first[:, serials]):
        ids = found.ids or row_numbers(len(first))
        return replace(found, columns=[ids[row] for row in np.argsort(serials)])
    return found


def kernel_matrices(arrays: Arrays) -> Matrices:
    """The members as kernels or distances, each (rows, training rows)."""
    members = _data_members(arrays)
    matrices = _unstacked_all({name: np.atleast_2d(array) for name, array in members.items()})
    if len(shapes := {matrix.shape for matrix in matrices.values()}) > 1:
        raise DataError(f"its matrices differ in shape: {some(sorted(shapes))}; keep only the kernels")
    height, width = shapes.pop()
    ids = _ids(arrays, "ids", height)
    return without_serials(Matrices(matrices, ids, _ids(arrays, "columns", width), _left_out(arrays, members)))


def _are_default_headings(names: list[str]) -> bool:
    """Whether a program numbered these columns: 0, 1, 2… or V1, V2, V3…"""
    bare = [re.sub(r"^(V|X|Var)", "", name) for name in names]
    return any(bare == [str(start + k) for k in range(len(bare))] for start in (0, 1))


def kernel_table(name: str, table: FeatureTable, has_header: bool) -> Matrices:
    """A table as one kernel. Its headings are the ids of its columns, unless they only count them."""
    if not table.values.size:
        raise DataError("has no numeric column; check its separator, and the order of the arguments")
    ids = table.ids or [clean_id(name) for name in table.row_names] or None
    names = [clean_id(heading) for heading in table.columns]
    are_ids = has_header and (set(names) == set(ids or ()) or not _are_default_headings(names))
    columns = distinct(names) if are_ids else None
    if ids is None and is_symmetric(table.values):
        ids = columns
    if columns == ids:
        columns = None
    return without_serials(Matrices({name: table.values}, ids, columns, tuple(table.left_out)))
