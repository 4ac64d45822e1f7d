"""Segmentation and pixel labellers for images in memory. Their files are those of `segment train` and `segment run`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from mklseg.files.archive import read_archive
from mklseg.files.edge_maps import read_numbers
from mklseg.files.images.decoding import ImageLike
from mklseg.files.images.loading import as_image, image_list
from mklseg.files.images.rendering import Rendering
from mklseg.files.images.sets import images_in_memory
from mklseg.files.masks.classes import Classes, Entry
from mklseg.files.records import write_record
from mklseg.files.segmentations import contour_weights
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import Labels
from mklseg.grouping import methods
from mklseg.grouping.enlarging import enlarged_regions
from mklseg.grouping.scene import SIZE, Scene
from mklseg.jobs.segment.label import read_labeller
from mklseg.jobs.segment.measure import object_classes
from mklseg.recognition.pixels.labeller import Labeller
from mklseg.rows.seen import Seen
from mklseg.support.compatibility import as_parameters
from mklseg.support.errors import DataError, OptionError, unknown
from mklseg.support.threads import each

T = TypeVar("T")


def segment(image: ImageLike, regions: int | None = None, *, size: int = SIZE, **options: Any) -> np.ndarray:
    """Divide a Pillow image, an array or a path into regions: their numbers from 0, (height, width).

    Without `regions`, the hierarchy is cut at its usual height. `options` are those of `segment run`, such as `method`
    and `threshold`. The regions are found at no more than `size`² pixels, and enlarged along the image's edges.
    """
    known = [field.name for field in fields(methods.Choices)]
    for name in sorted(options.keys() - known):
        raise OptionError(unknown("parameter", name, known))
    if regions is not None and (int(regions) != regions or regions < 1):
        raise OptionError(f"`regions` must be a whole number of at least 1, not {regions!r}")
    with as_parameters():
        picture = as_image(image)
        choices = methods.Choices(regions=regions and int(regions), **options)
        grouping = methods.segment(Scene(picture, contour_weights(), size), choices)
    return enlarged_regions(grouping.labels, picture)


@dataclass(frozen=True)
class ImageObjects:
    """`instances`, (height, width), numbers objects from 1. `rows` has each one's label and measures, in that order."""

    instances: np.ndarray
    rows: list[dict[str, Any]]


class PixelLabeller:
    """Labels the pixels of Pillow images, arrays or paths. `facts` has what `mklseg inspect` shows."""

    def __init__(self, labeller: Labeller, seen: Seen, rendering: Rendering, facts: Mapping[str, Any]) -> None:
        self._labeller = labeller
        self._classes = Classes.from_json(labeller.classes)
        self._seen = seen
        self._rendering = rendering
        self.facts = facts

    @property
    def classes(self) -> list[str]:
        """The classes' names, in the order of `predict_proba`."""
        return list(self._classes.names)

    @property
    def numbers(self) -> np.ndarray:
        """Each class's number in `predict`: the one that it had in the masks, or else its place in `classes`."""
        numbers = [entry.number for entry in self._classes.counted]
        return np.arange(len(numbers)) if None in numbers else np.array(numbers)

    def _each(self, work: Callable[[Image.Image], T], images: Iterable[ImageLike]) -> list[T]:
        items = image_list(images)
        if not items:
            return []
        with as_parameters():
            image_set = images_in_memory(items, self._rendering)
        return each(lambda name: work(image_set.image(name)), image_set.ids)

    def predict(self, images: Iterable[ImageLike]) -> list[np.ndarray]:
        """Each image's class map, (height, width), which holds the classes' `numbers`."""
        numbers = self.numbers.astype(np.min_scalar_type(self.numbers.max()))
        return self._each(lambda image: numbers[self._labeller.label(image).labels], images)

    def predict_proba(self, images: Iterable[ImageLike]) -> list[np.ndarray]:
        """Each image's probabilities, (height, width, classes)."""
        return self._each(self._labeller.probabilities, images)

    def objects(self, images: Iterable[ImageLike], split: bool = True) -> list[ImageObjects]:
        """Each image's objects of all classes but the background. Unless `split`, touching ones stay one."""

        def measure(image: Image.Image) -> ImageObjects:
            found = self._labeller.objects(self._labeller.label(image), object_classes(self._classes), split)
            pairs = zip(found.classes, found.measures().values(), strict=True)
            return ImageObjects(found.numbers, [{"label": self.classes[label], **row} for label, row in pairs])

        return self._each(measure, images)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, for `mklseg.load` and `mklseg segment run`."""
        name = os.fspath(path)
        check_output(name, binary=True)
        write_record(name, "parser", self._labeller, self._seen, self.facts, self._rendering)


def load(name: str) -> PixelLabeller:
    """The labeller in a file of `segment train`."""
    record = read_labeller(name)
    return PixelLabeller(record.value, record.seen, record.rendering, read_archive(name).meta["facts"])


def _array(mask: Any) -> np.ndarray:
    return read_numbers(Path(mask)) if isinstance(mask, str | os.PathLike) else np.asarray(mask)


def _numbered_masks(masks: Sequence[np.ndarray], unlabelled: int | None) -> tuple[list[np.ndarray], Classes]:
    """Masks whose values are places among their classes, with −1 for unlabelled."""
    for place, mask in enumerate(masks):
        if mask.ndim != 2 or (mask != np.rint(mask)).any():
            raise DataError(f"mask {place} must hold whole numbers, (height, width); its shape is {mask.shape}")
    values = np.unique(np.concatenate([np.unique(mask) for mask in masks])).astype(int)
    values = values[(values >= 0) & (values != unlabelled)]
    if len(values) > 254:
        raise DataError(f"the masks hold {len(values)} classes, and the limit is 254; are they `instances`?")
    places = [np.where(np.isin(mask, values), np.searchsorted(values, mask), -1).astype(np.int16) for mask in masks]
    return places, Classes(tuple(Entry.numbered(value) for value in values.tolist()))


def train_labeller(
    images: Iterable[ImageLike],
    masks: Iterable[Any],
    *,
    unlabelled: int | None = None,
    instances: Iterable[Any] | None = None,
    config: str = "parse",
    method: str = "pixels",
    groups: Iterable[Any] | None = None,
    seed: int = 0,
    bands: Sequence[int] | None = None,
    page: int | None = None,
) -> PixelLabeller:
    """Learn from images, each with a mask of class numbers, (height, width). Both are Pillow images, arrays or paths.

    Negative numbers and `unlabelled` mark pixels of no known class, so scribbles take `unlabelled=0`. `instances`
    number each image's objects from 1. `config="pretrained"` adds a network. Images with the same entry in `groups`
    are held out together.
    """
    from mklseg.jobs.segment.train import Readers, fit, training_set

    items = image_list(images)
    if not items:
        raise DataError("there are no images to train on")
    given = {"masks": [_array(mask) for mask in masks]}
    if instances is not None:
        given["instances"] = [_array(numbers).astype(np.int32) for numbers in instances]
    names = [""] * len(items) if groups is None else [str(group) for group in groups]
    lengths = {name: len(arrays) for name, arrays in given.items()} | {"groups": len(names)}
    for name, length in lengths.items():
        if length != len(items):
            raise DataError(f"there are {len(items)} images but {length} `{name}`; give an entry for each image")
    with as_parameters():
        image_set = images_in_memory(items, Rendering(None if bands is None else tuple(map(int, bands)), page))
        places, classes = _numbered_masks(given["masks"], unlabelled)
        for name, arrays in given.items():
            for place, (array, size) in enumerate(zip(arrays, image_set.sizes.values(), strict=True)):
                if array.shape != size[::-1]:
                    raise DataError(f"`{name}` has the shape {array.shape} for image {place}, which is {size[::-1]}")
        readers = Readers(
            "`masks`",
            {name: places[int(name)].view for name in image_set.ids},
            {str(place): numbers.view for place, numbers in enumerate(given.get("instances", ()))},
        )
        data = training_set(image_set, readers, classes, Labels.of("`groups`", image_set.ids, group=names))
        training = fit(data, config, seed, method)
    return PixelLabeller(training.labeller, data.seen, data.rendering, training.facts())
