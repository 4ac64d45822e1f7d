"""`libsvm`: writes features, or a precomputed kernel, as the text that LIBSVM and its kin read."""

from collections.abc import Iterator, Sequence

import numpy as np

from mklseg.files.sources import Source, read_sources
from mklseg.files.streams import check_output, writing
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.files.tables.libsvm import feature_line, kernel_line
from mklseg.files.tables.roles import DETECT, Layout
from mklseg.jobs.combining import joined
from mklseg.jobs.targets import value_column
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.messages import note

_FINISH = "make finished ones with `mklseg kernels --fit-on`"


def _is_number(cell: str) -> bool:
    try:
        return "_" not in cell and bool(np.isfinite(float(cell)))
    except ValueError:
        return False


def _numeric_labels(labels: Labels, training: Labels, column: str | None) -> list[str]:
    """Numbers stay as they are. Classes are numbered from 1, in the training list's sorted order."""
    cells = labels.column(value_column(labels, column))
    known = sorted(set(training.column(value_column(training, column))))
    if all(map(_is_number, {*known, *cells})):
        return cells
    classes = known + sorted(set(cells).difference(known))
    numbers = {name: str(number) for number, name in enumerate(classes, 1)}
    note("labels: " + ", ".join(f"{number} {name}" for name, number in numbers.items()))
    return [numbers[cell] for cell in cells]


def _feature_lines(sources: Sequence[Source], labels: Labels, numbers: list[str]) -> Iterator[str]:
    source = joined(sources)
    for label, row in zip(numbers, source.rows(labels), strict=True):
        values = np.concatenate([channel.values[row] for channel in source.channels.values()])
        if np.isnan(values).any():
            raise DataError(f"{source.name}: row {source.ids[row]!r} misses a value, which LIBSVM cannot take; fill it")
        yield feature_line(label, values)


def _kernel_lines(source: Source, labels: Labels, training: Labels, numbers: list[str]) -> Iterator[str]:
    if unfinished := [name for name, channel in source.channels.items() if channel.form.kernel != "gram"]:
        raise DataError(f"{source.name}: {some(unfinished)} is no Gram matrix yet; {_FINISH}")
    matrices = [channel.values for channel in source.channels.values()]
    if source.columns is None and matrices[0].shape[1] != len(source.ids):
        raise DataError(f"{source.name}: is not square, and does not name its columns; give the matrix of all rows")
    columns = training.find_in(source.columns or source.ids, f"the columns of {source.name}", source.numbered)
    for serial, (label, row) in enumerate(zip(numbers, source.rows(labels), strict=True), 1):
        yield kernel_line(label, serial, np.mean([matrix[row, columns] for matrix in matrices], 0))


def write_libsvm(
    inputs: Sequence[str],
    label_file: str,
    output: str,
    train: str | None = None,
    precomputed: bool = False,
    target: str | None = None,
    layout: Layout = DETECT,
) -> None:
    """Write a line for each row of the label file: its channels side by side or, if `precomputed`, their mean kernel.

    `train` is the training list, where the label file is a test list. It gives a kernel's columns, and class numbers.
    """
    check_output(output, [*inputs, label_file, train, layout.ids])
    labels = read_labels(label_file).unique()
    training = read_labels(train).unique() if train else labels
    numbers = _numeric_labels(labels, training, target)
    sources = read_sources(inputs, layout, "grams" if precomputed else "features")
    if not precomputed and all(source.columns is None for source in sources):
        lines = _feature_lines(sources, labels, numbers)
    elif len(sources) == 1:
        lines = _kernel_lines(sources[0], labels, training, numbers)
    else:
        raise OptionError("give one file of kernels")
    with writing(output) as file:
        file.writelines(line.encode() for line in lines)
