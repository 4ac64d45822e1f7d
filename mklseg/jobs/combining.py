"""Puts the channels of several files together, and gives each its kernel."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.files.config import Config, plain
from mklseg.files.sources import Source, check_same_count
from mklseg.kernels.channels import Channel, Features
from mklseg.kernels.forms import Form
from mklseg.rows.join import find
from mklseg.rows.seen import joint_hashes
from mklseg.support import settings
from mklseg.support.errors import DataError, OptionError, about, some, unknown


def named_apart(sources: Sequence[Source]) -> list[Source]:
    """Where files use one channel name, put the files' own names in front."""
    counts = Counter(name for source in sources for name in source.channels)
    if max(counts.values()) == 1:
        return list(sources)
    stems = [Path(source.name).stem for source in sources]
    if len(set(stems)) < len(stems):
        raise OptionError(f"{some(source.name for source in sources)} have the same name and channels; rename one")
    renamed = []
    for stem, source in zip(stems, sources, strict=True):
        channels = {f"{stem}.{name}" if counts[name] > 1 else name: each for name, each in source.channels.items()}
        renamed.append(replace(source, channels=channels))
    return renamed


def _in_order_of(first: Source, other: Source) -> Source:
    if first.ids == other.ids:
        return other
    if first.numbered != other.numbered:
        raise DataError(f"only one of {first.name} and {other.name} has ids; give the other its own with --ids")
    with about(first.name):
        places = find(first.ids, other.ids)
    found = set(places.tolist())
    odd = [first.ids[row] for row in np.flatnonzero(places < 0)]
    odd += [name for place, name in enumerate(other.ids) if place not in found]
    if odd:
        raise DataError(
            f"{first.name} has {len(first.ids)} rows and {other.name} has {len(other.ids)}, "
            f"and id {some(sorted(odd))} is in one only; every file must have the same rows"
        )
    return other.take(places)


def joined(sources: Sequence[Source]) -> Source:
    """Files of features as one, in the first one's order. They must have the same ids."""
    if len(sources) == 1:
        return sources[0]
    check_same_count(sources)
    parts = [_in_order_of(sources[0], source) for source in named_apart(sources)]
    return Source(
        " + ".join(part.name for part in parts),
        parts[0].ids,
        {name: channel for part in parts for name, channel in part.channels.items()},
        joint_hashes([part.hashes for part in parts]),
        parts[0].numbered,
        fitted={name: content for part in parts for name, content in part.fitted.items()},
        fingerprints=next((part.fingerprints for part in parts if part.fingerprints is not None), None),
    )


def _configured(name: str, channel: Channel, config: Config, flags: Mapping[str, Any]) -> Channel:
    if not isinstance(channel, Features):
        return channel
    form = settings.build(Form, plain(config.form(name, plain(channel.form))) | dict(flags))
    if form.kind.measure is None and channel.form.kernel != form.kernel:
        raise OptionError(f"the {form.kernel} kernel cannot be computed from channel {name!r}")
    if form.kind.measure and form.kind.measure.histograms:
        form = replace(form, scale="none")
    if config.bank and channel.columns:
        return replace(channel, form=form, bank=config.bank)
    return replace(channel, form=form, bank=None if "kernel" in flags else channel.bank)


def configured(sources: Sequence[Source], config: Config, flags: Mapping[str, Any]) -> list[Source]:
    """Give each channel of features its kernel: the flags override the config, which overrides what was stored."""
    names = [name for source in sources for name in source.channels]
    for name, table in config.channels.items():
        if name not in names and "descriptor" not in table:
            raise OptionError(f"{config.name}: {unknown('channel', name, names)}")
    updated = []
    for source in sources:
        channels = {name: _configured(name, channel, config, flags) for name, channel in source.channels.items()}
        updated.append(replace(source, channels=channels))
    return updated
