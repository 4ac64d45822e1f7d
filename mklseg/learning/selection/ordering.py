"""An order of the training rows that does not depend on how they were listed, so that folds do not either."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mklseg.kernels.channels import Channel, Pairwise
from mklseg.learning.selection.splits import merge_groups
from mklseg.learning.targets import Target
from mklseg.support.resources import bands


def _content_key(channel: Channel) -> np.ndarray:
    """A number for each row that tells it from nearly all others."""
    if isinstance(channel, Pairwise):  # its columns are listed as its rows are
        return channel.values.sum(1, dtype=float)
    mix = np.sin(np.arange(1, channel.values.shape[1] + 1))
    return np.concatenate([(np.nan_to_num(channel.values[band]) * mix).sum(1) for band in bands(channel.values)])


def canonical_order(channels: Mapping[str, Channel], target: Target) -> np.ndarray:
    """The rows by name or, where they have none, by target and content."""
    if target.names is not None:
        return np.argsort(target.names, kind="stable")
    keys = [_content_key(channel) for channel in channels.values()]
    return np.lexsort([*keys[::-1], *target.values.reshape(len(target), -1).T])


def reordered(target: Target, order: np.ndarray) -> Target:
    """The target in this order, with its groups and pairs listed accordingly."""
    target = target.take(order)
    if target.groups is not None:
        target = replace(target, groups=merge_groups(target.groups.tolist()))
    if target.pairs is not None:
        target = replace(target, pairs=target.pairs[np.lexsort(target.pairs.T)])
    return target
