"""Describes images: into a features archive, or in batches for a model that is applied to them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice

import numpy as np

from mklseg.files.archive import Archive, read_archive, write_archive
from mklseg.files.config import config_path
from mklseg.files.describing import (
    FINGERPRINTS,
    Describer,
    for_images,
    new_describer,
    rendering_in_force,
    stored_describer,
)
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.sources import channel_meta
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import Labels
from mklseg.kernels.channels import Features
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.messages import note, progress
from mklseg.support.resources import require

_BATCH = 256  # images whose features are held at a time
_WRITTEN_BYTES = 2**22  # of rows that are gathered for one round of writes

Row = dict[str, np.ndarray]


@dataclass(frozen=True)
class DescribeOptions:
    """The options of `mklseg features` for images. `only`, `fit_on`, `crop` and `reuse` name files."""

    config: str = "default"
    only: str | None = None
    fit_on: str | None = None
    crop: str | None = None
    reuse: str | None = None
    rendering: Rendering = AUTOMATIC
    shard: Shard = WHOLE
    skip_bad: bool = False
    seed: int = 0


@dataclass(frozen=True)
class _Earlier:
    """What can be reused: each row's place by its content hash, and the channels that were made in the same way."""

    places: Mapping[str, int] = field(default_factory=dict)
    channels: Mapping[str, np.ndarray] = field(default_factory=dict)


def _read_earlier(name: str, channels: Mapping[str, Features]) -> _Earlier:
    archive = read_archive(name).require("features")
    members = {facts["signature"]: member for member, facts in archive.meta["channels"].items()}
    kept = {key: archive[members[c.signature]] for key, c in channels.items() if c.signature in members}
    if len(kept) == len(channels) and FINGERPRINTS in archive.arrays:  # else the images are decoded anyway
        kept[FINGERPRINTS] = archive[FINGERPRINTS]
    places = {content: place for place, content in enumerate(archive["hashes"].tolist())}
    return _Earlier(places, kept)


def _rows(describer: Describer, image_set: ImageSet, earlier: _Earlier) -> Iterator[Row]:
    """Each image's vectors, reused where possible. Runs of known and of new images take turns with the threads."""
    everything = [*describer.channels, FINGERPRINTS]
    lacking = [channel for channel in everything if channel not in earlier.channels]
    for is_known, run in groupby(image_set.ids, lambda name: image_set.hashes[name] in earlier.places):
        ids = list(run)
        if not is_known:
            yield from describer.describe(image_set, ids, everything)
            continue
        for name, row in zip(ids, describer.describe(image_set, ids, lacking), strict=True):
            place = earlier.places[image_set.hashes[name]]
            yield row | {channel: values[place] for channel, values in earlier.channels.items()}


def write_features(
    describer: Describer, image_set: ImageSet, output: str, shard: Shard = WHOLE, reuse: str | None = None
) -> None:
    """Describe a checked set into a features archive."""
    describer = for_images(describer, image_set)
    channels = describer.empty_channels()
    earlier = _read_earlier(reuse, channels) if reuse else _Earlier()
    count = len(image_set.ids)
    meta = {"channels": {name: channel_meta(channel) for name, channel in channels.items()}, "numbered": False}
    marks = shard.meta("features", meta, image_set.everyone)

    rows = iter(progress(_rows(describer, image_set, earlier), count, "image"))
    first = next(rows)
    row_bytes = sum(vector.nbytes for vector in first.values())
    require(f"describing {count} images", "use -c fast or --shard", disk=count * row_bytes)
    with write_archive(output, "features", meta | describer.meta() | marks, seekable=True) as writer:
        writer.update({"ids": image_set.ids, "hashes": list(image_set.hashes.values())})
        writer.update(describer.arrays())
        writer.add_mapping("fitted", describer.fitted)
        writer.update({f"mirror/{name}": c.mirror for name, c in channels.items() if c.mirror is not None})
        members = {
            name: writer.reserve(name, (count, len(first[name])), first[name].dtype)
            for name in [*channels, FINGERPRINTS]
        }
        rows = chain([first], rows)
        while batch := list(islice(rows, max(_WRITTEN_BYTES // row_bytes, 1))):
            for name, member in members.items():
                member.write(b"".join(row[name].data for row in batch))
    if reuse:
        kept = len(channels.keys() & earlier.channels.keys())
        known = sum(content in earlier.places for content in image_set.hashes.values())
        note(f"reused {kept} of {len(channels)} channels for {known} of {count} images")


def describe_images(source: str | Sequence[str], output: str, options: DescribeOptions | None = None) -> None:
    """Describe the images in a folder, or several images, into a features archive."""
    options = options or DescribeOptions()
    check_output(output, [config_path(options.config), options.only, options.fit_on, options.crop], binary=True)
    rendering = rendering_in_force(options.config, options.rendering)
    image_set = open_images(source, options.only, options.crop, options.shard, options.skip_bad, rendering, True)
    check_output(output, image_set.paths.values())
    fit_on = None
    if options.fit_on:
        fit_on = open_images(source, options.fit_on, options.crop, WHOLE, options.skip_bad, image_set.rendering)
    describer = new_describer(options.config, fit_on, options.seed)
    write_features(describer, image_set, output, options.shard, options.reuse)


def _boxes_option(image_set: ImageSet) -> str:
    return "`boxes`" if image_set.in_memory else "--crop"


class NewImages:
    """Images for a model that needs `channels` of them."""

    def __init__(self, describer: Describer, image_set: ImageSet, channels: Sequence[str]) -> None:
        absent = {describer.channels[name].subject.part for name in channels} - set(image_set.parts)
        if describer.parts and not image_set.crops:
            raise OptionError(f"{describer.config.name}: was trained on boxes; give {_boxes_option(image_set)}")
        if absent:
            needed = "no boxes, or one an image" if absent == {""} else f"boxes for the parts {some(sorted(absent))}"
            raise OptionError(f"{describer.config.name}: needs {needed}; see {_boxes_option(image_set)}")
        self._describer = describer
        self._image_set = image_set
        self._channels = channels
        self._fingerprints: list[np.ndarray] = []

    @property
    def ids(self) -> list[str]:
        """The images' ids, in order."""
        return self._image_set.ids

    @property
    def hashes(self) -> list[str]:
        """The images' content hashes, in order."""
        return list(self._image_set.hashes.values())

    @property
    def fingerprints(self) -> np.ndarray:
        """The fingerprints of the images that `batches` has given: (images, FINGERPRINT_BYTES)."""
        return np.array(self._fingerprints)

    def batches(self) -> Iterator[dict[str, Features]]:
        """The channels of a few hundred images at a time, in order."""
        empty = self._describer.empty_channels()
        described = self._describer.describe(self._image_set, self.ids, [*self._channels, FINGERPRINTS])
        rows = iter(progress(described, len(self.ids), "image"))
        self._fingerprints = []
        while batch := list(islice(rows, max(_BATCH // len(self._describer.rendering.views), 1))):
            self._fingerprints += [row[FINGERPRINTS] for row in batch]
            yield {name: replace(empty[name], values=np.array([row[name] for row in batch])) for name in self._channels}


def describer_in(model: Archive) -> Describer:
    """The describer of a self-contained model."""
    if "config" not in model.meta:
        raise DataError(f"{model.name}: cannot describe images; train it with --features, from features of images")
    return stored_describer(model)


def describe_for_model(
    inputs: Sequence[str],
    archive: Archive,
    channels: Sequence[str],
    only: str | Labels | None = None,
    crop: str | None = None,
    skip_bad: bool = False,
    output: str = "-",
) -> NewImages:
    """Check a folder or several images for the model in `archive`. `output` must not be one of them."""
    describer = describer_in(archive)
    image_set = open_images(inputs, only, crop, WHOLE, skip_bad, describer.rendering)
    check_output(output, image_set.paths.values())
    return NewImages(describer, image_set, channels)
