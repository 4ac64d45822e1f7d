"""Takes the training rows out of files of features or kernels, and records where they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklseg.files.models import Lineage, description_in
from mklseg.files.seen import fold_groups, seen_in_training
from mklseg.files.sources import Source, check_same_count
from mklseg.files.tables.labels import Labels
from mklseg.kernels.channels import Channel, Features, Pairwise, block, features_among
from mklseg.learning.targets import Target
from mklseg.rows.seen import Contents
from mklseg.support.errors import DataError, OptionError, unknown
from mklseg.support.hashes import row_hashes
from mklseg.support.resources import bands, empty
from mklseg.support.threads import each

_FOR_FEATURES = "for a table of features see `mklseg features`"


@dataclass(frozen=True)
class TrainingRows:
    """The training rows' channels. `hashes` has a list for each source.

    `layouts` says, under the first channel of each file of other people's kernels, how its columns were laid out.
    If there is a `stack`, (channels, rows, rows), the channels' values are its parts.
    """

    ids: list[str]
    channels: dict[str, Channel]
    hashes: list[list[str]]
    fingerprints: np.ndarray | None
    layouts: dict[str, dict[str, Any]]
    stack: np.ndarray | None = None

    @property
    def contents(self) -> Contents:
        """What tells these rows from all others."""
        return Contents(self.ids, self.hashes, self.fingerprints)


def chosen_channels(sources: Sequence[Source], wanted: Sequence[str]) -> list[Source]:
    """The sources with only the `wanted` channels, or with all if none is named."""
    if not wanted:
        return list(sources)
    names = [name for source in sources for name in source.channels]
    for name in wanted:
        if name not in names:
            raise OptionError(f"--channels: {unknown('channel', name, names)}")
    kept = []
    for source in sources:
        if channels := {name: channel for name, channel in source.channels.items() if name in wanted}:
            kept.append(replace(source, channels=channels))
    return kept


def check_finite(source: Source, name: str, channel: Channel, ids: Sequence[str]) -> None:
    """Refuse NaN and infinity, except for a table's missing values."""
    if isinstance(channel, Features) and channel.columns:
        return
    for band in bands(channel.values):
        finite = np.isfinite(channel.values[band])
        if not finite.all():
            row = band.start + int(finite.all(1).argmin())
            raise DataError(f"{source.name}: {name!r} holds NaN or infinity in row {ids[row]!r}; mend or drop that row")


def _symmetric(source: Source, name: str, channel: Pairwise) -> Pairwise:
    """Someone else's training block, once it is seen to be what it is said to be."""
    values = channel.values
    mean = np.add(values, values.T, out=empty(values.shape, values.dtype))
    mean /= 2
    size = max(values.max(), -values.min())
    diagonal = values.diagonal()
    subject = f"{source.name}: {name!r}"
    if max((values[band] - mean[band]).max() for band in bands(mean)) > 0.005 * size:
        raise DataError(f"{subject} is not symmetric, so it is no training matrix; are its rows test rows?")
    if channel.form.kernel == "gram" and size > 0 and np.abs(diagonal).max() <= 1e-3 * size:
        raise DataError(f"{subject} has a zero diagonal, as distances do; add --distances")
    if channel.form.kernel == "distance" and (diagonal.mean() > values.mean() or values.min() < -1e-3 * size):
        raise DataError(f"{subject} holds no distances: rows are not nearest to themselves; drop --distances")
    return replace(channel, values=mean, own=diagonal)


def _check_square(source: Source) -> None:
    height, width = next(iter(source.channels.values())).values.shape
    if height != width and (source.columns is None or set(source.columns).isdisjoint(source.ids)):
        raise DataError(f"{source.name}: is {height}×{width}, but a training matrix must be square; {_FOR_FEATURES}")


def _columns(source: Source, labels: Labels, rows: np.ndarray) -> np.ndarray:
    """The places of the training rows among the source's columns."""
    if source.columns is None:
        return rows
    wanted = Labels.of(labels.name, [source.ids[row] for row in rows])
    columns = wanted.find_in(source.columns, f"the columns of {source.name}", source.numbered)
    if source.hashes and [source.hashes[row] for row in rows] != [source.column_hashes[place] for place in columns]:
        raise DataError(f"{source.name}: compares new rows with others, but training needs rows against themselves")
    return columns


def _taken(channel: Channel, rows: np.ndarray, columns: np.ndarray, room: np.ndarray | None) -> Channel:
    """The channel on these rows and columns, with its values in `room` if that is given."""
    if room is None:
        return channel.take(rows, columns)
    assert isinstance(channel, Pairwise)
    mirror = None if channel.mirror is None else block(channel.mirror, rows, columns)
    own = None if channel.own is None else channel.own[rows]
    return replace(channel, values=block(channel.values, rows, columns, room), mirror=mirror, own=own)


def _of_source(source: Source, labels: Labels, stacked: bool) -> TrainingRows:
    is_foreign = not source.hashes
    if is_foreign:
        _check_square(source)
    rows = source.rows(labels)
    columns = _columns(source, labels, rows)
    ids = [source.ids[row] for row in rows]
    stack = None
    if stacked and not is_foreign and not features_among(source.channels):
        stack = empty((len(source.channels), len(rows), len(rows)), np.float32)
    rooms = {} if stack is None else dict(zip(source.channels, stack, strict=True))

    def take(name: str) -> Channel:
        channel = _taken(source.channels[name], rows, columns, rooms.get(name))
        check_finite(source, name, channel, ids)
        return _symmetric(source, name, channel) if is_foreign and isinstance(channel, Pairwise) else channel

    channels = dict(zip(source.channels, each(take, source.channels), strict=True))
    if not is_foreign:
        fingerprints = None if source.fingerprints is None else source.fingerprints[rows]
        return TrainingRows(ids, channels, [[source.hashes[row] for row in rows]], fingerprints, {}, stack)
    name, first = next(iter(source.channels.items()))
    layout = {"width": first.values.shape[1], "positions": columns.tolist()}
    return TrainingRows(ids, channels, [row_hashes(block(first.values, rows, columns))], None, {name: layout})


def training_rows(sources: Sequence[Source], labels: Labels, stacked: bool = False) -> TrainingRows:
    """The rows that `labels` lists, in its order. Pairwise channels become square.

    If `stacked`, those of a single kernels archive are gathered in one array.
    """
    check_same_count(sources)
    parts = [_of_source(source, labels, stacked and len(sources) == 1) for source in sources]
    return TrainingRows(
        parts[0].ids,
        {name: channel for part in parts for name, channel in part.channels.items()},
        [part.hashes[0] for part in parts],
        next((part.fingerprints for part in parts if part.fingerprints is not None), None),
        {name: layout for part in parts for name, layout in part.layouts.items()},
        parts[0].stack,
    )


def check_target_is_no_feature(target: Target, labels: Labels, rows: TrainingRows) -> None:
    """Refuse a table that holds its own target."""
    if target.values.ndim > 1 or len(target) < 20 or not np.ptp(target.values):
        return
    try:
        numbers = np.array(target.classes, float)[target.values] if target.classes else target.values
    except ValueError:
        return
    for name, channel in rows.channels.items():
        if not (isinstance(channel, Features) and channel.columns):
            continue
        is_target = (channel.values == numbers[:, None]).all(0)
        if is_target.any():
            heading = channel.columns[int(is_target.argmax())]
            raise DataError(
                f"{labels.name}: column {heading!r} of {name!r} is the target itself; import it with --label-column"
            )


def with_groups(target: Target, labels: Labels, rows: TrainingRows) -> Target:
    """Keep the label file's groups, and copies, in one fold."""
    groups = fold_groups(rows.contents, labels)
    return replace(target, groups=groups if groups.max() > 0 else None)


def _facts(channel: Channel) -> dict[str, Any]:
    """What new rows must share with this channel."""
    facts = {"signature": channel.signature, "kernel": channel.form.kernel, "table": bool(channel.columns)}
    if channel.columns:
        facts["columns"] = channel.columns
    if channel.signature:
        facts["preparation"] = preparation(channel)
    return facts


def preparation(channel: Channel) -> list[Any]:
    """All that is done to a channel's features before they are compared."""
    has_bank = isinstance(channel, Features) and channel.bank is not None
    return [channel.form.scale, list(channel.form.variables or ()), has_bank]


def lineage_of(sources: Sequence[Source], rows: TrainingRows, labels: Labels, described: Source | None) -> Lineage:
    """Where a model comes from. If `described` are features of images, the model can describe new ones."""
    facts = {name: _facts(channel) | rows.layouts.get(name, {}) for name, channel in rows.channels.items()}
    seen = seen_in_training(rows.contents, labels)
    fitted = [source.fitted.items() for source in sources]
    # The model may need only some of the tables, and then gets only those.
    tables = [channel for channel in features_among(rows.channels).values() if channel.columns]
    by_table = [zip(rows.ids, row_hashes(table.values), strict=True) for table in tables]
    seen = replace(seen, pairs=seen.pairs.union(*fitted, *by_table))
    return Lineage(rows.ids, facts, seen, description_in(described.archive if described else None))
