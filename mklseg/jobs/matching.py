"""Matches the channels of new files with earlier ones: by name or by headings, and never by position."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.files.sources import Source, table_channel
from mklseg.files.tables.libsvm import are_indices
from mklseg.kernels.channels import Channel, Features
from mklseg.rows.seen import joint_hashes
from mklseg.support.errors import DataError, some
from mklseg.support.hashes import row_hashes


@dataclass(frozen=True)
class Earlier:
    """What is known of an earlier channel: its signature and, if it was a table, its headings."""

    signature: str
    columns: Sequence[str] = ()


def _distinguishing_parts(names: Sequence[str]) -> dict[str, str]:
    """Each name by what sets it apart from the others: `hog_test` and `sift_test` by `hog` and `sift`."""
    start = len(os.path.commonprefix(names))  # noqa: RUF071 (these are no paths)
    rests = [name[start:] for name in names]
    end = len(os.path.commonprefix([rest[::-1] for rest in rests]))  # noqa: RUF071
    return {rest[: len(rest) - end].strip("_-. "): name for rest, name in zip(rests, names, strict=True)}


def _by_unique_signature(signatures: Mapping[str, str]) -> dict[str, str]:
    counts = Counter(signatures.values())
    return {signature: name for name, signature in signatures.items() if signature and counts[signature] == 1}


def _earlier_names(new: Mapping[str, str], absent: Mapping[str, str]) -> dict[str, str]:
    """The earlier name for each new one. Both map names to signatures."""
    ours = _by_unique_signature(new)
    theirs = _by_unique_signature(absent)
    names = {ours[signature]: theirs[signature] for signature in ours.keys() & theirs.keys()}
    left = [name for name in new if name not in names]
    free = [name for name in absent if name not in names.values()]
    if not left or not free:
        return names
    ours = _distinguishing_parts(left)
    theirs = _distinguishing_parts(free)
    if ours.keys() != theirs.keys() or len(ours) < max(len(left), len(free)):
        raise DataError(
            f"{some(left)} does not match {some(free)}: neither names nor headings tell which is which; "
            "name each new file, or matrix, as the one that it stands for"
        )
    return names | {ours[part]: theirs[part] for part in ours}


def _aligned(channel: Channel, earlier: Earlier) -> Channel:
    """A table with the earlier one's columns in another order, or a sparse one of another width, laid out alike."""
    if not (isinstance(channel, Features) and channel.columns and earlier.columns):
        return channel
    places = {heading.casefold(): place for place, heading in enumerate(channel.columns)}
    wanted = [heading.casefold() for heading in earlier.columns]
    is_reordered = len(places) == len(channel.columns) == len(wanted) and places.keys() == set(wanted)
    is_sparse = are_indices(channel.columns) and are_indices(wanted)
    if channel.signature == earlier.signature or not (is_reordered or is_sparse):
        return channel
    values = np.zeros((len(channel.values), len(wanted)), channel.values.dtype)
    for column, heading in enumerate(wanted):
        if heading in places:
            values[:, column] = channel.values[:, places[heading]]
    return replace(table_channel(values, earlier.columns), form=channel.form, bank=channel.bank)


def _matched(source: Source, names: Mapping[str, str], earlier: Mapping[str, Earlier]) -> Source:
    renamed = {names.get(name, name): channel for name, channel in source.channels.items()}
    channels = {name: _aligned(each, earlier[name]) if name in earlier else each for name, each in renamed.items()}
    source = replace(source, channels=channels)
    is_changed = any(channels[name] is not renamed[name] for name in channels)
    if is_changed and all(isinstance(channel, Features) and channel.columns for channel in channels.values()):
        return replace(source, hashes=joint_hashes([row_hashes(channel.values) for channel in channels.values()]))
    return source


def matched(sources: Sequence[Source], earlier: Mapping[str, Earlier]) -> list[Source]:
    """The sources, with their channels named and their columns laid out as the `earlier` ones.

    Tables and other people's matrices take their names from their files, so a new file may bear another.
    """
    offered = {name: channel for source in sources for name, channel in source.channels.items()}
    new = {
        name: channel.signature
        for name, channel in offered.items()
        if name not in earlier and (channel.columns or not channel.signature)
    }
    absent = {name: channel.signature for name, channel in earlier.items() if name not in offered}
    names = _earlier_names(new, absent)
    return [_matched(source, names, earlier) for source in sources]
