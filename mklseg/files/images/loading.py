"""Loads files, Pillow images and arrays as 8-bit RGB, upright and with transparency over white."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from mklseg.files.images.bands import OpenImage
from mklseg.files.images.decoding import ImageLike, decoding
from mklseg.files.images.painting import painted
from mklseg.files.images.rendering import AUTOMATIC, Rendering, View
from mklseg.files.images.survey import Member, checked_size, member_for, with_ranges, with_views
from mklseg.support.errors import DataError


def image_list(images: Iterable[ImageLike]) -> list[ImageLike]:
    """A caller's images as a list. A lone image is refused, since its rows or letters would pass for images."""
    is_lone_array = isinstance(images, np.ndarray) and (images.ndim == 2 or images.shape[2:] in ((1,), (3,), (4,)))
    if is_lone_array or isinstance(images, str | os.PathLike | Image.Image):
        raise DataError("give a list of images; put a single one in brackets, as [image]")
    return list(images)


def members_of(items: Sequence[ImageLike], pillow_only: bool = False) -> list[Member]:
    """Read the headers of paths, Pillow images or arrays."""
    names = [os.fspath(item) if isinstance(item, str | os.PathLike) else f"image {k}" for k, item in enumerate(items)]
    return [member_for(name, item, pillow_only) for name, item in zip(names, items, strict=True)]


def rendering_for(items: Sequence[ImageLike], rendering: Rendering = AUTOMATIC, every_band: bool = False) -> Rendering:
    """The rendering to train on these images with, and to store in the model. `rendering` has the user's choices."""
    if rendering.views or not len(items):
        return rendering
    members = members_of(items)
    rendering = with_views(rendering, members, every_band)
    for member in members:
        checked_size(member, rendering)
    return with_ranges(rendering, members)


def as_views(
    item: ImageLike, rendering: Rendering, views: Sequence[View], side: int | None = None
) -> list[Image.Image]:
    """Several of a settled rendering's views of an image, which is decoded once. `side` is as for `as_image`."""
    with decoding(item, side, pillow_only=rendering.own_peak) as decoder:
        image = OpenImage(decoder)
        pictures = (painted(image, rendering, view) for view in views)
        if side and len(views) > 1:  # all at full size might not fit in memory
            return [picture.reduce(max(min(picture.size) // (3 * side), 1)) for picture in pictures]
        return list(pictures)


def as_image(item: ImageLike, rendering: Rendering = AUTOMATIC, side: int | None = None) -> Image.Image:
    """A path, a Pillow image, or an array (height, width), (height, width, bands) or (bands, height, width), in RGB.

    Without a settled rendering, the image is a set of its own. With `side`, a large photograph may shrink, but not
    below that many pixels a side. A Pillow image that is RGB already is returned itself.
    """
    rendering = rendering_for([item], rendering)
    return as_views(item, rendering, rendering.views[:1], side)[0]
