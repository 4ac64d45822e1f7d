"""Finds the values that become black and white in a set of deep images, unmoved by stray pixels and no-data values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.files.images.rendering import Range

_FULL_SCALES = (1, 255, 4095, 65535)  # of fractions, and of 8, 12 and 16 bits
_SAMPLE = 2**15  # neighbourhoods that stand for one band of one image
_FEW_LEVELS = 16
_FAR_BELOW = 2  # spans of the other values; CT scanners pad with −2000
_FAR_ABOVE = 2**16  # much more, since an evenly bright object is data
# Values that mark gaps by custom, declared or not. Measured data seldom meet them, and lose nothing without them.
_FILLERS = (0, -999, -9999, 9999, -32768, -32767, 32767, 65535, -99999, 99999, -999999, -(2**31), 2**31 - 1, 2**32 - 1)


@dataclass(frozen=True)
class Spread:
    """One band of one image: the `bulk` of its values, their `extremes` without stray pixels, and how many differ."""

    bulk: Range
    extremes: Range
    levels: int


def _neighbourhoods(band: np.ndarray) -> np.ndarray:
    """The values in evenly spread 3×3 squares: (squares, 9). Along a shorter side, pixels repeat."""
    step = max(round(math.sqrt(band.size / _SAMPLE)), 1)
    rows, columns = (np.arange(0, max(length - 2, 1), step) for length in band.shape)
    squares = [
        band[np.ix_((rows + down) % band.shape[0], (columns + across) % band.shape[1])]
        for down in range(3)
        for across in range(3)
    ]
    return np.stack(squares, 2).reshape(-1, 9).astype(float)


def _far_markers(values: np.ndarray) -> list[float]:
    """The least and the greatest value, if they lie so far from all the others that they can only mark gaps."""
    least = values.min()
    greatest = values.max()
    others = values[(values > least) & (values < greatest)]
    span = np.ptp(others) if others.size else 0
    if not span:
        return []
    markers = []
    if least < 0 and others.min() - least > _FAR_BELOW * span:
        markers.append(least)
    if greatest - others.max() > _FAR_ABOVE * span:
        markers.append(greatest)
    return markers


def _is_data(values: np.ndarray, no_data: float | None) -> np.ndarray:
    valid = (np.abs(values) < 1e30) & ~np.isin(values, _FILLERS)
    if no_data is not None:
        valid &= ~np.isclose(values, no_data, rtol=1e-7, atol=0)
    negatives = values[valid & (values < 0)]
    if negatives.size and negatives.min() == negatives.max() and negatives.size < valid.sum():
        valid &= values > 0  # one negative value among positive ones is a marker too
    if valid.any():
        valid &= ~np.isin(values, _far_markers(values[valid]))
    return valid


def _near(core: Range, values: np.ndarray) -> np.ndarray:
    """The values that lie in the core, or within half its span of it."""
    reach = (core[1] - core[0]) / 2
    return values[(values >= core[0] - reach) & (values <= core[1] + reach)]


def spread_of(band: np.ndarray, no_data: float | None = None) -> Spread | None:
    """The spread of a band, (height, width); None if it holds no data. A median filter removes hot and dead pixels."""
    squares = _neighbourhoods(band)
    valid = _is_data(squares, no_data)
    values = squares[valid]
    if not values.size:
        return None
    counts = valid.sum(1)
    ordered = np.sort(np.where(valid, squares, np.inf), 1)
    medians = ordered[np.arange(len(ordered)), counts // 2][counts >= 5]
    if not medians.size:  # nothing but specks and thin lines
        medians = values
    low, high = np.quantile(medians, (0.01, 0.99))
    core = medians.min(), medians.max()
    tails = np.quantile(_near(core, values), (0.002, 0.998))  # the filter also flattens fine texture
    extremes = float(min(core[0], tails[0])), float(max(core[1], tails[1]))
    return Spread((float(low), float(high)), extremes, len(np.unique(values)))


def _extent(spreads: Sequence[Spread]) -> Range:
    """The bulk of every image, and the extremes that recur, or that lie near those that do."""
    bulk = np.array([spread.bulk for spread in spreads])
    lows, highs = np.sort([spread.extremes for spread in spreads], 0).T
    rare = min(math.ceil(len(spreads) / 10), len(spreads) - 1)
    core = min(bulk.min(), lows[rare]), max(bulk.max(), highs[-1 - rare])
    low = float(_near(core, lows).min(initial=core[0]))
    high = float(_near(core, highs).max(initial=core[1]))
    drawn = all(spread.levels < _FEW_LEVELS for spread in spreads)  # then 0 is a level like the others
    if drawn or low < (high - low) / 2:
        low = min(low, 0)
    return (low, high) if high > low else (low, 0)


def full_scale(low: float, high: float) -> Range | None:
    """The least customary scale that holds these values, but for the overshoot of resampling."""
    return next(((0.0, float(top)) for top in _FULL_SCALES if low >= -0.02 * top and high <= 1.02 * top), None)


def _rounded(low: float, high: float) -> Range:
    """A range a little wider, in round steps, so that a few more images seldom change it."""
    step = 2.0 ** math.floor(math.log2((high - low) / 8))
    return step * math.floor(low / step), step * math.ceil(high / step)


def ranges_of(spreads: Sequence[Sequence[Spread]], stretch: bool = True) -> tuple[Range, ...]:
    """A range for each band of a view, from each band's spreads in a sample of images.

    The bands share one, which keeps their colours, unless that leaves a band too few levels. A customary scale such as
    0 to 1 is kept if the values fill a quarter of it or, without `stretch`, if they fit it at all.
    """
    extents = [_extent(band) if band else None for band in spreads]
    found = [extent for extent in extents if extent]
    if not found:
        return ((0.0, 65535.0),) * len(spreads)
    shared = min(low for low, _ in found), max(high for _, high in found)
    apart = stretch and min(high - low for low, high in found) < (shared[1] - shared[0]) / 8

    def settled(low: float, high: float) -> Range:
        scale = full_scale(low, high)
        return scale if scale and (not stretch or high - low >= scale[1] / 4) else _rounded(low, high)

    return tuple(settled(*(extent if extent and apart else shared)) for extent in extents)
