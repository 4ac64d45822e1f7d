"""TIFF files through tifffile: any depth, any number of bands and pages, in strips, tiles or planes."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from mklseg.files.images.pages import Decoder, Page, Raster, displayed_size, upright
from mklseg.support.errors import DataError
from mklseg.support.resources import require

_COLOURED = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE)
_MOST_TRAILING_BANDS = 32  # an array whose last axis is longer is taken for a stack of narrow pages

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks on odd tags are of no use to our users


def _is_preview(page: Any, first: Any) -> bool:
    """Whether the page is a mask, or a smaller copy of the first: a thumbnail, or a level of a pyramid."""
    if page.is_mask or page.is_reduced:
        return True
    scale = page.imagewidth / first.imagewidth
    return scale < 0.75 and abs(page.imagelength - scale * first.imagelength) <= 1


def _needs_colour_conversion(page: Any) -> bool:
    """Whether the samples are inks, Lab or the like, which Pillow turns into RGB."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return not page.jpegtables and page.compression != tifffile.COMPRESSION.JPEG
    return page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)


def _layout(page: Any) -> Page:
    size = displayed_size((page.imagewidth, page.imagelength), page.tags.valueof("Orientation"))
    if _needs_colour_conversion(page):
        return Page(size, 3, colour=True)
    if page.dtype is None or page.dtype.kind == "c":
        raise ValueError("its samples are complex, or of no known type")
    if page.photometric == PHOTOMETRIC.PALETTE:
        if page.colormap is None:
            raise ValueError("its palette is missing")
        return Page(size, page.samplesperpixel + 2, colour=True, alpha=page.samplesperpixel == 2)
    if len(page.extrasamples):
        alpha = page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED and page.samplesperpixel > 1
    else:
        alpha = page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4
    deep = page.dtype not in (np.uint8, np.bool_)
    colour = page.photometric in _COLOURED and page.samplesperpixel >= 3
    return Page(size, page.samplesperpixel, deep, colour, alpha)


def _displayed(values: np.ndarray, page: Any) -> np.ndarray:
    """The samples, (height, width, samples), with palettes, few bits and inverted greys resolved."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        looked_up = colours.astype(np.uint8).take(values[..., 0], 0)
        return looked_up if values.shape[2] == 1 else np.dstack([looked_up, values[..., 1:].astype(np.uint8)])
    bits = int(np.max(page.bitspersample))
    if bits < 8:
        values = values.astype(np.uint8) * np.uint8(255 // (2**bits - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags:
        white = 2 ** max(bits, 8) - 1 if values.dtype.kind == "u" else 0
        values = np.dstack([white - values[..., 0], values[..., 1:]])
    return values


def _no_data(page: Any) -> float | None:
    """The value that GDAL's tag declares."""
    try:
        return float(page.tags.valueof("GDAL_NODATA", "").replace(",", "."))
    except ValueError:
        return None


def _raster(samples: np.ndarray, page: Any) -> Raster:
    """`samples` is (separate samples, height, width, interleaved samples); one of the two counts is 1."""
    values = samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, 2)
    values = upright(_displayed(values, page), page.tags.valueof("Orientation"))
    return Raster(values, _no_data(page), premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples)


def _end(page: Any) -> int:
    """Where the page's data end in the file."""
    return max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)


def _check_size(page: Any) -> None:
    if not page.size or not page.dataoffsets:
        raise ValueError("it holds no pixels")
    if page.imagewidth * page.imagelength > 2 * (Image.MAX_IMAGE_PIXELS or math.inf):
        raise DataError(f"has {page.imagewidth}×{page.imagelength} pixels, which is too many; cut it into tiles")


def _decoded(part: Any) -> np.ndarray:
    """The samples of a page or of a series of pages."""
    if part.nbytes > 2**28:
        require("decoding it", "cut it into tiles", memory=part.nbytes)
    return part.asarray(maxworkers=1)


def _trailing_bands(file: tifffile.TiffFile) -> Decoder | None:
    """The decoder for an array (height, width, bands) that tifffile was left to write as a page for each row."""
    if not file.is_shaped or file.series[0].axes != "QYX":
        return None
    height, width, bands = file.series[0].shape
    if bands >= min(height, width) or bands > _MOST_TRAILING_BANDS:
        return None
    page = Page((width, height), bands, deep=file.series[0].dtype != np.uint8)
    return Decoder([page], lambda number: Raster(_decoded(file.series[0])))


def _stack(file: tifffile.TiffFile) -> Decoder | None:
    """The decoder for several planes under one header, as ImageJ, MetaMorph and volume formats write them."""
    first = file.pages.first
    if len(file.pages) > 1 or not (file.is_imagej or file.is_stk or file.is_shaped or first.imagedepth > 1):
        return None
    separate, depth, height, width, interleaved = first.shaped
    count = depth * file.series[0].size // first.size

    @cache
    def planes() -> np.ndarray:
        samples = _decoded(file.series[0]).reshape(-1, separate, depth, height, width, interleaved)
        return samples.swapaxes(1, 2).reshape(count, separate, height, width, interleaved)

    return Decoder([_layout(first)] * count, lambda number: _raster(planes()[number], first)) if count > 1 else None


def _page_by_page(file: tifffile.TiffFile, through_pillow: Callable[[int], Image.Image]) -> Decoder:
    first, *others = [page.aspage() for page in file.pages]
    pages = [first, *(page for page in others if not _is_preview(page, first))]
    for page in pages:
        _check_size(page)

    def read(number: int) -> Image.Image | Raster:
        page = pages[number]
        if _needs_colour_conversion(page):
            return through_pillow(page.index)
        return _raster(_decoded(page).reshape(page.shaped)[:, 0], page)

    whole = max(map(_end, pages)) <= file.filehandle.size
    return Decoder([_layout(page) for page in pages], read, whole)


@contextmanager
def tiff_decoder(stream: IO[bytes], through_pillow: Callable[[int], Image.Image]) -> Iterator[Decoder]:
    """Open a TIFF. `through_pillow` decodes the file's page of that index in RGB."""
    # OME and Micro-Manager metadata would draw in the pages of other files.
    with tifffile.TiffFile(stream, is_ome=False, is_mmstack=False, is_ndtiff=False) as file:
        if not file.pages:
            raise ValueError("it holds no page")
        yield _trailing_bands(file) or _stack(file) or _page_by_page(file, through_pillow)
