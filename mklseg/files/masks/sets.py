"""The masks of some images, from files or from outlines, read as classes, as objects or as instances."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from mklseg.files.annotations.matching import Images
from mklseg.files.annotations.outlines import outlined_scan, outlines_of
from mklseg.files.annotations.shapes import Size
from mklseg.files.masks.class_lists import read_classes
from mklseg.files.masks.classes import BLACK_AND_WHITE, Classes
from mklseg.files.masks.colours import colour_name
from mklseg.files.masks.decoding import read_mask
from mklseg.files.masks.finding import MASK_SUFFIXES, find_companion, label_map, mask_folder
from mklseg.files.masks.instances import may_number_objects, object_numbers, object_pixels, show_single_pieces
from mklseg.files.masks.mask import Kind, Legend, Mask, Value
from mklseg.files.masks.meaning import NO_CLASS, Meanings, Survey, as_objects, classes_listed, classes_shown, meanings
from mklseg.rows.ids import without_extension
from mklseg.support.errors import DataError, about, some
from mklseg.support.lazy import cached_property
from mklseg.support.messages import note
from mklseg.support.threads import each

_MOST_STRAYS = 512  # of a noisy mask's values that are kept, which is more than any class list explains
_SAMPLED = 8  # masks whose pieces are counted, to tell objects from classes


class Source(Protocol):
    """Where one image's mask comes from. `path` is its file, for messages too."""

    @property
    def path(self) -> Path: ...

    def legend(self) -> Legend:
        """The mask's values."""

    def mask(self, size: Size | None) -> Mask:
        """The mask. Outlines are drawn at this width and height, or else at their own."""


@dataclass(frozen=True)
class _Raster:
    """A mask's file."""

    path: Path

    def legend(self) -> Legend:
        legend = self.mask(None).legend
        return replace(legend, values=legend.values[:_MOST_STRAYS]) if legend.noisy else legend

    def mask(self, size: Size | None) -> Mask:
        return read_mask(self.path)


def _described(value: Value, kind: Kind) -> tuple[str, str]:
    """What sort of value it is, and the value in words."""
    if value.name:
        return "label", value.name
    if kind is Kind.GREY or value.colour is None:
        return "value", str(value.number)
    return "colour", colour_name(value.colour)


@dataclass(frozen=True)
class MaskSet:
    """Masks by their images' ids. `size` is everywhere an image's width and height, which its mask must have."""

    name: str
    sources: Mapping[str, Source]
    known_instances: bool = False  # the user says that each value is one object
    class_file: str | None = None  # the list that came with the masks

    @classmethod
    def of_files(cls, name: str, paths: Mapping[str, Path]) -> "MaskSet":
        """The masks in these files, by id. `name` stands for them all in messages."""
        return cls(name, {image: _Raster(path) for image, path in paths.items()})

    def __contains__(self, image: str) -> bool:
        return image in self.sources

    @property
    def ids(self) -> list[str]:
        """The images that have a mask."""
        return list(self.sources)

    @property
    def paths(self) -> list[Path]:
        """The files behind the masks, which no output may replace."""
        return list(dict.fromkeys(source.path for source in self.sources.values()))

    @property
    def tells_objects_apart(self) -> bool:
        """Whether `instances` knows more than which pixels are connected."""
        return Kind.NAMED in self._survey.values or self.numbers_objects

    @cached_property
    def _survey(self) -> Survey:
        return Survey(each(lambda source: source.legend(), self.sources.values()))

    @cached_property
    def _white_is_void(self) -> bool:
        return self._survey.white_is_void and not self.numbers_objects

    @cached_property
    def numbers_objects(self) -> bool:
        """Whether these are instance masks, in which each object has a value of its own."""
        if self.known_instances:
            return True
        legends = self._survey.legends
        if not legends or not may_number_objects(legends):
            return False
        sources = list(self.sources.values())
        fullest = np.argsort([-len(legend.values) for legend in legends], kind="stable")[:_SAMPLED]
        return show_single_pieces(sources[place].mask(None) for place in fullest)

    def _mask(self, image: str, size: Size | None) -> Mask:
        source = self.sources[image]
        mask = source.mask(size)
        if size and mask.size != tuple(size):
            raise DataError(f"{source.path}: is {mask.size[0]}×{mask.size[1]}, but its image is {size[0]}×{size[1]}")
        return mask

    def size(self, image: str) -> Size | None:
        """A mask's own width and height. Outlines have none, as they are drawn at any."""
        return self._sizes[image]

    @cached_property
    def _sizes(self) -> dict[str, Size | None]:
        return {image: legend.size for image, legend in zip(self.sources, self._survey.legends, strict=True)}

    def _voids_white(self, mask: Mask) -> bool:
        return Value.grey(255) in mask.legend.values and not mask.legend.noisy and self._white_is_void

    def objects(self, image: str, size: Size | None = None) -> np.ndarray:
        """Which pixels are neither background nor void: (height, width)."""
        mask = self._mask(image, size)
        return object_pixels(mask, self._voids_white(mask))

    def instances(self, image: str, size: Size | None = None) -> np.ndarray:
        """Objects numbered from 1, and 0 elsewhere: (height, width). In black and white, each piece is an object."""
        mask = self._mask(image, size)
        return object_numbers(mask, self._voids_white(mask), self.tells_objects_apart)

    def _refuse_noise(self, explained: Collection[Value] = ()) -> None:
        for source, legend in zip(self.sources.values(), self._survey.legends, strict=True):
            if legend.noisy and not all(value in explained for value in legend.values):
                raise DataError(
                    f"{source.path}: has stray colours, as JPEG or antialiasing gives; "
                    "save masks as flat PNG, and resize them by nearest neighbour"
                )

    def classes(self, class_file: str | None = None, scribbles: bool = False) -> Classes:
        """The classes in the list, or else those that the masks show.

        In `scribbles`, 0 and black are unlabelled, unless every mask marks that by a void of its own.
        """
        scribbles = scribbles and not self._survey.has_void_everywhere
        class_file = class_file or self.class_file
        if class_file:
            return classes_listed(self._survey, read_classes(class_file), scribbles)
        self._refuse_noise()
        if not scribbles and self.numbers_objects:
            note(f"{self.name}: each value is one object, so the classes are background and object; or give --classes")
            return BLACK_AND_WHITE
        with about(self.name):
            return classes_shown(self._survey, scribbles)

    def _meanings(self, classes: Classes, predicted: bool) -> Meanings:
        found = meanings(self._survey, classes, predicted)
        if not self._survey.foreground <= found.keys() and self.numbers_objects:
            found |= as_objects(self._survey, classes)
        self._refuse_noise(found)
        return found

    def _refuse_unknown(self, known: Meanings) -> None:
        for source, legend in zip(self.sources.values(), self._survey.legends, strict=True):
            if unknown := [_described(value, legend.kind) for value in legend.values if value not in known]:
                raise DataError(
                    f"{source.path}: has the {unknown[0][0]} {some(word for _, word in unknown)}, which is not among "
                    "the classes; list every class with --classes, or mend the mask"
                )

    def reader(self, classes: Classes, predicted: bool = False, strict: bool = True) -> Callable[..., np.ndarray]:
        """A function of an id and a size that gives each pixel's class, or −1: int16, (height, width).

        Every mask is checked now. Unless `strict`, a value that is no class is −1 too, if some others are classes.
        """
        known = self._meanings(classes, predicted)
        if strict or self._survey.foreground.isdisjoint(known):
            self._refuse_unknown(known)

        def read(image: str, size: Size | None = None) -> np.ndarray:
            mask = self._mask(image, size)
            return mask.painted(np.array([known.get(value, NO_CLASS) for value in mask.legend.values], np.int16))

        return read


def _mask_files(source: Path, images: Images) -> dict[str, Path]:
    """The masks in a folder, or the one mask of an only image."""
    if source.is_file():
        if len(images) > 1:
            raise DataError(f"{source}: is neither a folder of masks nor annotations in a format that we know")
        return dict.fromkeys(images, source)
    folder = mask_folder(source)
    found = {image: find_companion(folder, image, MASK_SUFFIXES) for image in images}
    paths = {image: path for image, path in found.items() if path}
    if isinstance(images, Mapping):  # where the masks lie among the images, an image is not its own mask
        paths = {image: path for image, path in paths.items() if not path.samefile(images[image])}
    return paths


def open_masks(source: str, images: Images, required: bool = True) -> MaskSet:
    """The masks of these images: paths by id, or just ids. Unless `required`, those without a mask are left out.

    `source` is a folder of masks, the one mask of an only image, or any tool's annotations that have outlines.
    """
    os.stat(source)
    is_picture = source.lower().endswith(MASK_SUFFIXES) and os.path.isfile(source)
    scan = None if is_picture else outlined_scan(source)
    sources: Mapping[str, Source] = outlines_of(scan, images, source) if scan else {}
    if not sources and not (scan and os.path.isfile(source)):
        sources = MaskSet.of_files(source, _mask_files(Path(source), images)).sources
    absent = [image for image in images if image not in sources]
    if absent and (required or not sources):
        expected = f"{without_extension(absent[0])}.png and the like, and for polygons"
        raise DataError(f"{source}: has no mask for {some(absent)}; we looked for {expected}")
    return MaskSet(source, sources, class_file=label_map(Path(source)))


def read_object(path: Path, size: Size | None = None) -> np.ndarray:
    """Which pixels of a lone mask are object: (height, width)."""
    return MaskSet.of_files(str(path), {"": path}).objects("", size)
