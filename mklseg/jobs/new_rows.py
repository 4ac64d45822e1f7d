"""Takes new rows out of files of features or kernels, once it is sure that these suit a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.files.arrays import is_symmetric
from mklseg.files.models import Lineage
from mklseg.files.sources import Source, check_same_count
from mklseg.files.tables.labels import Labels
from mklseg.jobs.matching import Earlier, matched
from mklseg.jobs.training_rows import check_finite, preparation
from mklseg.kernels.channels import Channel, Features, Pairwise, block
from mklseg.kernels.forms import KINDS
from mklseg.learning.model import Model
from mklseg.rows.ids import row_numbers
from mklseg.rows.join import find
from mklseg.rows.seen import Contents
from mklseg.support.errors import DataError, some
from mklseg.support.hashes import row_hashes

FINISHED = "/"  # in the signature of a finished kernel, what follows it tells the form and the rows that fitted it
_REMEDY = "use the kernels or features that it was trained on, or ones made in the same way"
_TRANSPOSE = "transpose it, so that the new rows are its rows"


@dataclass(frozen=True)
class NewRows:
    """New rows' `channels`, and a `model` that can work from them."""

    contents: Contents
    channels: dict[str, Channel]
    model: Model


def _mismatch(source: Source, cause: str, remedy: str = _REMEDY) -> DataError:
    return DataError(f"{source.name}: does not match the model: {cause}; {remedy}")


def _same_signature(offered: str, trained: str) -> bool:
    """Release 0.1.0 did not record how it finished kernels."""
    if FINISHED in offered and FINISHED in trained:
        return offered == trained
    return offered.partition(FINISHED)[0] == trained.partition(FINISHED)[0]


def _check_channel(source: Source, name: str, lineage: Lineage) -> None:
    channel = source.channels[name]
    facts = lineage.channels[name]
    if not _same_signature(channel.signature, facts["signature"]):
        if channel.form.kernel == "gram" and channel.signature:
            raise _mismatch(source, f"the kernel {name!r} has another form, or was fitted on other rows")
        cause = f"channel {name!r} was made with other settings or columns"
        if channel.signature and not channel.columns:
            raise _mismatch(source, cause, "describe new images with `mklseg features -c TRAINING-FEATURES.npz`")
        raise _mismatch(source, cause)
    trained = KINDS[facts["kernel"]].measure
    same_measure = channel.form.kernel == facts["kernel"] or (trained and trained == channel.form.kind.measure)
    if isinstance(channel, Features):
        if facts["kernel"] == "gram":
            raise _mismatch(source, f"it was trained on the finished kernel {name!r}, not on features")
    elif not same_measure or preparation(channel) != facts.get("preparation", preparation(channel)):
        raise _mismatch(source, f"the kernel {name!r} has another form")


def _support_places(source: Source, channel: Channel, model: Model, lineage: Lineage) -> np.ndarray:
    """Where the model's support vectors are in our own archive: among its columns, or else among its rows."""
    is_pairwise = isinstance(channel, Pairwise)
    ids, hashes = (source.columns or [], source.column_hashes) if is_pairwise else (source.ids, source.hashes)
    support = [lineage.ids[row] for row in model.support]
    places = find(support, ids)
    for name, place in zip(support, places.tolist(), strict=True):
        if place < 0 or (name, hashes[place]) not in lineage.seen.pairs:
            remedy = "make the kernels --against the training features" if is_pairwise else "train with --features"
            raise _mismatch(source, f"training row {name!r} is missing or has changed", remedy)
    return places


def _training_layout(name: str, lineage: Lineage) -> tuple[int, np.ndarray]:
    """The width of the matrix that trained this channel, and the training rows' columns in it."""
    names = list(lineage.channels)
    for earlier in names[names.index(name) :: -1]:
        facts = lineage.channels[earlier]
        if "positions" in facts:
            return facts["width"], np.array(facts["positions"])
    # Release 0.1.0 did not record it, but row numbers tell it.
    count = len(lineage.ids)
    are_numbers = set(lineage.ids) == set(row_numbers(count))
    return count, np.array(lineage.ids, int) if are_numbers else np.arange(count)


def _unnamed_columns(values: np.ndarray, name: str, lineage: Lineage) -> np.ndarray | None:
    """Columns without ids follow the training matrix: all its columns, or only those of the labelled rows."""
    width, positions = _training_layout(name, lineage)
    layouts = {len(positions): positions.argsort().argsort(), width: positions}
    if values.shape[1] in layouts:
        return layouts[values.shape[1]]
    has_serials = not (values[:, 0] % 1).any()
    if has_serials and values.shape[1] - 1 in layouts:
        return layouts[values.shape[1] - 1] + 1
    return None


def _is_transposed(source: Source, lineage: Lineage) -> bool:
    """Whether the ids of its rows are the training rows', and do not merely count from 0 or 1."""
    counts = row_numbers(len(source.ids) + 1)
    return source.ids not in (counts[:-1], counts[1:]) and bool((find(lineage.ids, source.ids) >= 0).all())


def _foreign_columns(source: Source, name: str, lineage: Lineage, is_whole: bool) -> np.ndarray:
    """The training rows' columns in someone else's matrix, whose columns are its own rows if it `is_whole`."""
    values = source.channels[name].values
    are_named = is_whole or source.columns is not None
    columns = find(lineage.ids, source.columns or source.ids) if are_named else _unnamed_columns(values, name, lineage)
    are_found = columns is not None and bool((columns >= 0).all())
    # Unnamed columns may be those of the training rows alone, beside a row for every row.
    could_be_right = are_found and (are_named or len(values) > values.shape[1])
    if not could_be_right and _is_transposed(source, lineage):
        raise DataError(f"{source.name}: its rows have the ids of the training rows; {_TRANSPOSE}")
    if columns is not None and are_found:
        return columns
    absent = lineage.ids[0 if columns is None else int(columns.argmin())]
    count = len(lineage.ids)
    remedy = f"give the square matrix of all rows, or one with a column for each of the {count} training rows"
    if len(values) == count != values.shape[1]:
        remedy = _TRANSPOSE
    height, width = values.shape
    raise DataError(f"{source.name}: is {height}×{width} and has no column for training row {absent!r}; {remedy}")


def _from_foreign(source: Source, rows: np.ndarray, names: list[str], model: Model, lineage: Lineage) -> NewRows:
    first = names[0]
    values = source.channels[first].values
    is_whole = source.columns is None and is_symmetric(values)
    trained = _foreign_columns(source, first, lineage, is_whole)
    if is_whole:
        probe = (lineage.ids[0], row_hashes(block(values, trained[:1], trained))[0])
        if probe not in lineage.seen.pairs:
            remedy = "give the matrix that it was trained on, or one of new rows against the training rows"
            raise _mismatch(source, f"it is symmetric, but training row {probe[0]!r} has other values", remedy)
    channels: dict[str, Channel] = {}
    for name in set(names).intersection(model.inputs.channels):
        channel = source.channels[name]
        if is_whole and isinstance(channel, Pairwise):
            channel = replace(channel, own=channel.values.diagonal())
        channels[name] = channel.take(rows, trained[model.support])
    contents = Contents([source.ids[row] for row in rows], [row_hashes(block(values, rows, trained))])
    return NewRows(contents, channels, model)


def _from_ours(source: Source, rows: np.ndarray, names: list[str], model: Model, lineage: Lineage) -> NewRows:
    channels: dict[str, Channel] = {}
    for name in set(names).intersection(model.inputs.channels):
        channel = source.channels[name]
        if isinstance(channel, Pairwise):
            channels[name] = channel.take(rows, _support_places(source, channel, model, lineage))
            continue
        if name not in model.vectors | model.planes:
            model = model.with_features(name, channel.take(_support_places(source, channel, model, lineage)))
        channels[name] = channel.take(rows)
    fingerprints = None if source.fingerprints is None else source.fingerprints[rows]
    contents = Contents([source.ids[row] for row in rows], [[source.hashes[row] for row in rows]], fingerprints)
    return NewRows(contents, channels, model)


def new_rows(sources: Sequence[Source], only: Labels | None, model: Model, lineage: Lineage) -> NewRows:
    """The rows that `only` lists, or all those of the first source, with the channels that the model uses."""
    check_same_count(sources)
    earlier = {name: Earlier(facts["signature"], facts.get("columns", ())) for name, facts in lineage.channels.items()}
    sources = matched(sources, earlier)
    first = sources[0]
    offered = {name for source in sources for name in source.channels}
    if absent := [name for name in model.inputs.channels if name not in offered]:
        raise _mismatch(first, f"it has no channel {some(absent)}")
    ids = [first.ids[row] for row in first.rows(only)] if only else first.ids
    wanted = Labels.of(only.name if only else first.name, ids)

    channels: dict[str, Channel] = {}
    hashes = []
    fingerprints = None
    for source in sources:
        names = [name for name in lineage.channels if name in source.channels]
        if not names:
            continue
        for name in set(names).intersection(model.inputs.channels):
            _check_channel(source, name, lineage)
        take = _from_ours if source.hashes else _from_foreign
        part = take(source, source.rows(wanted), names, model, lineage)
        for name, channel in part.channels.items():
            check_finite(source, name, channel, ids)
        model = part.model
        channels |= part.channels
        hashes += part.contents.hashes
        if fingerprints is None:
            fingerprints = part.contents.fingerprints
    return NewRows(Contents(ids, hashes, fingerprints), channels, model)
