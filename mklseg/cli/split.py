"""`mklseg split`."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from mklseg.cli import options
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import FROM_ZERO, Labels, read_labels
from mklseg.files.text import number
from mklseg.learning.selection import splits
from mklseg.support.errors import DataError, OptionError, about, some

_MARK = "mklseg split"
Size = int | float | None  # a count a class, a fraction, or the rest


def _size(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Size:
    if text is None or text == "rest":
        return None
    value = number(text) or 0
    if not (0 < value < 1 or (text.isdecimal() and value >= 1)):
        raise click.BadParameter("give a count a class, a fraction below 1, or `rest`")
    return value if value < 1 else int(value)


def _strata(labels: list[str]) -> list[str]:
    """The classes to balance. Measured values, which seldom repeat, all count as one class."""
    distinct = set(labels)
    measured = len(distinct) > len(labels) / 4 and all(number(label) is not None for label in distinct)
    return [""] * len(labels) if measured and np.unique(labels, return_counts=True)[1].min() == 1 else labels


def _quotas(sizes: np.ndarray, names: np.ndarray, train: Size, test: Size) -> np.ndarray:
    def count(size: int | float) -> np.ndarray:
        return np.full(len(sizes), size) if size >= 1 else np.clip(np.rint(size * sizes), 1, np.maximum(sizes - 1, 1))

    first = count(train) if train else sizes - count(test or 0.5)
    second = count(test) if test else sizes - first
    described = np.array([f"{name or 'all'} ({size})" for name, size in zip(names, sizes, strict=True)])
    if (small := (first < 1) | (first >= sizes)).any():
        raise DataError(f"too small to give both parts: {some(described[small], 10)}; lower --train or --test")
    if isinstance(test, int) and (short := first + second > sizes).any():
        warnings.warn(
            f"too small for {test} test rows, so all the rest test: {some(described[short], 10)}", stacklevel=2
        )
    return np.array([first, np.minimum(second, sizes - first)], int)


def _draws(labels: Labels, train: Size, test: Size, folds: int | None, seeds: list[list[int]]) -> Iterator[np.ndarray]:
    """For each split, each row's part: 0 to train, 1 to test, −1 for neither."""
    # The unit is an id, which a file of boxes repeats.
    _, first, unit = np.unique(labels.ids, return_index=True, return_inverse=True)
    names, classes = np.unique(
        _strata([labels.columns.get("label", [""] * len(labels))[row] for row in first]), return_inverse=True
    )
    groups = splits.codes(splits.merge_groups(labels.ids, labels.columns.get("group", labels.ids))[first])
    groups = splits.merge_groups(groups)  # numbered by sorted id, so that the order of the rows does not matter
    sizes = np.bincount(classes)
    if folds and groups.max() + 1 < folds:
        raise DataError(f"{groups.max() + 1} ids or groups cannot fill {folds} folds; lower --folds")
    if folds and (sizes < folds).any():
        warnings.warn(f"too small to appear in every fold: {some(names[sizes < folds], 10)}", stacklevel=2)
    quotas = None if folds else _quotas(sizes, names, train, test)
    for rng in map(np.random.default_rng, seeds):
        if quotas is None:
            fold = splits.folds(classes, groups, folds or 0, rng)[unit]
            yield from ((fold == k).astype(int) for k in range(fold.max() + 1))
            continue
        parts = splits.draw(classes, groups, quotas, isinstance(train or test, int), rng)
        if not (train and test):
            parts[parts < 0] = 1 if train else 0
        if len(absent := np.setdiff1d(classes, classes[parts == 0])) or not (parts == 1).any():
            raise DataError(f"the groups are too large for these sizes {some(names[absent])}; try fractions or --folds")
        yield parts[unit]


def _ours(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.readline().startswith(f"# {_MARK}".encode())


@click.command()
@click.argument("source", metavar="LABELS")
@click.option("--train", metavar="SIZE", callback=_size, help="A count a class, a fraction, or `rest`.  [default: 0.5]")
@click.option("--test", metavar="SIZE", callback=_size, help="The same.  [default: rest]")
@click.option("--folds", type=click.IntRange(2), help="Write this many cross-validation folds instead.")
@click.option("--repeats", default=1, type=click.IntRange(1), help="How many times to draw.")
@options.seed
@click.option("-o", "--output", required=True, metavar="DIR", help="Gets 01/train.tsv, 01/test.tsv and so on.")
def command(source: str, train: Size, test: Size, folds: int | None, repeats: int, seed: int, output: str) -> None:
    """Draw training and test lists, balanced by class. Rows that share an id or a `group` stay together.

    \b
    Example:
      mklseg split all.tsv --train 15 --test 15 --repeats 20 -o splits/
    """
    if folds and (train or test):
        raise OptionError("--folds sets the sizes itself; drop --train and --test")
    if isinstance(train, float) and isinstance(test, float) and train + test > 1 + 1e-9:
        raise OptionError("--train and --test add up to more than 1")
    labels = read_labels(source)
    if "x0" not in labels.columns:
        labels.unique()
    provenance = [f"{_MARK}, seed {seed}"] + [FROM_ZERO] * ("0" in labels.ids or FROM_ZERO in labels.provenance)
    files = {}
    with about(labels.name):
        for index, parts in enumerate(_draws(labels, train, test, folds, [[seed, k] for k in range(repeats)]), 1):
            for part, name in enumerate(("train.tsv", "test.tsv")):
                files[Path(output, f"{index:02}", name)] = labels.take(np.flatnonzero(parts == part)).text(provenance)
    earlier = [path for name in ("train.tsv", "test.tsv") for path in Path(output).glob(f"[0-9][0-9]*/{name}")]
    for path in files:
        check_output(str(path), [source])
        if path.exists() and not _ours(path):
            raise DataError(f"{path}: was not written by `mklseg split`; move it, or choose another folder")
    for path, content in files.items():
        if not path.exists() or path.read_bytes() != content.encode():  # Make then sees no change
            write_text(str(path), content)
    if stale := sorted({path.parent.name for path in earlier if path not in files}):
        warnings.warn(f"{output}: still holds the earlier splits {some(stale)}", stacklevel=2)
