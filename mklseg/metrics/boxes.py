"""Scores for detections, under the protocols of PASCAL VOC, COCO and the UIUC car set."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from mklseg.support.boxes import areas, intersections, iou


@dataclass(frozen=True)
class Boxes:
    """Boxes of one class, and the number of each one's image. Only the truth has flags, and only detections scores."""

    images: np.ndarray
    corners: np.ndarray
    scores: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray

    def take(self, rows: np.ndarray) -> "Boxes":
        return Boxes(*(getattr(self, entry.name)[rows] for entry in fields(self)))


def _voc(found: np.ndarray, truth: Boxes, least: float) -> np.ndarray:
    """Each detection goes to the box that it overlaps most, taken or not."""
    table, taken = iou(found, truth.corners), truth.difficult & False
    matches = np.where(table.max(1) >= least, table.argmax(1), -1)
    for row in np.flatnonzero(matches >= 0):
        if taken[matches[row]]:
            matches[row] = -1
        else:
            taken[matches[row]] = not (truth.difficult | truth.crowd)[matches[row]]
    return matches


def _greedy(table: np.ndarray, truth: Boxes, least: float) -> np.ndarray:
    """Each detection goes to its best free box, and to one that does not count only if there is no other."""
    matches, free = np.full(len(table), -1), np.ones(table.shape[1], bool)
    for row in np.flatnonzero(table.max(1) >= least):
        for allowed in (~(truth.difficult | truth.crowd), truth.difficult | truth.crowd):
            if len(options := np.flatnonzero(allowed & free & (table[row] >= least))[::-1]):
                matches[row] = options[table[row, options].argmax()]
                free[matches[row]] = truth.crowd[matches[row]]
                break
    return matches


def _coco(found: np.ndarray, truth: Boxes, least: float) -> np.ndarray:
    inside = intersections(found, truth.corners) / areas(found)[:, None]
    return _greedy(np.where(truth.crowd, inside, iou(found, truth.corners)), truth, min(least, 1 - 1e-10))


def _uiuc(found: np.ndarray, truth: Boxes, scaled: float) -> np.ndarray:
    """The centre must lie in an ellipse of a quarter of the true size. If `scaled`, the width is a third axis."""
    sizes, centres = truth.corners[:, 2:] - truth.corners[:, :2], (truth.corners[:, 2:] + truth.corners[:, :2]) / 2
    apart = ((((found[:, None, 2:] + found[:, None, :2]) / 2 - centres) / sizes) ** 2).sum(2)
    apart += scaled * ((found[:, 2:3] - found[:, :1]) / sizes[:, 0] - 1) ** 2
    return _greedy(-16 * apart, truth, -1 - 1e-9)


@dataclass(frozen=True)
class Curve:
    """Detections by falling score: `rows` among those given, and the truth's row that each `matches`, or −1."""

    rows: np.ndarray
    matches: np.ndarray
    scores: np.ndarray
    objects: int

    @property
    def recall(self) -> np.ndarray:
        return np.cumsum(self.matches >= 0) / self.objects

    @property
    def precision(self) -> np.ndarray:
        return np.cumsum(self.matches >= 0) / np.arange(1, len(self.rows) + 1)

    def average_precision(self, points: int | None) -> float:
        """The precision's envelope, at so many even steps of recall, or at every detection."""
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0)
        if points is None:
            return float(envelope[:-1] @ (self.matches >= 0)) / self.objects
        steps = np.linspace(0, 1, points) if points > 11 else np.arange(points) / (points - 1)
        return float(envelope[np.searchsorted(self.recall, steps)].mean())

    def _best_recall(self, allowed: np.ndarray) -> float:
        """A threshold cannot part equal scores."""
        return float(self.recall[allowed & (np.diff(self.scores, append=-np.inf) < 0)].max(initial=0))

    def recall_at_equal_error(self) -> float:
        return self._best_recall(np.arange(len(self.rows)) < self.objects)

    def recall_at(self, false_positives: float) -> float:
        return self._best_recall(np.cumsum(self.matches < 0) <= false_positives + 1e-9)


@dataclass(frozen=True)
class Protocol:
    """`most` detections of a class count in an image, and precision is read at `points` levels of recall."""

    match: Callable[[np.ndarray, Boxes, float], np.ndarray]
    points: int | None = None
    levels: tuple[float, ...] = (0.5,)
    most: int | None = None

    def curve(self, found: Boxes, truth: Boxes, level: float) -> Curve:
        order = np.lexsort((-found.scores, found.images))
        rows, matches, ignored = [np.empty(0, int)], [np.empty(0, int)], truth.difficult | truth.crowd
        for part in np.split(order, np.flatnonzero(np.diff(found.images[order])) + 1) if len(order) else []:
            part, own = part[: self.most], np.flatnonzero(truth.images == found.images[part[0]])
            places = self.match(found.corners[part], truth.take(own), level) if len(own) else np.full(len(part), -1)
            matched = np.append(own, -1)[places]
            counted = ~np.append(ignored, False)[matched]
            rows.append(part[counted])
            matches.append(matched[counted])
        kept = np.concatenate(rows)
        order = np.argsort(-found.scores[kept], kind="stable")
        return Curve(kept[order], np.concatenate(matches)[order], found.scores[kept[order]], int((~ignored).sum()))


PROTOCOLS = {
    "voc07": Protocol(_voc, 11),
    "voc12": Protocol(_voc),
    "coco": Protocol(_coco, 101, tuple(np.linspace(0.5, 0.95, 10).tolist()), 100),
    "uiuc": Protocol(_uiuc),
}
