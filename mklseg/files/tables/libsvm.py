"""LIBSVM's text files: `label index:value …`, with features or, after `0:serial`, a precomputed kernel's row."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.files.matlab import dense
from mklseg.files.text import lines_of
from mklseg.support.errors import DataError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LABEL = rf"{_NUMBER}(?:,{_NUMBER})*"
_ENTRY = re.compile(rf"\d+:{_NUMBER}|0:\?|qid:\d+")
_START = re.compile(rf"(?:{_LABEL})?\s+(?:{_ENTRY.pattern})(?:\s|$)")
_SAMPLE = 20


@dataclass(frozen=True)
class Line:
    """A row's line number, its label as written, and its `index:value` entries."""

    number: int
    label: str
    entries: str


@dataclass(frozen=True)
class Matrix:
    """`values` is (rows, columns), and its first column has the index `first`, 0 or 1."""

    values: np.ndarray
    first: int
    has_serials: bool  # whether every row starts with `0:` and a whole number, as a precomputed kernel's do


def _bare_lines(content: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines_of(content), 1):
        bare = line.partition("#")[0].rstrip()
        if bare:
            yield number, bare


def is_libsvm(content: str) -> bool:
    """Whether the text starts as LIBSVM's files do. A row whose features are all zero is only a label."""
    sample = [line for _, line in _bare_lines(content[:100_000])][:_SAMPLE]
    rows = [line for line in sample if not re.fullmatch(_LABEL, line.strip())]
    return bool(rows) and 2 * sum(bool(_START.match(line)) for line in rows) > len(rows)


def libsvm_lines(content: str) -> list[Line]:
    """The rows. With several labels a row, commas divide them, and a row may have none."""
    lines = []
    for number, line in _bare_lines(content):
        label, *entries = line.split(None, 1)
        lines.append(Line(number, "", line) if ":" in label else Line(number, label, "".join(entries)))
    return lines


def _fault(lines: Sequence[Line]) -> str | None:
    for line in lines:
        entries = line.entries.split()
        for entry in entries:
            if not _ENTRY.fullmatch(entry):
                return f"line {line.number}: {entry!r} is not like index:value"
        indices = [int(entry.partition(":")[0]) for entry in entries if not entry.startswith("qid")]
        if indices != sorted(set(indices)):
            return f"line {line.number}: the indices must rise"
    return None


def libsvm_matrix(content: str) -> Matrix:
    """The values, with zeros where a row has no entry."""
    from sklearn.datasets import load_svmlight_file

    lines = libsvm_lines(content)
    starts = [line.entries.split(None, 1)[0] if line.entries else "" for line in lines]
    # A test row's serial number is never used, so LIBSVM's manual writes `?` for it.
    unlabelled = "".join(f"0 {line.entries.replace('0:?', '0:0', 1)}\n" for line in lines)
    try:
        sparse, _ = load_svmlight_file(io.BytesIO(unlabelled.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise DataError(f"{_fault(lines) or error}; mend this LIBSVM file") from None
    first = 0 if any(start.startswith("0:") for start in starts) or (sparse.indices == 0).any() else 1
    values = dense(sparse)[:, first:]
    has_serials = all(start.startswith("0:") for start in starts) and not (values[:, 0] % 1).any()
    return Matrix(values, first, has_serials)


def index_headings(matrix: Matrix) -> list[str]:
    """The columns' headings: `1:`, `2:` and so on."""
    return [f"{matrix.first + k}:" for k in range(matrix.values.shape[1])]


def are_indices(headings: Sequence[str]) -> bool:
    """Whether these columns came from a LIBSVM file, in which one that is absent holds zeros."""
    return all(re.fullmatch(r"\d+:", heading) for heading in headings)


def feature_line(label: str, row: np.ndarray) -> str:
    """A row of features, (columns,), as a line with indices from 1 and without its zeros."""
    entries = [f"{index + 1}:{row[index]:.8g}" for index in np.flatnonzero(row).tolist()]
    return " ".join([label, *entries]) + "\n"


def kernel_line(label: str, serial: int, row: np.ndarray) -> str:
    """A row of a kernel against the training rows, (training rows,), as a line for `svm-train -t 4`."""
    entries = [f"{index}:{value:.8g}" for index, value in enumerate(row.tolist(), 1)]
    return " ".join([label, f"0:{serial}", *entries]) + "\n"
