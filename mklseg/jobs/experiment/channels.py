"""The parts that describe images and compare them, once for all methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from mklseg.files.describing import Describer, new_describer
from mklseg.files.images.sets import ImageSet
from mklseg.files.shards import Shard
from mklseg.jobs.compare import compare
from mklseg.jobs.describe import write_features
from mklseg.jobs.experiment.workspace import Part, Workspace, key_of
from mklseg.jobs.merge import merge
from mklseg.support.messages import note

_LEAST_PIECE = 64  # images that are described before they are saved, so that a kill loses little
_MOST_PIECES = 10


@dataclass(frozen=True)
class Channels:
    """The parts that make one archive of `features`, and one of their `kernels`."""

    features: Part
    kernels: Part


def subset(image_set: ImageSet, ids: Sequence[str]) -> ImageSet:
    """These images of the set."""
    return replace(
        image_set,
        paths={name: image_set.paths[name] for name in ids},
        hashes={name: image_set.hashes[name] for name in ids},
        sizes={name: image_set.sizes[name] for name in ids},
    )


def _sharded(
    workspace: Workspace, name: str, key: str, count: int, write: Callable[[Shard, str], None], needs: Sequence[Part]
) -> Part:
    """The part for an archive that `write` makes in `count` shards, which are deleted once they are merged."""

    def part(shard: Shard, file: str) -> Part:
        return Part([file], key, lambda staging: write(shard, str(staging / file)), needs)

    if count == 1:
        return part(Shard(), name)
    files = [f"{Path(name).with_suffix('').as_posix()}-{index}-of-{count}.npz" for index in range(1, count + 1)]

    def join(staging: Path) -> None:
        merge([workspace.path(file) for file in files], str(staging / name))

    shards = [part(Shard(index, count), file) for index, file in enumerate(files, 1)]
    return Part([name], key, join, shards, uses_up=files)


def channel_parts(
    workspace: Workspace,
    image_set: ImageSet,
    config: str,
    key: str,
    shards: int = 1,
    fit_on: Sequence[str] = (),
    folder: str = "",
) -> Channels:
    """The parts for `features.npz` and `kernels.npz` in a `folder`. `key` is the config's.

    Vocabularies are learned from the images `fit_on`, if there are any.
    """
    features = Path(folder, "features.npz").as_posix()
    count = len(image_set.ids)
    key = key_of(key, image_set.hashes, image_set.rendering, fit_on)

    @cache
    def describer() -> Describer:
        return new_describer(config, subset(image_set, fit_on) if fit_on else None)

    def describe(shard: Shard, output: str) -> None:
        span = shard.span(count)
        note(f"describing images {span.start + 1} to {span.stop} of {count}")
        earlier = workspace.path(features) if workspace.is_reusable(features) else None
        write_features(describer(), subset(image_set, image_set.ids[span]), output, shard, earlier)

    def measure(inputs: list[str], shard: Shard, output: str) -> None:
        note(f"comparing images{f', part {shard.index} of {shard.count}' if shard.count > 1 else ''}")
        compare(inputs, output, shard=shard)

    shards = min(shards, count)
    pieces = shards if shards > 1 else min(max(count // _LEAST_PIECE, 1), _MOST_PIECES)
    described = _sharded(workspace, features, key, pieces, describe, ())
    kernels = Path(folder, "kernels.npz").as_posix()
    compared = _sharded(workspace, kernels, key, shards, partial(measure, [workspace.path(features)]), [described])
    return Channels(described, compared)
