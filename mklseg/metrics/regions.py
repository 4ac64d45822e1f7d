"""The Berkeley benchmark's scores for segmentations (Arbeláez, Maire, Fowlkes, Malik 2011)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.metrics.boundaries import Matcher, thinned

# A hierarchy's contour map, (2 height + 1, 2 width + 1); an edge map, (height, width); or flat segmentations.
# The maps hold strengths from 0 to 1.
Result = np.ndarray | Sequence[np.ndarray]


def boundary_of(labels: np.ndarray) -> np.ndarray:
    """The pixels whose lower right corner touches a border between regions, (height, width)."""
    padded = np.pad(labels, (0, 1), mode="edge")
    return (labels != padded[1:, :-1]) | (labels != padded[:-1, 1:]) | (labels != padded[1:, 1:])


def regions_under(ucm: np.ndarray, threshold: float) -> np.ndarray:
    """The segmentation, (height, width), that a contour map has once contours up to this strength are gone."""
    from scipy import ndimage

    return ndimage.label(ucm <= threshold, np.ones((3, 3)))[0][1::2, 1::2]


def thresholds(count: int) -> np.ndarray:
    """So many even steps between 0 and 1."""
    return np.arange(1, count + 1) / (count + 1)


@dataclass(frozen=True)
class Truth:
    """Each annotator's regions and thin boundaries, (height, width). Outlines give no regions."""

    regions: list[np.ndarray]
    boundaries: list[np.ndarray]

    @classmethod
    def of_regions(cls, regions: Sequence[np.ndarray]) -> "Truth":
        """The truth that these segmentations make."""
        return cls(list(regions), [thinned(boundary_of(labels)) for labels in regions])

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's height and width."""
        return self.boundaries[0].shape


@dataclass(frozen=True)
class RegionCounts:
    """How an image's regions agree with the truth, (levels,) each.

    `covered` and `best` are areas, out of `area`: at each level, and with every true region at its own best level.
    """

    covered: np.ndarray
    rand: np.ndarray
    information: np.ndarray
    best: float
    area: int


@dataclass(frozen=True)
class Counts:
    """One image's figures. `regions` is None if the result or the truth has only lines.

    `boundary`, (levels, 4), holds matched and all true pixels, then matched and all predicted ones.
    """

    boundary: np.ndarray
    regions: RegionCounts | None


def _codes(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1].ravel()


def _agreement(regions: np.ndarray, true: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, float, float]:
    """From the areas that regions share with true ones: each true one's covered area, the Rand index, and VI."""
    true_count = true.max() + 1
    pairs, places = np.unique(regions * true_count + true, return_inverse=True)
    regions, true = np.divmod(pairs, true_count)
    shared = np.bincount(places, areas)
    our_areas = np.bincount(regions, shared)
    true_areas = np.bincount(true, shared)
    total = shared.sum()

    best_iou = np.zeros(true_count)
    np.maximum.at(best_iou, true, shared / (our_areas[regions] + true_areas[true] - shared))
    disagreeing = our_areas @ our_areas + true_areas @ true_areas - 2 * shared @ shared
    rand = 1 - disagreeing / max(total * (total - 1), 1)
    information = shared @ np.log2(our_areas[regions] * true_areas[true] / shared**2) / total
    return best_iou * true_areas, rand, information


def _region_counts(atoms: np.ndarray, levels: Iterable[np.ndarray], repeats: np.ndarray, truth: Truth) -> RegionCounts:
    """Atoms, (pixels,), are the pieces that no level splits. A level has each atom's region."""
    overlaps = []
    for labels in truth.regions:
        pairs, areas = np.unique(atoms * atoms.size + _codes(labels), return_counts=True)
        overlaps.append((*np.divmod(pairs, atoms.size), areas))
    covered = []
    rand = []
    information = []
    for level in levels:
        regions = _codes(level)
        people = [_agreement(regions[atom], true, areas) for atom, true, areas in overlaps]
        own_covered, own_rand, own_information = zip(*people, strict=True)
        covered.append(np.concatenate(own_covered))
        rand.append(np.mean(own_rand))
        information.append(np.mean(own_information))
    return RegionCounts(
        covered=np.sum(covered, 1)[repeats],
        rand=np.array(rand)[repeats],
        information=np.array(information)[repeats],
        best=np.max(covered, 0).sum(),
        area=atoms.size * len(overlaps),
    )


def _boundary_counts(boundaries: Iterator[np.ndarray], truth: Truth) -> np.ndarray:
    matcher = Matcher(truth.boundaries)
    return np.array([matcher.counts(boundary) for boundary in boundaries])


def _map_counts(strengths: np.ndarray, truth: Truth, count: int) -> Counts:
    """Thresholds that cut the map alike are scored once."""
    values = np.unique(strengths)
    cuts = thresholds(count)
    states = np.searchsorted(values, cuts) + np.searchsorted(values, cuts, "right")
    _, firsts, repeats = np.unique(states, return_index=True, return_inverse=True)
    cuts = cuts[firsts]

    is_edge_map = strengths.shape == truth.shape
    edges = strengths if is_edge_map else strengths[2::2, 2::2]
    boundary = _boundary_counts((edges >= cut for cut in cuts), truth)[repeats]
    if is_edge_map or not truth.regions:
        return Counts(boundary, None)
    _, first_pixels, atoms = np.unique(regions_under(strengths, cuts[0]), return_index=True, return_inverse=True)
    places = np.unravel_index(first_pixels, truth.shape)
    levels = (regions_under(strengths, cut)[places] for cut in cuts)
    return Counts(boundary, _region_counts(atoms.ravel(), levels, repeats, truth))


def _flat_counts(segmentations: Sequence[np.ndarray], truth: Truth) -> Counts:
    boundary = _boundary_counts(map(boundary_of, segmentations), truth)
    if not truth.regions:
        return Counts(boundary, None)
    atoms = np.zeros(segmentations[0].size, np.int64)
    for labels in segmentations:
        keys = atoms * labels.size + _codes(labels)
        _, first_pixels, atoms = np.unique(keys, return_index=True, return_inverse=True)
    levels = (labels.ravel()[first_pixels] for labels in segmentations)
    return Counts(boundary, _region_counts(atoms, levels, np.arange(len(segmentations)), truth))


def image_counts(result: Result, truth: Truth, count: int = 99) -> Counts:
    """Score a map at `count` thresholds, or each of a list of flat segmentations."""
    if isinstance(result, np.ndarray):
        return _map_counts(result, truth, count)
    return _flat_counts(result, truth)


def _rates(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Recall and precision, from counts (..., 4). To draw nothing where there is nothing is right."""
    matched_true, true, matched, predicted = np.moveaxis(counts, -1, 0)
    blank = (true == 0) & (predicted == 0)
    recall = np.where(blank, 1, matched_true / np.maximum(true, 1))
    precision = np.where(blank, 1, matched / np.maximum(predicted, 1))
    return recall, precision


def f_measure(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The harmonic mean of the two."""
    return 2 * recall * precision / np.maximum(recall + precision, 1e-30)


def boundary_curve(images: Sequence[Counts]) -> tuple[np.ndarray, np.ndarray]:
    """The recall and precision of boundaries, (levels,) each."""
    return _rates(np.sum([image.boundary for image in images], 0))


def best_f_measure(recall: np.ndarray, precision: np.ndarray) -> float:
    """The best F on a curve, between its levels too."""
    levels = np.arange(len(recall))
    between = np.linspace(0, levels[-1], 99 * levels[-1] + 1)
    return float(f_measure(np.interp(between, levels, recall), np.interp(between, levels, precision)).max())


def _boundary_scores(images: Sequence[Counts]) -> dict[str, float]:
    recall, precision = boundary_curve(images)
    own_best = [image.boundary[f_measure(*_rates(image.boundary)).argmax()] for image in images]
    recalls, places = np.unique(recall, return_index=True)
    curve = np.interp(np.arange(101) / 100, recalls, precision[places], left=0, right=0)
    return {
        "ods": best_f_measure(recall, precision),
        "ois": float(f_measure(*_rates(np.sum(own_best, 0)))),
        "ap": curve.sum() / 100 if np.count_nonzero(recalls) > 1 else np.nan,  # one point makes no curve
    }


def region_scores(images: Sequence[Counts]) -> dict[str, float]:
    """ODS takes one level for all images, and OIS each image's best. Region scores without a suffix are ODS.

    Region scores are NaN unless every image has regions on both sides.
    """
    regions = [image.regions for image in images if image.regions]
    if len(regions) < len(images):
        keys = ("covering", "covering_threshold", "covering_ois", "covering_best", "pri", "pri_ois", "vi", "vi_ois")
        return _boundary_scores(images) | dict.fromkeys(keys, np.nan)
    covered = np.array([image.covered for image in regions])
    rand = np.array([image.rand for image in regions])
    information = np.array([image.information for image in regions])
    area = sum(image.area for image in regions)
    return _boundary_scores(images) | {
        "covering": covered.sum(0).max() / area,
        "covering_threshold": thresholds(covered.shape[1])[covered.sum(0).argmax()],
        "covering_ois": covered.max(1).sum() / area,
        "covering_best": sum(image.best for image in regions) / area,
        "pri": rand.mean(0).max(),
        "pri_ois": rand.max(1).mean(),
        "vi": information.mean(0).min(),
        "vi_ois": information.min(1).mean(),
    }
