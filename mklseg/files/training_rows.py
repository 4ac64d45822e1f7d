"""Takes the training rows, and their target, out of sources and a label file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.files.sources import Source
from mklseg.files.tables.labels import Labels
from mklseg.kernels.channels import Channel
from mklseg.learning.selection.splits import merge_groups
from mklseg.learning.targets import Target
from mklseg.support.errors import DataError, OptionError, some, unknown
from mklseg.support.hashes import row_hashes
from mklseg.support.resources import bands, empty
from mklseg.support.threads import each


def check_finite(source: Source, name: str, channel: Channel, ids: Sequence[str]) -> None:
    """Refuse NaN and infinity, except for a table's missing values."""
    for band in bands(channel.values) if channel.paired or not channel.columns else ():
        if (finite := np.isfinite(channel.values[band])).all():
            continue
        row = band.start + int(finite.all(1).argmin())
        raise DataError(f"{source.name}: {name!r} holds NaN or infinity in row {ids[row]!r}; mend or drop that row")


def _symmetric(source: Source, name: str, channel: Channel) -> Channel:
    """Someone else's training block, once it is seen to be what it is said to be."""
    values = channel.values
    mean = np.add(values, values.T, out=empty(values.shape, values.dtype))
    mean /= 2
    size, diagonal = max(values.max(), -values.min()), values.diagonal()
    if max((values[band] - mean[band]).max() for band in bands(mean)) > 0.005 * size:
        raise DataError(
            f"{source.name}: {name!r} is not symmetric, so it is no training matrix; are its rows test rows?"
        )
    if channel.form.kernel == "gram" and size > 0 and np.abs(diagonal).max() <= 1e-3 * size:
        raise DataError(f"{source.name}: {name!r} has a zero diagonal, as distances do; add --distances")
    if channel.form.kernel == "distance" and (diagonal.mean() > values.mean() or values.min() < -1e-3 * size):
        raise DataError(
            f"{source.name}: {name!r} holds no distances: rows are not nearest to themselves; drop --distances"
        )
    return replace(channel, values=mean, own=diagonal)


@dataclass(frozen=True)
class TrainingRows:
    """`hashes` has a list for each source."""

    ids: list[str]
    channels: dict[str, Channel]
    hashes: list[list[str]]


def chosen_channels(sources: Sequence[Source], wanted: Sequence[str]) -> list[Source]:
    names = [name for source in sources for name in source.channels]
    for name in wanted:
        if name not in names:
            raise OptionError(f"--channels: {unknown('channel', name, names)}")
    kept = [
        replace(s, channels={name: c for name, c in s.channels.items() if name in (wanted or names)}) for s in sources
    ]
    return [source for source in kept if source.channels]


def _of_source(source: Source, labels: Labels) -> TrainingRows:
    first = next(iter(source.channels.values()))
    foreign = not source.hashes
    if foreign and source.columns is None and first.values.shape[1] != len(source.ids):
        rows, columns = first.values.shape
        raise DataError(
            f"{source.name}: is {rows}×{columns}, but a training matrix must be square; "
            "for features see `mklseg features`"
        )
    rows = columns = source.rows(labels)
    ids = [source.ids[row] for row in rows]
    if source.columns is not None:
        columns = labels.find_in(source.columns, f"the columns of {source.name}", source.numbered)
        if not foreign and any(source.hashes[r] != source.column_hashes[c] for r, c in zip(rows, columns, strict=True)):
            raise DataError(f"{source.name}: compares new rows with others, but training needs rows against themselves")

    def take(name: str) -> Channel:
        channel = source.channels[name].take(rows, columns)
        check_finite(source, name, channel, ids)
        return _symmetric(source, name, channel) if foreign else channel

    hashes = row_hashes(first.take(rows, columns).values) if foreign else [source.hashes[row] for row in rows]
    return TrainingRows(ids, dict(zip(source.channels, each(take, source.channels), strict=True)), [hashes])


def training_rows(sources: Sequence[Source], labels: Labels) -> TrainingRows:
    parts = [_of_source(source, labels) for source in sources]
    channels = {name: channel for part in parts for name, channel in part.channels.items()}
    return TrainingRows(parts[0].ids, channels, [part.hashes[0] for part in parts])


def _pairs(labels: Labels) -> tuple[Labels, Target]:
    better, worse = labels.column("better"), labels.column("worse")
    ids = list(dict.fromkeys(better + worse))
    places = {name: place for place, name in enumerate(ids)}
    pairs = np.array([[places[name] for name in side] for side in (better, worse)]).T
    for row in np.flatnonzero(pairs[:, 0] == pairs[:, 1]):
        raise DataError(f"{labels.name}: line {labels.lines[row]} ranks {better[row]!r} above itself; drop it")
    wins = np.bincount(pairs[:, 0], minlength=len(ids)) - np.bincount(pairs[:, 1], minlength=len(ids))
    return Labels(labels.name, {"id": ids}, list(range(len(ids))), labels.provenance), Target(
        wins.astype(float), pairs=pairs
    )


def value_column(labels: Labels, column: str | None) -> str:
    """The column of a numeric target."""
    return column or ("value" if "value" in labels.columns else "label")


def target_of(labels: Labels, task: str, column: str | None) -> tuple[Labels, Target]:
    """The rows to train on, and what to predict for them."""
    if task == "rank" and "better" in labels.columns:
        return _pairs(labels)
    if task == "novelty":
        if len(set(labels.columns.get("label", ()))) > 1 and not labels.plain:
            warnings.warn(
                f"{labels.name}: has several labels, but novelty takes every listed row as normal", stacklevel=2
            )
        rows = labels.as_list()
        return rows, Target(np.zeros(len(rows)))
    labels.unique()
    if task != "classify":
        return labels, Target(labels.numbers(value_column(labels, column)))
    classes, values = np.unique(labels.column(column or "label"), return_inverse=True)
    if len(classes) > max(0.9 * len(labels), 50) and (column or labels.plain):
        raise DataError(
            f"{labels.name}: nearly every row has its own class, such as {some(classes)}; is this --task regress?"
        )
    return labels, Target(values, tuple(classes.tolist()))


def with_groups(target: Target, labels: Labels, rows: TrainingRows) -> Target:
    """Keep the label file's groups, and copies, in one fold. Refuse a table that holds its own target."""
    for name, channel in rows.channels.items():
        if channel.columns and not channel.paired and np.ptp(target.values) and len(target) >= 20:
            try:
                numbers = np.array(target.classes, float)[target.values] if target.classes else target.values
            except ValueError:
                break
            for column in np.flatnonzero((channel.values == numbers[:, None]).all(0)):
                heading = channel.columns[column]
                raise DataError(
                    f"{labels.name}: column {heading!r} of {name!r} is the target itself; import it with --label-column"
                )
    copies = ["".join(hashes) for hashes in zip(*rows.hashes, strict=True)]
    groups = merge_groups(copies, labels.columns.get("group", copies))
    return replace(target, groups=groups if groups.max() > 0 else None)
