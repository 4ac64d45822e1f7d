"""The images that a command works on, found and checked before any long work."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from PIL import Image

from mklseg.files.annotations.boxes import Crops, check_inside, read_crops
from mklseg.files.images.decoding import Facts, ImageLike, UnreadableImage, check_image
from mklseg.files.images.finding import find_images, suffix_of
from mklseg.files.images.loading import as_image, as_views, members_of, rendering_for
from mklseg.files.images.pages import usual_page
from mklseg.files.images.rendering import AUTOMATIC, PHOTOGRAPHS, Rendering
from mklseg.files.images.survey import Member, checked_size, evenly_spaced, member_for, with_ranges, with_views
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.tables.labels import Labels, read_list
from mklseg.rows.fingerprints import fingerprint
from mklseg.rows.thumbnails import SOURCE_SIDE, THUMBNAIL_BYTES, thumbnail
from mklseg.support.errors import DataError, about, some
from mklseg.support.hashes import digest
from mklseg.support.messages import note
from mklseg.support.threads import each

if TYPE_CHECKING:
    from mklseg.rows.seen import Contents

T = TypeVar("T")
Boxes = Sequence[Sequence[float] | Mapping[str, Sequence[float]]]  # for each image a box, or a box for each part

_JPEG = (".jpg", ".jpeg")
_SLOW_TO_DECODE = 20_000  # bytes of a file
_SLOW_TO_HASH = 130_000
_MOST_SURVEYED = 1024  # files whose headers are read to find the deep images in a folder


@dataclass(frozen=True)
class ImageSet:
    """Checked images by id, with their content hashes, their widths and heights, and any boxes to crop.

    `everyone` lists the ids of all shards. Images that came from Python are `in_memory`, and have no `paths`.
    """

    name: str
    paths: dict[str, Path]
    hashes: dict[str, str]
    sizes: dict[str, tuple[int, int]]
    crops: Crops | None = None
    everyone: list[str] = field(default_factory=list)
    rendering: Rendering = PHOTOGRAPHS
    in_memory: Mapping[str, ImageLike] = field(default_factory=dict)

    @property
    def ids(self) -> list[str]:
        """This shard's ids, in order."""
        return list(self.hashes)

    @property
    def parts(self) -> list[str]:
        """The names of each image's boxes. The whole image, or an only box, has the empty name."""
        return self.crops.parts if self.crops else [""]

    def _item(self, name: str) -> ImageLike:
        return self.in_memory[name] if self.in_memory else self.paths[name]

    def image(self, name: str, side: int | None = None) -> Image.Image:
        """The whole image in 8-bit RGB. With `side`, a large JPEG may shrink, but not below that many pixels a side."""
        return as_image(self._item(name), self.rendering, side)

    def views(self, name: str, side: int | None = None) -> list[Image.Image]:
        """The same for each of the rendering's views. A set has several only if it was opened for `every_band`."""
        return as_views(self._item(name), self.rendering, self.rendering.views, side)

    def fingerprints(self) -> np.ndarray:
        """Each image's fingerprint for `rows.copies`: (images, FINGERPRINT_BYTES)."""
        return np.array(each(lambda name: fingerprint(*self.views(name, SOURCE_SIDE)), self.ids))

    def contents(self) -> "Contents":
        """What tells these images from all others. Each is decoded for its fingerprint."""
        from mklseg.rows.seen import Contents

        return Contents(self.ids, [list(self.hashes.values())], self.fingerprints())


def _map_over_files(function: Callable[[Path], T], paths: Sequence[Path], least_size: int) -> list[T]:
    """Map over threads if files are typically so many bytes long. Smaller ones would only queue for the interpreter."""
    sizes = [path.stat().st_size for path in evenly_spaced(paths, 64) if path.is_file()]
    if sum(sizes) >= least_size * len(sizes):
        return each(function, paths)
    return list(map(function, paths))


def _checked(paths: Mapping[str, Path], skip_bad: bool, rendering: Rendering) -> dict[str, Facts]:
    def check(path: Path) -> Facts | UnreadableImage:
        try:
            return check_image(path, decode=skip_bad, pillow_only=rendering.own_peak)
        except UnreadableImage as error:
            if not skip_bad:
                raise
            return error

    outcomes = _map_over_files(check, list(paths.values()), _SLOW_TO_DECODE if skip_bad else _SLOW_TO_HASH)
    checked = {}
    for name, outcome in zip(paths, outcomes, strict=True):
        if isinstance(outcome, Facts):
            checked[name] = outcome
        else:
            warnings.warn(f"left out {outcome.problem}", stacklevel=2)
    return checked


def _members(names: Iterable[str], paths: Mapping[str, Path], checked: Mapping[str, Facts]) -> list[Member]:
    """The images whose headers can be read, whichever shard they are in."""
    members = []
    for name in names:
        path = paths[name]
        if name in checked:
            members.append(Member(str(path), path, checked[name].pages))
        elif suffix_of(path) in _JPEG:  # always plain, so every shard is spared opening them all
            members.append(Member(str(path), path, [usual_page((1, 1), 3, deep=False)]))
        else:
            try:
                members.append(member_for(str(path), path))
            except DataError:
                continue
    return members


def _surveyed(
    asked: Rendering, paths: Mapping[str, Path], everyone: Sequence[str], checked: Mapping[str, Facts], every_band: bool
) -> Rendering:
    """The set's rendering. Ranges are measured on the whole folder, so that every choice of its images agrees."""
    if asked.own_peak or any(view.ranges for view in asked.views):
        return asked
    members = _members(sorted(everyone), paths, checked)
    rendering = asked if asked.views else with_views(asked, members, every_band)
    if not any(member.deep for member in members):
        return rendering
    others = evenly_spaced([name for name, path in paths.items() if suffix_of(path) not in _JPEG], _MOST_SURVEYED)
    sample = [member for member in _members(others, paths, checked) if member.deep]
    # A model of 8-bit images has no range; deep ones should look to it as they do in a viewer.
    return with_ranges(rendering, sample or members, stretch=not asked.views)


def _note_rendering(rendering: Rendering) -> None:
    ranges = {value_range for view in rendering.views for value_range in view.ranges}
    if len(rendering.views) > 1:
        note(f"describing {len(rendering.views)} views of each image: {some((v.name for v in rendering.views), 6)}")
    if len(ranges) == 1:
        low, high = ranges.pop()
        note(f"deep images run from {low:g} (black) to {high:g} (white)")


def _with_crops(image_set: ImageSet, crops: Crops) -> ImageSet:
    """The set with its boxes, which become part of each image's content."""
    absent = [name for name in image_set.ids if name not in crops.boxes]
    if absent:
        raise DataError(f"{crops.rows.name}: has no box for {some(absent)}; add one, or narrow the images with --only")
    check_inside(crops.rows, crops.corners, image_set.sizes)
    hashes = {
        name: digest(f"{content}{sorted(crops.boxes[name].items())}".encode())
        for name, content in image_set.hashes.items()
    }
    return replace(image_set, hashes=hashes, crops=crops)


def _chosen_ids(ids: list[str], source: str, only: str | Labels | None, crops: Crops | None) -> list[str]:
    if isinstance(only, str):
        only = read_list(only)
    if not only and crops:
        only = crops.rows
    return [ids[place] for place in only.as_list().find_in(ids, source)] if only else ids


def open_images(
    source: str | Sequence[str],
    only: str | Labels | None = None,
    boxes: str | None = None,
    shard: Shard = WHOLE,
    skip_bad: bool = False,
    rendering: Rendering = AUTOMATIC,
    every_band: bool = False,
) -> ImageSet:
    """Find and check the images in a folder, or in several files. With `boxes` and no `only`, the boxes choose them.

    `rendering` is a model's, or holds the user's choices. Unless the caller can use `every_band`, images with several
    pages or more than three bands need such a choice.
    """
    name = source if isinstance(source, str) else " ".join(source[:3]) + (" …" if source[3:] else "")
    paths = find_images(source)
    crops = read_crops(boxes) if boxes else None
    everyone = _chosen_ids(list(paths), name, only, crops)
    with about(name):
        mine = {key: paths[key] for key in shard.of(everyone)}
    checked = _checked(mine, skip_bad, rendering)
    if not checked:
        raise DataError(f"{name}: none of its images can be read")

    surveyed = _surveyed(rendering, paths, everyone, checked, every_band)
    sizes = {key: checked_size(Member(str(paths[key]), paths[key], checked[key].pages), surveyed) for key in checked}
    if surveyed != rendering:
        _note_rendering(surveyed)
    hashes = {key: facts.hash for key, facts in checked.items()}
    image_set = ImageSet(name, {key: paths[key] for key in checked}, hashes, sizes, None, everyone, surveyed)
    return _with_crops(image_set, crops) if crops else image_set


def content_hash(item: ImageLike) -> str:
    """The hash of a file's bytes, or of the pixels in memory."""
    if isinstance(item, str | os.PathLike):
        return digest(Path(item).read_bytes())
    return digest(np.asarray(item).tobytes())


def _crops_in_memory(ids: Sequence[str], boxes: Boxes) -> Crops:
    if len(boxes) != len(ids):
        raise DataError(f"there are {len(ids)} images but {len(boxes)} `boxes`; give one for each image")
    by_part = [box if isinstance(box, Mapping) else {"": box} for box in boxes]
    if any(parts.keys() != by_part[0].keys() for parts in by_part):
        raise DataError("`boxes` must name the same parts for every image")
    corners = np.array([box for parts in by_part for box in parts.values()], float)
    if corners.shape[1:] != (4,) or not (corners[:, 2:] > corners[:, :2]).all():
        raise DataError("each of `boxes` must be x0, y0, x1, y1, with x0 < x1 and y0 < y1")
    rows = Labels.of("`boxes`", [name for name in ids for _ in by_part[0]])
    by_id = {name: {part: tuple(box) for part, box in parts.items()} for name, parts in zip(ids, by_part, strict=True)}
    return Crops(rows, corners, sorted(by_part[0]), by_id)


def images_in_memory(
    items: Sequence[ImageLike], rendering: Rendering = AUTOMATIC, every_band: bool = False, boxes: Boxes | None = None
) -> ImageSet:
    """A set of paths, Pillow images or arrays, with any boxes to crop. Ids are places in the list, from 0."""
    ids = [str(place) for place in range(len(items))]
    hashes = dict(zip(ids, map(content_hash, items), strict=True))
    rendering = rendering_for(items, rendering, every_band)
    members = members_of(items, pillow_only=rendering.own_peak)
    sizes = {name: checked_size(member, rendering) for name, member in zip(ids, members, strict=True)}
    image_set = ImageSet("the images", {}, hashes, sizes, None, ids, rendering, dict(zip(ids, items, strict=True)))
    return image_set if boxes is None else _with_crops(image_set, _crops_in_memory(ids, boxes))


def thumbnails_of(paths: Mapping[str, Path]) -> np.ndarray:
    """The thumbnails of files that have not been checked: (files, THUMBNAIL_BYTES), zeros for the unreadable."""
    members = _members(paths, paths, {})
    try:
        rendering = with_ranges(with_views(AUTOMATIC, members, every_band=True), members) if members else PHOTOGRAPHS
    except ValueError:
        rendering = PHOTOGRAPHS

    def take(path: Path) -> np.ndarray:
        try:
            return thumbnail(*as_views(path, rendering, rendering.views, SOURCE_SIDE))
        except DataError:
            return np.zeros(THUMBNAIL_BYTES, np.uint8)

    return np.array(_map_over_files(take, list(paths.values()), _SLOW_TO_DECODE))
