"""Matches detections with true boxes, under the protocols of PASCAL VOC, COCO and the UIUC car set."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mklseg.support.boxes import areas, centres, intersections, paired_intersections, paired_iou, sizes

_SLACK = 1e-10  # a box on the very edge of a rule is a hit
_TABLE_CELLS = 1 << 20


def _nothing() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Boxes:
    """Detections or true boxes: the number of each one's image and class, (n,), and its corners, (n, 4).

    Detections have `scores`, and may say which are `accepted`. True boxes may be flagged `difficult` or `crowd`.
    """

    images: np.ndarray
    classes: np.ndarray
    corners: np.ndarray
    scores: np.ndarray = field(default_factory=_nothing)
    accepted: np.ndarray | None = None
    difficult: np.ndarray | None = None
    crowd: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.images)

    @property
    def crowded(self) -> np.ndarray:
        """Which boxes hold many objects."""
        return np.zeros(len(self), bool) if self.crowd is None else self.crowd

    @property
    def ignored(self) -> np.ndarray:
        """Which true boxes are neither to be hit nor missed."""
        return self.crowded if self.difficult is None else self.crowded | self.difficult


@dataclass(frozen=True)
class Pairs:
    """Rows of detections, and of the true boxes that they are compared with, (pairs,) each."""

    found: np.ndarray
    true: np.ndarray

    def take(self, chosen: np.ndarray) -> "Pairs":
        """Some of the pairs, by a mask or by their places."""
        return Pairs(self.found[chosen], self.true[chosen])


def rows_by_number(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """For each number below `count`, the rows that have it, in order."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.searchsorted(numbers[order], np.arange(1, count)))


def touching_pairs(found: Boxes, truth: Boxes, image_count: int) -> Pairs:
    """Every detection and true box, of any class, that overlap in one image."""
    found_rows = [np.empty(0, int)]
    true_rows = [np.empty(0, int)]
    by_image = zip(rows_by_number(found.images, image_count), rows_by_number(truth.images, image_count), strict=True)
    for detections, objects in by_image:
        step = max(_TABLE_CELLS // max(len(objects), 1), 1)
        for start in range(0, len(detections), step):
            part = detections[start : start + step]
            rows, columns = np.nonzero(intersections(found.corners[part], truth.corners[objects]))
            found_rows.append(part[rows])
            true_rows.append(objects[columns])
    return Pairs(np.concatenate(found_rows), np.concatenate(true_rows))


def _voc_fit(corners: np.ndarray, truth: Boxes, rows: np.ndarray) -> np.ndarray:
    return paired_iou(corners, truth.corners[rows])


def _coco_fit(corners: np.ndarray, truth: Boxes, rows: np.ndarray) -> np.ndarray:
    inside = paired_intersections(corners, truth.corners[rows]) / areas(corners)
    return np.where(truth.crowded[rows], inside, _voc_fit(corners, truth, rows))


def is_multi_scale(truth: Boxes) -> bool:
    """Whether the widths vary, as in UIUC's second test set."""
    return bool(np.ptp(sizes(truth.corners)[:, 0]) > 0.5)


def _uiuc_fit(corners: np.ndarray, truth: Boxes, rows: np.ndarray) -> np.ndarray:
    """At least 1 if the centre lies in an ellipse of a quarter of the true size; the width may be a third axis.

    The set's own rule takes the window's shape, and at one scale its size, for granted. So we also ask for a width
    within a quarter of the true one, and a height within a half.
    """
    true = truth.corners[rows]
    shifts = 4 * (centres(corners) - centres(true)) / sizes(true)
    stretches = 4 * (sizes(corners) / sizes(true) - 1)
    distances = (shifts**2).sum(1)
    if is_multi_scale(truth):
        distances += stretches[:, 0] ** 2
    well_sized = (np.abs(stretches) <= (1 + _SLACK, 2)).all(1)
    return np.where(well_sized, 2 - distances + _SLACK, 0)


@dataclass(frozen=True)
class Curve:
    """One class's detections by falling score: whether each is a hit, its score and its image, (n,) each.

    Equal scores enter together, unless the protocol `parts_ties`.
    """

    hits: np.ndarray
    scores: np.ndarray
    images: np.ndarray
    objects: int
    parts_ties: bool = False

    def within(self, images: np.ndarray, objects: int) -> "Curve":
        """The curve for the images in a mask, which hold so many objects."""
        kept = images[self.images]
        return Curve(self.hits[kept], self.scores[kept], self.images[kept], objects, self.parts_ties)

    @property
    def recall(self) -> np.ndarray:
        """The share of the objects found, after each detection."""
        return np.cumsum(self.hits) / self.objects

    @property
    def precision(self) -> np.ndarray:
        """The share of hits, after each detection."""
        precision = np.cumsum(self.hits) / np.arange(1, len(self.hits) + 1)
        if self.parts_ties:
            return precision
        last_equal = np.searchsorted(-self.scores, -self.scores, "right") - 1
        return precision[last_equal]

    def average_precision(self, recalls: np.ndarray | None) -> float:
        """The mean of the precision's envelope at these recalls, or else the area under it."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        if recalls is None:
            return float(envelope[self.hits].sum()) / self.objects
        return float(np.append(envelope, 0)[np.searchsorted(self.recall, recalls)].mean())

    def _best_recall(self, allowed: np.ndarray) -> float:
        """A threshold cannot part equal scores."""
        ends = np.diff(self.scores, append=-np.inf) < 0
        return float(self.recall[allowed & ends].max(initial=0))

    def recall_at_equal_error(self) -> float:
        """The recall with as many detections as objects, where it equals the precision."""
        return self._best_recall(np.arange(len(self.hits)) < self.objects)

    def recall_at(self, false_positives: float) -> float:
        """The best recall with at most so many false positives."""
        return self._best_recall(np.cumsum(~self.hits) <= false_positives + 1e-9)


@dataclass(frozen=True)
class Protocol:
    """A rule for hits, and a way to average precision.

    A detection hits a box if their `fit` reaches the level; AP is the mean over the `levels`, read at the `recalls`.
    Under `best_only` a detection has one chance, the box that it fits best, taken or not; otherwise it gets its best
    free box. At `most` so many detections of a class count in an image. With `file_order`, rows of equal score
    take turns as they are listed; otherwise their order changes nothing.
    """

    fit: Callable[[np.ndarray, Boxes, np.ndarray], np.ndarray]
    levels: tuple[float, ...] = (0.5,)
    recalls: np.ndarray | None = None
    best_only: bool = False
    most: int | None = None
    file_order: bool = False


PROTOCOLS = {
    "voc07": Protocol(_voc_fit, recalls=np.arange(11) / 10, best_only=True),
    "voc12": Protocol(_voc_fit, best_only=True),
    "coco": Protocol(
        _coco_fit, tuple(np.linspace(0.5, 0.95, 10).tolist()), np.linspace(0, 1, 101), most=100, file_order=True
    ),
    "uiuc": Protocol(_uiuc_fit, (1.0,)),
}


class Matching:
    """Gives detections their true boxes, best score first, under one protocol and at any level."""

    def __init__(self, found: Boxes, truth: Boxes, touching: Pairs, protocol: Protocol) -> None:
        self.found = found
        self.truth = truth
        self.protocol = protocol
        self.ranked = self._ranked()
        pairs = touching.take(found.classes[touching.found] == truth.classes[touching.true])
        fits = protocol.fit(found.corners[pairs.found], truth, pairs.true)
        order = self._by_preference(pairs, fits)
        self._pairs = pairs.take(order)
        self._fits = fits[order]

    def _ranked(self) -> np.ndarray:
        """The rows of the detections that count, by falling score."""
        found = self.found
        tie_breaks = [] if self.protocol.file_order else list(found.corners.T)
        order = np.lexsort([*tie_breaks, found.images, -found.scores])
        if self.protocol.most is None or not len(order):
            return order
        keys = (found.images * (found.classes.max() + 1) + found.classes)[order]
        by_key = np.argsort(keys, kind="stable")
        places = np.arange(len(keys)) - np.searchsorted(keys[by_key], keys[by_key])
        return order[np.sort(by_key[places < self.protocol.most])]

    def _by_preference(self, pairs: Pairs, fits: np.ndarray) -> np.ndarray:
        """The places of the pairs to try, in order: the best detection first, and its best box first."""
        ranks = np.full(len(self.found), -1)
        ranks[self.ranked] = np.arange(len(self.ranked))
        ranks = ranks[pairs.found]
        ignored = self.truth.ignored[pairs.true]
        tie_breaks = [-pairs.true] if self.protocol.file_order else list(self.truth.corners[pairs.true].T)
        if self.protocol.best_only:
            order = np.lexsort([*tie_breaks, ignored, -fits, ranks])
            order = order[np.unique(ranks[order], return_index=True)[1]]
        else:
            order = np.lexsort([*tie_breaks, -fits, ignored, ranks])
        return order[ranks[order] >= 0]

    def matches(self, level: float) -> np.ndarray:
        """Each detection's row in the truth, or −1, (detections,)."""
        reusable = self.truth.ignored if self.protocol.best_only else self.truth.crowded
        pairs = self._pairs.take(self._fits >= min(level, 1 - _SLACK))
        matches: dict[int, int] = {}
        taken = set()
        for detection, box in zip(pairs.found.tolist(), pairs.true.tolist(), strict=True):
            if detection not in matches and (box not in taken or reusable[box]):
                matches[detection] = box
                taken.add(box)
        rows = np.full(len(self.found), -1)
        rows[list(matches)] = list(matches.values())
        return rows

    def excused(self, matches: np.ndarray) -> np.ndarray:
        """Which detections went to a box that does not count, and so count neither for nor against."""
        return np.append(self.truth.ignored, False)[matches]

    def curves(self, level: float) -> dict[int, Curve]:
        """A curve for each class that has an object to find."""
        found = self.found
        matches = self.matches(level)
        ranked = self.ranked[~self.excused(matches)[self.ranked]]
        objects = np.bincount(self.truth.classes[~self.truth.ignored])
        by_class = rows_by_number(found.classes[ranked], len(objects) + 1)
        curves = {}
        for number in np.flatnonzero(objects).tolist():
            rows = ranked[by_class[number]]
            hits = matches[rows] >= 0
            curves[number] = Curve(
                hits, found.scores[rows], found.images[rows], int(objects[number]), self.protocol.file_order
            )
        return curves
