"""Matches the channels of new rows with those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.files.models import Lineage
from mklseg.files.sources import Source
from mklseg.files.tables.labels import FROM_ZERO, Labels
from mklseg.files.training_rows import check_finite
from mklseg.kernels.channels import Channel, block
from mklseg.learning.model import Model
from mklseg.support.errors import DataError, some
from mklseg.support.hashes import row_hashes

_MISMATCH = "use the kernels or features that it was trained on, or ones made in the same way"


@dataclass(frozen=True)
class NewRows:
    """`model` can work from `channels`. `hashes` has a list for each source."""

    ids: list[str]
    channels: dict[str, Channel]
    hashes: list[list[str]]
    model: Model


def seen_column(ids: Sequence[str], hashes: Sequence[Sequence[str]], lineage: Lineage) -> list[str]:
    """Whether training saw each row: yes under this id, a copy under another, or no."""
    pairs, contents = set(lineage.seen), {content for _, content in lineage.seen}
    return [
        "yes" if all((name, h) in pairs for h in found) else "copy" if contents.issuperset(found) else "no"
        for name, *found in zip(ids, *hashes, strict=True)
    ]


def _renamed(sources: Sequence[Source], lineage: Lineage) -> Sequence[Source]:
    """Tables and single arrays take their names from their files, so new files match the old ones in order."""
    names = [name for source in sources for name in source.channels]
    loose = all(
        c.columns or len(s.channels) == 1 or name[-1].isdigit() for s in sources for name, c in s.channels.items()
    )
    unknown, absent = [n for n in names if n not in lineage.channels], [n for n in lineage.channels if n not in names]
    if not loose or len(unknown) != len(absent):
        return sources
    new = dict(zip(unknown, absent, strict=True))
    return [
        replace(source, channels={new.get(name, name): c for name, c in source.channels.items()}) for source in sources
    ]


def _places(wanted: Sequence[str], ids: Sequence[str], hashes: Sequence[str], lineage: Lineage) -> np.ndarray | str:
    """Where the training rows `wanted` are, or the first one that is missing or has changed."""
    places, seen = {name: place for place, name in enumerate(ids)}, set(lineage.seen)
    for name in wanted:
        if name not in places or (hashes and (name, hashes[places[name]]) not in seen):
            return name
    return np.array([places[name] for name in wanted])


def _foreign_columns(source: Source, lineage: Lineage) -> tuple[np.ndarray, bool]:
    """The training rows' columns in someone else's matrix, and whether its columns are its own rows."""
    values = next(iter(source.channels.values())).values
    corner = values[:300, :300]
    whole = values.shape[0] == values.shape[1] and np.abs(corner - corner.T).max() <= 0.01 * np.abs(corner).max()
    if source.columns is None and not whole and values.shape[1] == len(lineage.ids):
        numbers = sorted(lineage.ids) == sorted(map(str, range(len(lineage.ids))))
        return np.array(lineage.ids, int) if numbers else np.arange(len(lineage.ids)), False
    found = _places(lineage.ids, source.columns or (source.ids if whole else []), [], lineage)
    if isinstance(found, str):
        raise DataError(
            f"{source.name}: is {values.shape[0]}×{values.shape[1]} and has no column for training row {found!r}; "
            f"give the square matrix of all rows, or one with a column for each of the {len(lineage.ids)} training rows"
        )
    return found, whole and source.columns is None


def _check_kind(source: Source, name: str, channel: Channel, lineage: Lineage) -> None:
    facts = lineage.channels[name]
    same_measure = channel.form.kernel == facts["kernel"] or (
        channel.form.kind.measure
        and channel.form.kind.measure == replace(channel.form, kernel=facts["kernel"]).kind.measure
    )
    if channel.signature != facts["signature"] or (channel.paired and not same_measure):
        raise DataError(
            f"{source.name}: channel {name!r} does not match the model: it was made with other settings or "
            f"columns; {_MISMATCH}"
        )


def new_rows(sources: Sequence[Source], only: Labels | None, model: Model, lineage: Lineage) -> NewRows:
    sources = _renamed(sources, lineage)
    offered = {name for source in sources for name in source.channels}
    if absent := [name for name in model.inputs.channels if name not in offered]:
        raise DataError(f"{sources[0].name}: does not match the model: it has no channel {some(absent)}; {_MISMATCH}")
    first = sources[0]
    ids = [first.ids[row] for row in first.rows(only)] if only else first.ids
    wanted = Labels(only.name if only else first.name, {"id": ids}, list(range(len(ids))), (FROM_ZERO,))
    support, channels, hashes = [lineage.ids[row] for row in model.support], {}, []
    for source in sources:
        rows, columns = source.rows(wanted), None
        names = [name for name in source.channels if name in lineage.channels]
        if source.hashes:
            hashes += [[source.hashes[row] for row in rows]] * bool(names)
        elif names:
            trained, whole = _foreign_columns(source, lineage)
            columns, values = (
                trained[model.support],
                source.channels[min(names, key=list(lineage.channels).index)].values,
            )
            hashes.append(row_hashes(block(values, rows, trained)))
            if (
                whole
                and (probe := (lineage.ids[0], row_hashes(block(values, trained[:1], trained))[0])) not in lineage.seen
            ):
                raise DataError(
                    f"{source.name}: does not match the model: training row {probe[0]!r} has other values; {_MISMATCH}"
                )
            if whole:
                source = replace(
                    source, channels={n: replace(c, own=c.values.diagonal()) for n, c in source.channels.items()}
                )
        for name in set(names) & set(model.inputs.channels):
            channel = source.channels[name]
            _check_kind(source, name, channel, lineage)
            if source.hashes and (channel.paired or name not in model.vectors | model.planes):
                side = (source.columns or [], source.column_hashes) if channel.paired else (source.ids, source.hashes)
                if isinstance(found := _places(support, *side, lineage), str):
                    remedy = (
                        "make the kernels --against the training features"
                        if channel.paired
                        else "train with --features"
                    )
                    raise DataError(
                        f"{source.name}: does not match the model: training row {found!r} is missing or "
                        f"has changed; {remedy}"
                    )
                if channel.paired:
                    columns = found
                else:
                    model = model.with_features(name, channel.take(found))
            channels[name] = channel.take(rows, columns)
            check_finite(source, name, channels[name], ids)
    return NewRows(ids, channels, hashes, model)
