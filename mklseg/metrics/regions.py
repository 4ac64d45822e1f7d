"""The Berkeley benchmark's scores for segmentations (Arbeláez, Maire, Fowlkes, Malik 2011)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.metrics.boundaries import Matcher

Level = tuple[np.ndarray, np.ndarray] | None  # boundary pixels and each atom's region; None repeats the level before


@dataclass(frozen=True)
class Truth:
    """Each annotator's regions and boundary pixels."""

    regions: list[np.ndarray]
    boundaries: list[np.ndarray]


def boundary_of(labels: np.ndarray) -> np.ndarray:
    """The pixels whose lower right corner touches a border between regions."""
    padded = np.pad(labels, (0, 1), mode="edge")
    return (labels != padded[1:, :-1]) | (labels != padded[:-1, 1:]) | (labels != padded[1:, 1:])


def regions_under(ucm: np.ndarray, threshold: float) -> np.ndarray:
    """The segmentation that a contour map has once contours up to this strength are gone."""
    from scipy import ndimage

    return ndimage.label(ucm <= threshold, np.ones((3, 3)))[0][1::2, 1::2]


def thresholds(count: int) -> np.ndarray:
    return np.arange(1, count + 1) / (count + 1)


@dataclass(frozen=True)
class Counts:
    """One image's figures, with a row for each level.

    `boundary` holds matched and all true pixels, then matched and all predicted ones. `covered` and `best` are
    areas, out of `area`: at each level, and with every true region at its own best level.
    """

    boundary: np.ndarray
    covered: np.ndarray
    best: float
    area: int
    rand: np.ndarray
    information: np.ndarray


def _codes(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1].ravel()


def _ucm_levels(ucm: np.ndarray, count: int) -> tuple[np.ndarray, Iterator[Level]]:
    """Atoms are the regions at the lowest threshold, which no higher one splits."""
    cuts, values = thresholds(count), np.unique(ucm)
    _, first, atoms = np.unique(regions_under(ucm, cuts[0]), return_index=True, return_inverse=True)
    rows, columns = np.divmod(first, ucm.shape[1] // 2)
    states = [(np.searchsorted(values, cut), np.searchsorted(values, cut, "right")) for cut in cuts]
    return atoms.ravel(), (
        (ucm[2::2, 2::2] >= cut, regions_under(ucm, cut)[rows, columns])
        if k == 0 or states[k] != states[k - 1]
        else None
        for k, cut in enumerate(cuts)
    )


def _flat_levels(segmentations: Sequence[np.ndarray]) -> tuple[np.ndarray, Iterator[Level]]:
    atoms = np.zeros(segmentations[0].size, np.int64)
    for labels in segmentations:
        _, first, atoms = np.unique(atoms * labels.size + _codes(labels), return_index=True, return_inverse=True)
    return atoms, ((boundary_of(labels), labels.ravel()[first]) for labels in segmentations)


def _agreement(regions: np.ndarray, true: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, float, float]:
    """From the areas that regions share with true ones: each true one's covered area, the Rand index, and VI."""
    width = true.max() + 1
    pairs, places = np.unique(regions * width + true, return_inverse=True)
    shared, (regions, true) = np.bincount(places, areas), np.divmod(pairs, width)
    ours, theirs, total = np.bincount(regions, shared), np.bincount(true, shared), shared.sum()
    best = np.zeros(width)
    np.maximum.at(best, true, shared / (ours[regions] + theirs[true] - shared))
    rand = 1 - (ours @ ours + theirs @ theirs - 2 * shared @ shared) / max(total * (total - 1), 1)
    return best * theirs, rand, shared @ np.log2(ours[regions] * theirs[true] / shared**2) / total


def image_counts(result: np.ndarray | Sequence[np.ndarray], truth: Truth, count: int = 99) -> Counts:
    """Score a double-size contour map at `count` thresholds, or each of a list of flat segmentations."""
    atoms, levels = _ucm_levels(result, count) if isinstance(result, np.ndarray) else _flat_levels(result)
    matcher, tables, rows = Matcher(truth.boundaries), [], []
    for labels in truth.regions:
        pairs, areas = np.unique(atoms * atoms.size + _codes(labels), return_counts=True)
        tables.append((*np.divmod(pairs, atoms.size), areas))
    for level in levels:
        if level is not None:
            regions = _codes(level[1])
            covered, rand, information = zip(*(_agreement(regions[a], t, n) for a, t, n in tables), strict=True)
            row = matcher.counts(level[0]), np.concatenate(covered), np.mean(rand), np.mean(information)
        rows.append(row)
    boundary, areas, rands, informations = map(np.array, zip(*rows, strict=True))
    return Counts(boundary, areas.sum(1), areas.max(0).sum(), atoms.size * len(tables), rands, informations)


def _rates(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return counts[..., 0] / np.maximum(counts[..., 1], 1), counts[..., 2] / np.maximum(counts[..., 3], 1)


def _f(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return 2 * recall * precision / np.maximum(recall + precision, 1e-30)


def region_scores(images: Sequence[Counts]) -> dict[str, float | list[float]]:
    """ODS takes one level for all images, and OIS each image's best. Region scores without a suffix are ODS."""
    boundary, covered, rand, information = (
        np.array([getattr(image, name) for image in images]) for name in ("boundary", "covered", "rand", "information")
    )
    recall, precision = _rates(boundary.sum(0))
    between, area = np.linspace(0, len(recall) - 1, 99 * (len(recall) - 1) + 1), sum(image.area for image in images)
    recalls, places = np.unique(recall, return_index=True)
    curve = np.interp(np.arange(101) / 100, recalls, precision[places], left=0, right=0)
    return {
        "ods": _f(*(np.interp(between, np.arange(len(recall)), rate) for rate in (recall, precision))).max(),
        "ois": float(_f(*_rates(boundary[np.arange(len(images)), _f(*_rates(boundary)).argmax(1)].sum(0)))),
        "ap": curve.sum() / 100 if len(recalls) > 1 else 0.0,
        "covering": covered.sum(0).max() / area,
        "covering_threshold": thresholds(len(recall))[covered.sum(0).argmax()],
        "covering_ois": covered.max(1).sum() / area,
        "covering_best": sum(image.best for image in images) / area,
        "pri": rand.mean(0).max(),
        "pri_ois": rand.max(1).mean(),
        "vi": information.mean(0).min(),
        "vi_ois": information.min(1).mean(),
        "recall": recall.tolist(),
        "precision": precision.tolist(),
    }
