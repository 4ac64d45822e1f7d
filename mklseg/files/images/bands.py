"""Picks the pages and bands that a rendering names out of an open image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.files.images.pages import Decoder, Page, Raster
from mklseg.files.images.rendering import RGB, Rendering, View
from mklseg.support.compatibility import option
from mklseg.support.errors import DataError


def counted(count: int, thing: str) -> str:
    """Such as "1 page" or "9 bands"."""
    return f"{count} {thing}" if count == 1 else f"{count} {thing}s"


def chosen_pages(pages: Sequence[Page], rendering: Rendering) -> list[int]:
    """The pages in use, from 0."""
    if rendering.page is None:
        return list(range(len(pages)))
    if rendering.page > len(pages):
        raise DataError(f"has {counted(len(pages), 'page')}, but {option('page', rendering.page)} was chosen")
    return [rendering.page - 1]


def band_places(pages: Sequence[Page], rendering: Rendering) -> list[tuple[int, int]]:
    """The page and the sample, both from 0, of each band."""
    numbers = chosen_pages(pages, rendering)
    return [(number, sample) for number in numbers for sample in range(pages[number].bands(rendering.alpha_is_band))]


def is_ordinary(places: Sequence[tuple[int, int]]) -> bool:
    """Whether these bands are one page in grey or in colour."""
    return len(places) in (1, 3) and places[0][0] == places[-1][0]


def contents(places: Sequence[tuple[int, int]]) -> str:
    """Such as "2 pages with 6 bands in all"."""
    page_count = len({number for number, _ in places})
    bands = counted(len(places), "band")
    return bands if page_count == 1 else f"{page_count} pages with {bands} in all"


def _check_count(places: Sequence[tuple[int, int]], rendering: Rendering) -> None:
    if rendering.bands:
        if max(rendering.bands) > len(places):
            raise DataError(f"has {contents(places)}, but band {max(rendering.bands)} was chosen")
    elif not (len(places) == rendering.band_count if rendering.band_count else is_ordinary(places)):
        others = f"have {counted(rendering.band_count, 'band')}" if rendering.band_count else "are grey or RGB"
        raise DataError(
            f"has {contents(places)}, but the other images, or those that the model learned from, {others}; "
            f"leave it out, or choose what they have in common with {option('page')} or {option('bands')} when training"
        )


def view_places(pages: Sequence[Page], rendering: Rendering, view: View) -> list[tuple[int, int]]:
    """The page and the sample of each band in a view. An image that does not suit the rendering is refused."""
    places = band_places(pages, rendering)
    if len(places) == 1 and view.bands == RGB and not rendering.band_count:
        return places * 3
    _check_count(places, rendering)
    chosen = [places[band - 1] for band in view.bands]
    if len({pages[number].size for number, _ in chosen}) > 1:
        raise DataError(f"its pages differ in size; choose one with {option('page')}")
    return chosen


@dataclass(frozen=True)
class Band:
    """A band's `values`, (height, width), and the page that they come from."""

    values: np.ndarray
    raster: Raster

    def could_be_opacity(self) -> bool:
        """Whether much of the band, zeros aside, holds one value. A measurement such as infrared varies more."""
        values = self.values[:: len(self.values) // 256 + 1]
        counts = np.unique(values[values > 0], return_counts=True)[1]
        return self.raster.premultiplied or bool(counts.max(initial=0) >= counts.sum() / 4)


class OpenImage:
    """An image whose pages are decoded when they are first needed. Only the latest is kept."""

    def __init__(self, decoder: Decoder) -> None:
        self.pages = decoder.pages
        self._read = decoder.read
        self._decoded: dict[int, Image.Image | Raster] = {}

    def pixels(self, number: int) -> Image.Image | Raster:
        """A page, from 0, as its decoder gives it."""
        if number not in self._decoded:
            self._decoded = {number: self._read(number)}
        return self._decoded[number]

    def band(self, number: int, sample: int) -> Band:
        """A sample of a page, both from 0."""
        pixels = self.pixels(number)
        if isinstance(pixels, Image.Image):
            pixels = self._decoded[number] = Raster(np.asarray(pixels.convert("RGB")))
        return Band(pixels.values[..., sample], pixels)

    def bands(self, places: Sequence[tuple[int, int]]) -> list[Band]:
        """The bands at these places. A place that repeats gives the same object."""
        found = {place: self.band(*place) for place in sorted(set(places))}
        return [found[place] for place in places]
