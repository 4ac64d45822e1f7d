"""Objects in a map of classes: touching ones are split by a watershed, and each is measured."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy  # its subpackages load on first use

from mklseg.support.stored import stored

Window = tuple[slice, slice]
_RIM = 0.4  # the share of an object's inner radius that is its rim
_NECK = 0.15  # how much narrower, as a logarithm, a neck must be than the bodies that it joins
_THIN = 3.0  # pixels of half a width; thinner parts have no necks
_EIGHT = np.ones((3, 3), bool)
MEASURES = (
    *("area", "x", "y", "x0", "y0", "x1", "y1"),
    *("perimeter", "major_axis", "minor_axis", "orientation", "eccentricity", "solidity"),
)


def _depths(inside: np.ndarray) -> np.ndarray:
    """Each pixel's distance to the outside, which also lies all around the array."""
    return scipy.ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]


def rims_of(instances: np.ndarray) -> np.ndarray:
    """Which pixels lie in the outer part of their object. `instances`, (height, width), numbers objects from 1."""
    rims = np.zeros(instances.shape, bool)
    for number, window in enumerate(scipy.ndimage.find_objects(instances), 1):
        if window:
            inside = instances[window] == number
            depths = _depths(inside)
            rims[window] |= inside & (depths <= max(_RIM * depths.max(), 1)) & (depths < depths.max())
    return rims


@stored("pixels.rims", "classes least_core")
@dataclass(frozen=True)
class Rims:
    """The rim of each of these `classes` is learned as one more class, which comes after all true ones.

    What is left of an object is its core. Cores of under `least_core` pixels seed no object.
    """

    classes: tuple[int, ...]
    least_core: int

    def marked(self, mask: np.ndarray, instances: np.ndarray, count: int) -> np.ndarray:
        """A mask of `count` classes, (height, width), in which the rims of the `instances` have their own."""
        rim_classes = np.append(np.arange(count), -1).astype(mask.dtype)
        rim_classes[list(self.classes)] = count + np.arange(len(self.classes))
        return np.where(rims_of(instances), rim_classes[mask], mask)

    def joined(self, values: np.ndarray) -> np.ndarray:
        """Add each rim's values to its class's: from (…, classes + rims) to (…, classes)."""
        count = values.shape[-1] - len(self.classes)
        joined = values[..., :count].copy()
        joined[..., self.classes] += values[..., count:]
        return joined

    def core_shares(self, probabilities: np.ndarray) -> np.ndarray:
        """The probability that a pixel lies in a core if it lies in an object: (…, classes + rims) to (…)."""
        cores = probabilities[..., self.classes].sum(-1)
        return cores / (cores + probabilities[..., -len(self.classes) :].sum(-1) + 1e-9)


def _by_necks(inside: np.ndarray, window: Window) -> np.ndarray:
    """Split a piece where it narrows."""
    from skimage.morphology import h_maxima
    from skimage.segmentation import watershed

    depths = _depths(scipy.ndimage.binary_fill_holes(inside))
    if depths.max() <= _THIN:
        return inside
    widths = np.log(np.maximum(depths, _THIN) + _THIN)
    # Peaks of equal height are all maxima, so those on one ridge are joined by way of their surroundings.
    peaks = h_maxima(widths, _NECK) > 0
    ridges = np.zeros_like(peaks)
    for height in np.unique(widths[peaks]):
        ridges |= scipy.ndimage.binary_propagation(peaks & (widths == height), _EIGHT, widths > height - _NECK)
    markers, count = scipy.ndimage.label(ridges & inside, _EIGHT)
    return watershed(-depths, markers, connectivity=2, mask=inside) if count > 1 else inside


def _by_cores(cores: np.ndarray, least: int, inside: np.ndarray, window: Window) -> np.ndarray:
    """Split a piece among its cores."""
    from skimage.segmentation import watershed

    shares = cores[window]
    markers, _ = scipy.ndimage.label(inside & (shares > 127))
    large = np.bincount(markers.ravel()) >= least
    large[0] = False
    if large.sum() < 2:
        return inside if inside.sum() >= least else np.zeros_like(inside)
    numbers = np.cumsum(large) * large
    return watershed(255 - shares, numbers[markers], connectivity=2, mask=inside)


Splitter = Callable[[np.ndarray, Window], np.ndarray]  # numbers the objects in a connected piece, which lies there


def splitter(split: bool, cores: np.ndarray | None = None, least_core: int = 1) -> Splitter:
    """By learned `cores`, 8-bit (height, width), where there are any; else by shape."""
    if not split:
        return lambda inside, window: inside
    return _by_necks if cores is None else partial(_by_cores, cores, least_core)


@dataclass(frozen=True)
class Objects:
    """`numbers`, (height, width), counts objects from 1, with 0 for none. Object k is of the class `classes[k - 1]`."""

    numbers: np.ndarray
    classes: np.ndarray

    def measures(self) -> dict[int, dict[str, float]]:
        """The `MEASURES` by number, in pixels and degrees, as scikit-image's `regionprops` defines them."""
        from skimage.measure import regionprops

        rows = {}
        for region in regionprops(self.numbers):
            y, x = region.centroid
            y0, x0, y1, x1 = region.bbox
            axes = (region.axis_major_length, region.axis_minor_length)
            shape = (region.perimeter, *axes, np.degrees(region.orientation), region.eccentricity, region.solidity)
            values = map(float, (region.area, x, y, x0, y0, x1, y1, *shape))
            rows[region.label] = dict(zip(MEASURES, values, strict=True))
        return rows


def find_objects(labels: np.ndarray, classes: Iterable[int], split: Splitter) -> Objects:
    """The objects of these classes in a map of `labels`, (height, width)."""
    numbers = np.zeros(labels.shape, np.int32)
    owners: list[int] = []
    for label in classes:
        pieces, _ = scipy.ndimage.label(labels == label, _EIGHT)
        for piece, window in enumerate(scipy.ndimage.find_objects(pieces), 1):
            parts = split(pieces[window] == piece, window).astype(np.int32)
            numbers[window][parts > 0] = len(owners) + parts[parts > 0]
            owners += [label] * parts.max()
    return Objects(numbers, np.array(owners, int))
