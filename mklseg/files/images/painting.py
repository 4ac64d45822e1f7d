"""Turns bands into an 8-bit RGB picture, a strip at a time, so that a huge image is never copied whole."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from mklseg.files.images.bands import Band, OpenImage, view_places
from mklseg.files.images.ranges import full_scale, ranges_of, spread_of
from mklseg.files.images.rendering import Range, Rendering, View

_STRIP = 2**18  # pixels


def _in_strips(size: tuple[int, int], strip: Callable[[int, int], Image.Image]) -> Image.Image:
    """An RGB image from a function that makes its rows from one to just before another."""
    width, height = size
    step = max(_STRIP // width, 1)
    if step >= height:
        return strip(0, height)
    image = Image.new("RGB", size)
    for top in range(0, height, step):
        image.paste(strip(top, min(top + step, height)), (0, top))
    return image


def _over_white(image: Image.Image) -> Image.Image:
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _in_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        return _in_strips(image.size, lambda top, bottom: _over_white(image.crop((0, top, image.width, bottom))))
    return image if image.mode == "RGB" else image.convert("RGB")


def _levels(values: np.ndarray, value_range: Range, no_data: float | None = None) -> np.ndarray:
    """Values as bytes. Those that are missing become black."""
    if values.dtype == np.uint8:
        return values
    low, high = value_range
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.subtract(values, low, dtype=np.result_type(values.dtype, np.float32))
        scaled *= 255 / (high - low)
        if no_data is not None:
            scaled[values == no_data] = 0
    np.fmax(scaled, 0, out=scaled)  # NaN too
    np.minimum(scaled, 255, out=scaled)
    return np.rint(scaled, out=scaled).astype(np.uint8)


def _own_peak(bands: Sequence[Band]) -> Range:
    """The range that release 0.1.0 gave a deep image."""
    finite = [band.values[np.isfinite(band.values)] for band in bands]
    low = min(float(values.min(initial=0)) for values in finite)
    peak = max(float(values.max(initial=0)) for values in finite) - low
    return low, low + next((top for top in (1, 255, 4095, 65535) if peak <= top), peak)


def _in_other_units(bands: Sequence[Band], ranges: Sequence[Range]) -> bool:
    """Whether the bands are fractions and the ranges are for counts, or the other way round."""
    if min(low for low, _ in ranges) < 0:
        return False
    white = max(high for _, high in ranges)
    if bands[0].values.dtype.kind != "f":
        return white <= 1
    return white >= 255 and all(np.fmax.reduce(band.values, None) <= 1 for band in bands)


def _ranges(bands: Sequence[Band], rendering: Rendering, view: View) -> Sequence[Range]:
    """The set's ranges. A deep image among 8-bit ones has none, and gets the customary scale that holds it."""
    if all(band.values.dtype == np.uint8 for band in bands):
        return [(0, 255)] * len(bands)
    if rendering.own_peak:
        return [_own_peak(bands)] * len(bands)
    if view.ranges and (rendering.range or not _in_other_units(bands, view.ranges)):
        return view.ranges
    spreads = [spread_of(band.values, band.raster.no_data) for band in bands]
    return ranges_of([[spread] if spread else [] for spread in spreads], stretch=False)


def _picture(bands: Sequence[Band], ranges: Sequence[Range], opacity: Band | None) -> Image.Image:
    """One band in grey, two in magenta and green, or three in RGB."""
    if all(band is bands[0] for band in bands) and len(set(ranges)) == 1:
        bands = bands[:1]
        ranges = ranges[:1]
    peak = float(np.fmax.reduce(opacity.values, None)) if opacity else 0
    opacities = full_scale(0, peak) or (0, peak)

    def strip(top: int, bottom: int) -> Image.Image:
        planes = [
            Image.fromarray(_levels(band.values[top:bottom], value_range, band.raster.no_data))
            for band, value_range in zip(bands, ranges, strict=True)
        ]
        planes = (planes * 3)[:3]
        if opacity is None:
            return Image.merge("RGB", planes)
        planes.append(Image.fromarray(_levels(opacity.values[top:bottom], opacities)))
        return _over_white(Image.merge("RGBa" if opacity.raster.premultiplied else "RGBA", planes))

    height, width = bands[0].values.shape
    return _in_strips((width, height), strip)


def painted(image: OpenImage, rendering: Rendering, view: View) -> Image.Image:
    """A view of an open image, in 8-bit RGB, with any transparency over white."""
    places = view_places(image.pages, rendering, view)
    number = places[0][0]
    page = image.pages[number]
    pixels = image.pixels(number)
    whole_page = [(number, sample % page.samples) for sample in range(3)]
    if isinstance(pixels, Image.Image) and places == whole_page:
        return _in_rgb(pixels)
    *bands, last = image.bands([*places, (number, page.samples - 1)])
    has_opacity = page.alpha and not rendering.alpha_is_band and last.could_be_opacity()
    return _picture(bands, _ranges(bands, rendering, view), last if has_opacity else None)
