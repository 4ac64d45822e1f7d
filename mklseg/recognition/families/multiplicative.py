"""A family of detectors from one SVM on k_pose × k_image (Yuan, Thangali, Ablavsky, Sclaroff 2008).

k_image is linear on HOG, so each member is one vector and the family is one matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from mklseg.features.picture import crop, normalised, unit
from mklseg.kernels.pairwise import squared_distances
from mklseg.learning.losses import hinge
from mklseg.learning.svm.dual import solve
from mklseg.metrics.poses import Poses
from mklseg.recognition import masks
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.windows.cells import CELL, gradient_cells
from mklseg.recognition.windows.linear import Extent
from mklseg.support.boxes import iou, with_margin
from mklseg.support.errors import DataError, some
from mklseg.support.stored import stored
from mklseg.support.threads import each

_SIDE, _RATIO, _BORDER = 12, 2 ** (1 / 5), 3
_MOST_MEMBERS, _MOST_POSITIVES, _NEW = 800, 5000, 1500
_ROUNDS = 5
_FAR, _NEAR = 0.001, 0.01  # the k_pose below which two poses are far apart, and above which they are near
_NUDGES = 0.03 * np.array([(x - k, y - k, x + k, y + k) for x, y, k in product((-1, 0, 1), repeat=3)])


def _hog(grey: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(CELL // 2, length, CELL) for length in grey.shape)
    return gradient_cells(grey, rows, columns)


@stored("detection.frame", "shape margin extent")
@dataclass(frozen=True)
class Frame:
    """Windows have `shape` rows and columns of cells. One holds an object's box, and then grows by `margin`."""

    shape: tuple[int, int]
    margin: float
    extent: Extent

    def around(self, boxes: np.ndarray) -> np.ndarray:
        cell = ((boxes[:, 2:] - boxes[:, :2]) / self.shape[::-1]).max(1, keepdims=True)
        centres, half = (boxes[:, 2:] + boxes[:, :2]) / 2, cell * self.shape[::-1] / 2
        return with_margin(np.hstack([centres - half, centres + half]), self.margin)

    def describe(self, grey: Image.Image, window: np.ndarray) -> np.ndarray:
        rows, columns = self.shape
        wider = window + 2 * (window - np.roll(window, 2)) / (columns, rows, columns, rows)
        cells = _hog(
            unit(crop(grey, wider).resize((CELL * (columns + 4), CELL * (rows + 4)), Image.Resampling.BILINEAR))
        )
        return cells[2:-2, 2:-2].ravel() / np.float32(_SIDE)

    def windows(self, image: Image.Image) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every window's box and features, a band at a time."""
        grey, (rows, columns) = image.convert("L"), self.shape
        for level in self.extent.levels(image.size, _SIDE, _RATIO):
            counts = np.maximum(np.rint(np.array(image.size) / _RATIO**level), 1).astype(int)
            small = unit(
                grey.resize((CELL * int(counts[0]), CELL * int(counts[1])), Image.Resampling.BILINEAR, reducing_gap=2)
            )
            cells, step = (
                _hog(np.pad(small, CELL * _BORDER, mode="edge")) / np.float32(_SIDE),
                np.tile(image.size / counts, 2),
            )
            if len(cells) < rows or cells.shape[1] < columns:
                continue
            views = sliding_window_view(cells, (rows, columns, cells.shape[2]))[:, :, 0]
            for top in range(0, len(views), band := 2000 // views.shape[1] + 1):
                y, x = np.indices(views[top : top + band].shape[:2]).reshape(2, -1) + np.array([[top], [0]]) - _BORDER
                yield np.column_stack([x, y, x + columns, y + rows]) * step, views[top : top + band].reshape(len(x), -1)


@stored("detection.family", "frame weights biases classes boxes columns poses sources nearness shares features shapes")
@dataclass(frozen=True)
class Family:
    """Each member has `weights`, a bias, a class, a pose, its object's box as shares of the window, and a source image.

    `nearness` is k_pose between members. `shares` is α·k_pose for the positive support vectors, whose `features` and
    `shapes`, their masks, are kept only to draw masks.
    """

    frame: Frame
    weights: np.ndarray
    biases: np.ndarray
    classes: np.ndarray
    boxes: np.ndarray
    columns: Poses
    poses: np.ndarray
    sources: list[str]
    nearness: np.ndarray
    shares: np.ndarray | None = None
    features: np.ndarray | None = None
    shapes: np.ndarray | None = None

    def _mask(self, image: Image.Image, member: int, window: np.ndarray, box: np.ndarray) -> np.ndarray:
        assert self.shares is not None and self.features is not None and self.shapes is not None
        parts = self.shares[member] * (self.features @ self.frame.describe(image.convert("L"), window) + 1e-6) + 1e-30
        return masks.drawn(image, np.tensordot(parts / parts.sum(), self.shapes, 1), None, box)

    def propose(self, image: Image.Image, count: int, near: int | None = None) -> Detections:
        """Each window takes its best member: of all, or of those whose pose is `near` that member's."""
        members = np.arange(len(self.biases)) if near is None else np.flatnonzero(self.nearness[near] > _NEAR)
        weights, grey = np.ascontiguousarray(self.weights[members].T), image.convert("L")

        def best_of(windows: np.ndarray, features: np.ndarray, most: int) -> Detections:
            scores = features @ weights + self.biases[members]
            rows = np.argsort(-scores.max(1))[:most]
            best, windows = members[scores[rows].argmax(1)], windows[rows]
            boxes = np.tile(windows[:, :2], 2) + self.boxes[best] * np.tile(windows[:, 2:] - windows[:, :2], 2)
            return Detections(
                boxes, self.classes[best], scores[rows].max(1).astype(float), {"member": best, "window": windows}
            )

        found = Detections.joined([best_of(*band, 20 * count) for band in self.frame.windows(image)]).best(
            count // 2 + 1, 0.45
        )
        if not len(found.boxes):
            return found
        # A whole cell's error in place can pass for a change of pose, so likely windows are nudged.
        likely = found.columns["window"][: max(np.count_nonzero(found.scores > 0), 1)]
        nudged = (window + _NUDGES * np.tile(window[2:] - window[:2], 2) for window in likely)
        parts = [best_of(windows, np.array([self.frame.describe(grey, w) for w in windows]), 1) for windows in nudged]
        found = Detections.joined([*parts, found.take(np.arange(len(likely), len(found.boxes)))])
        best = found.columns["member"]
        drawers = [partial(self._mask, image, *pair) for pair in zip(best, found.columns["window"], strict=True)]
        columns = dict(zip(self.columns.names, self.poses[best].T, strict=True)) | found.columns
        return replace(
            found,
            columns=columns | {"mode": np.array(self.sources)[best]},
            masks=() if self.shapes is None else drawers,
        )


def _medoids(weights: np.ndarray, count: int) -> np.ndarray:
    """Cluster the detectors by the angles between them, and keep the most central of each cluster."""
    from scipy.cluster import hierarchy

    if len(weights) <= count:
        return np.arange(len(weights))
    units = normalised(weights)
    cosines, rows = units @ units.T, np.arange(len(weights))
    steps = hierarchy.linkage(np.sqrt(np.maximum(2 - 2 * cosines[np.triu_indices(len(rows), 1)], 0)), "ward")
    labels = hierarchy.fcluster(steps, count, "maxclust")
    return np.sort(
        [rows[labels == k][cosines[np.ix_(labels == k, labels == k)].sum(1).argmax()] for k in np.unique(labels)]
    )


class _Bootstrap:
    """The tuples of a window and a member so far, and the family that they give. A constant feature joins the HOG."""

    def __init__(self, x: np.ndarray, members: np.ndarray, nearness: np.ndarray, cost: float) -> None:
        self.x, self.members, self.nearness, self.cost, self.count = x, members, nearness, cost, len(x)
        self.mean, self.beta = x.mean(0), np.zeros(len(x))

    def add(self, x: np.ndarray, members: np.ndarray) -> None:
        kept = (self.beta != 0) | (np.arange(len(self.x)) < self.count)
        self.x, self.members = np.vstack([self.x[kept], x]), np.append(self.members[kept], members)
        centred, rows = self.x - self.mean, np.arange(len(self.x))
        gram, positive = (
            (centred @ centred.T + 1) * self.nearness[self.members].take(self.members, 1),
            rows < self.count,
        )
        dual = hinge(rows, positive, self.cost)
        solution = solve(dual, gram, 0.01, np.append(self.beta[kept], np.zeros(len(x))))
        self.beta = solution.beta
        self.shares = self.nearness[:, self.members] * self.beta.astype(np.float32)
        self.weights = self.shares @ centred
        self.biases = (solution.offsets[0] + self.shares.sum(1) - self.weights @ self.mean).astype(np.float32)

    def mistakes(
        self, frame: Frame, example: Example, most: int, rng: np.random.Generator | None
    ) -> list[tuple[float, np.ndarray, int]]:
        """The background windows that some member likes best, or random ones."""
        found, truths = [], frame.around(example.boxes)
        for windows, features in frame.windows(example.load()):
            features = features[iou(windows, truths).max(1, initial=0) < 0.4]
            scores = rng.random((len(features), len(self.nearness))) if rng else features @ self.weights.T + self.biases
            found += [
                (scores[k].max(), features[k].copy(), scores[k].argmax())
                for k in np.argsort(-scores.max(1))[: most // 2 + 1]
            ]
        return sorted(found, key=lambda item: -item[0])[:most]


def _pose_kernel(
    x: np.ndarray, classes: np.ndarray, points: np.ndarray | None, width: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positives that stand for members, each positive's member, and k_pose between members."""
    first = members = np.arange(len(x))
    if points is not None:
        _, first, members = np.unique(
            np.column_stack([classes, points.round(6) + 0]), axis=0, return_index=True, return_inverse=True
        )
    apart = squared_distances(*[(x if points is None else points)[first]] * 2)
    np.fill_diagonal(apart, 0)
    scale = 2 * (0.75 * width) ** 2 if points is not None else 0.25 * width**2 * apart.mean()
    return (
        first,
        members,
        (np.exp(-apart / (scale + 1e-9)) * (classes[first, None] == classes[first])).astype(np.float32),
    )


def train_family(
    examples: Sequence[Example],
    columns: Poses,
    margin: float,
    smallest: float | None,
    modes: int | None,
    by_image: bool,
    sharing: float,
    cost: float,
    seed: int,
) -> Family:
    """With `by_image`, k_pose compares HOG, and only the modes need poses. At a `sharing` of 0, none share."""
    objects = [(e, k) for e in examples for k in np.flatnonzero(e.classes >= 0)]
    if len(objects) > _MOST_POSITIVES:
        raise DataError(f"has {len(objects)} objects, and the limit for this method is {_MOST_POSITIVES}; list fewer")
    if all(example.is_crop for example in examples):
        raise DataError(
            "every box fills its image, so there is no background to learn from; add images without objects"
        )
    boxes, classes = np.array([e.boxes[k] for e, k in objects]), np.array([e.classes[k] for e, k in objects])
    poses = np.array([e.poses[k] if e.poses is not None else [] for e, k in objects], float)
    aspect = float(np.clip(np.median((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1])), 1 / 9, 9)) ** 0.5
    frame = Frame((round(_SIDE / aspect), round(_SIDE * aspect)), margin, Extent((1, 1), (1, 1)))
    windows, rng = frame.around(boxes), np.random.default_rng(seed)
    frame = replace(frame, extent=Extent.of(windows, smallest))
    x = np.array(each(lambda k: frame.describe(objects[k][0].load().convert("L"), windows[k]), range(len(objects))))
    first, members, nearness = _pose_kernel(x, classes, None if by_image else columns.embedded(poses), sharing)
    svm = _Bootstrap(x, members, nearness, cost)

    def mistakes(first: bool) -> list[list[tuple[float, np.ndarray, int]]]:
        part = rng.permutation(len(examples))[: 30 if first else 100]
        return each(
            lambda k: svm.mistakes(
                frame, examples[k], _NEW // len(part), np.random.default_rng([seed, k]) if first else None
            ),
            part,
        )

    for turn in range(_ROUNDS):
        found = mistakes(first=turn == 0)
        tuples = [(features, member) for image in found for score, features, member in image if score > -0.95]
        if turn and sharing:  # an object is also a negative for the best member that is far from its pose
            scores = np.where(nearness[members] < _FAR, x @ svm.weights.T + svm.biases, -np.inf)
            tuples += [(x[k], scores[k].argmax()) for k in np.flatnonzero(scores.max(1) > -0.95)]
        if not tuples and not turn:
            raise DataError(
                "no window lies clear of the objects, so there is no background; add images without objects"
            )
        if tuples:
            svm.add(*map(np.array, zip(*tuples, strict=True)))
    kept = _medoids(svm.weights, modes or _MOST_MEMBERS)
    sources = [objects[k][0].name for k in first[kept]]
    if unlabelled := [name for name, pose in zip(sources, poses[first[kept]], strict=True) if np.isnan(pose).any()]:
        raise DataError(f"these modes need a pose: {some(unlabelled, len(unlabelled))}")
    relative = (boxes - np.tile(windows[:, :2], 2)) / np.tile(windows[:, 2:] - windows[:, :2], 2)
    blend = normalised(nearness[kept][:, members], 1)
    family = Family(
        frame,
        svm.weights[kept],
        svm.biases[kept],
        classes[first[kept]],
        blend @ relative,
        columns,
        poses[first[kept]],
        sources,
        nearness[np.ix_(kept, kept)],
    )
    if objects[0][0].mask is None:
        return family
    support = np.flatnonzero(svm.beta > 0)
    shapes = np.array([masks.framed(objects[k][0].mask(), boxes[k]) for k in support])  # type: ignore[misc]
    return replace(
        family, shares=svm.shares[np.ix_(kept, support)] * blend[:, support], features=x[support], shapes=shapes
    )
