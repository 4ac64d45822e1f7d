"""Linear detectors on a spatial pyramid, trained for structured outputs (Blaschko, Lampert 2008) or as binary SVMs.

Each scale of an image is searched for boxes of about one area, so that sums over cells compare across scales.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
from PIL import Image

from mklseg.features import mirror
from mklseg.features.vocabulary import Vocabulary
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.search import Limits, Pyramid, best_boxes, cell_edges
from mklseg.recognition.windows.cells import ORIENTATIONS, Cells, cells_of, feature_mirror
from mklseg.recognition.windows.cutting import Constraint, WorkingSet
from mklseg.support.boxes import areas, iou, with_margin
from mklseg.support.stored import stored
from mklseg.support.threads import each

GRID = 6
SIDE = 13  # the root of a window's area, in cells
RATIO = 2 ** (1 / 3)  # between scales
_BORDER = 2  # cells that a window may overhang by
_MOST_CELLS = 500_000
_KEPT_CELLS = 30_000_000  # of all training images together; the rest are made anew in each round
_BACKGROUND = 0.25  # the IoU below which a box counts as no object
_ROUNDS = 8
_ABSENT = 0.5  # the loss of missing an object, or of finding one in the background


@stored("detection.extent", "size aspect")
@dataclass(frozen=True)
class Extent:
    """The sizes, as roots of areas in pixels, and the aspects that one class's windows may have."""

    size: tuple[float, float]
    aspect: tuple[float, float]

    @classmethod
    def of(cls, boxes: np.ndarray, smallest: float | None = None) -> "Extent":
        """A little beyond the boxes' own, whose rarest extremes are passed over."""
        sizes, aspects = np.sqrt(areas(boxes)), (boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1])
        low, high = np.clip(np.quantile(aspects, [0.02, 0.98]), 1 / 12, 12).tolist()
        least = smallest or max(0.8 * float(np.quantile(sizes, 0.02)), 20)
        return cls((least, 4 * max(float(sizes.max()), least)), (low / 1.12, high * 1.12))

    def levels(self, size: tuple[int, int], side: float = SIDE, ratio: float = RATIO) -> range:
        """The powers of `ratio` that a cell's width takes."""
        least = max(self.size[0] / side, (size[0] * size[1] / _MOST_CELLS) ** 0.5)
        most = min(self.size[1], 1.4 * (size[0] * size[1]) ** 0.5) / side
        return range(round(np.log(least) / np.log(ratio)), round(np.log(most) / np.log(ratio)) + 1)

    @property
    def limits(self) -> Limits:
        return Limits((SIDE**2 / RATIO, SIDE**2 * RATIO), self.aspect)


@cache
def _smoothing() -> np.ndarray:
    """The root of the kernel of a pyramid whose levels all divide the finest, so that one grid carries them all."""
    parts = [np.arange(GRID) * level // GRID for level in (1, 2, 3, 6)]
    same = [(part[:, None] == part) * 1.0 for part in parts]
    values, vectors = np.linalg.eigh(sum(np.kron(s, s) * w for s, w in zip(same, (0.02, 0.06, 0.15, 1), strict=True)))
    return (vectors * np.sqrt(values) @ vectors.T / SIDE).astype(np.float32)


@stored("detection.windows", "vocabulary mean margin extents weights")
@dataclass(frozen=True)
class Windows:
    """`weights` has a row for each class: for each part of the grid a weight for each feature, and then a bias.

    A window is its object's box, grown by `margin`.
    """

    vocabulary: Vocabulary
    mean: np.ndarray
    margin: float
    extents: list[Extent]
    weights: np.ndarray

    def pyramid(self, image: Image.Image) -> dict[int, Cells]:
        grey, levels = image.convert("L"), sorted({k for extent in self.extents for k in extent.levels(image.size)})
        return {level: cells_of(grey, RATIO**level, self.vocabulary, _BORDER) for level in levels}

    def search(
        self,
        pyramid: dict[int, Cells],
        size: tuple[int, int],
        label: int,
        count: int,
        truths: np.ndarray,
        floor: float = -np.inf,
    ) -> Detections:
        """The best windows of a class, each with its level; loss-augmented if there are `truths`."""
        weights, bias, parts = (
            self.weights[label, :-1].reshape(GRID**2, -1).T @ _smoothing(),
            self.weights[label, -1],
            [],
        )
        for level in self.extents[label].levels(size):
            cells = pyramid[level]
            score = Pyramid(cells.planes(weights, self.mean), (GRID,))
            boxes, values = best_boxes(score, self.extents[label].limits, count, cells.to_grid(truths), floor - bias)
            parts.append(
                Detections(
                    cells.to_image(boxes),
                    np.full(len(boxes), label),
                    values + bias,
                    {"level": np.full(len(boxes), level)},
                )
            )
        return Detections.joined(parts).best(count, 0.55)

    def candidates(self, pyramid: dict[int, Cells], size: tuple[int, int], count: int) -> Detections:
        found = Detections.joined(
            [self.search(pyramid, size, k, count, np.empty((0, 4))) for k in range(len(self.extents))]
        )
        return Detections(with_margin(found.boxes, -self.margin / (1 + 2 * self.margin)), found.classes, found.scores)

    def propose(self, image: Image.Image, count: int) -> Detections:
        return self.candidates(self.pyramid(image), image.size, count)

    def vector(self, cells: Cells, window: np.ndarray) -> np.ndarray:
        """A window's features, averaged with their mirror image, so that one model serves both ways of facing."""
        x0, y0, x1, y1 = np.rint(cells.to_grid(window)).astype(int)
        down, across = (
            np.clip(cell_edges(y0, y1, GRID), 0, len(cells.words)),
            np.clip(cell_edges(x0, x1, GRID), 0, cells.words.shape[1]),
        )
        sums = (_smoothing() @ cells.pooled(down, across, self.mean)).ravel()
        return np.append((sums + sums[_flip(self.vocabulary)]) / 2, np.float32(1))


@lru_cache(4)
def _flip(vocabulary: Vocabulary) -> np.ndarray:
    return mirror.nested(mirror.cells(GRID, GRID), feature_mirror(vocabulary)) - 1


class _Trainer:
    def __init__(self, model: Windows, examples: Sequence[Example], structured: bool) -> None:
        self.model, self.examples, self.structured = model, examples, structured
        self._pyramids: dict[int, dict[int, Cells]] = {}
        self._cells = 0

    def pyramid(self, index: int) -> dict[int, Cells]:
        if index in self._pyramids:
            return self._pyramids[index]
        pyramid = self.model.pyramid(self.examples[index].load())
        self._cells += sum(cells.words.size for cells in pyramid.values())
        if self._cells < _KEPT_CELLS:
            self._pyramids[index] = pyramid
        return pyramid

    def constraints(self, index: int, rng: np.random.Generator | None) -> list[list[Constraint]]:
        """For each class, what this image asks. With `rng`, the rivals are random windows instead of the worst."""
        pyramid = self.pyramid(index)
        return [list(self._of_class(index, pyramid, k, rng)) if pyramid else [] for k in range(len(self.model.extents))]

    def _random(self, pyramid: dict[int, Cells], rng: np.random.Generator) -> Detections:
        levels = rng.choice(list(pyramid), 3)
        corners = np.rint(
            [rng.random(2) * np.maximum(np.subtract(pyramid[k].words.shape[::-1], SIDE), 0) for k in levels]
        )
        boxes = [
            pyramid[k].to_image(np.append(corner, corner + SIDE)) for k, corner in zip(levels, corners, strict=True)
        ]
        return Detections(np.array(boxes), columns={"level": levels})

    def _of_class(
        self, index: int, pyramid: dict[int, Cells], label: int, rng: np.random.Generator | None
    ) -> Iterator[Constraint]:
        model, example = self.model, self.examples[index]
        truths, unsure = (with_margin(example.of(k), model.margin) for k in (label, -1))
        levels = np.array(list(pyramid))
        levels = levels[np.abs(np.log(areas(truths) ** 0.5 / SIDE)[:, None] - levels * np.log(RATIO)).argmin(1)]
        vectors = [model.vector(pyramid[level], box) for level, box in zip(levels, truths, strict=True)]
        yield from (Constraint((index, k), vector, _ABSENT) for k, vector in enumerate(vectors))
        if rng:
            rivals = self._random(pyramid, rng)
        else:  # the binary baseline only steers clear of its objects
            rivals = model.search(
                pyramid, example.size, label, 3 + 3 * len(truths), truths[: None if self.structured else 0], -1.0
            )
        tables = iou(rivals.boxes, truths)
        for row, (box, table) in enumerate(zip(rivals.boxes, tables, strict=True)):
            if iou(box[None], unsure).max(initial=0) > _BACKGROUND:
                continue
            vector = model.vector(pyramid[rivals.columns["level"][row]], box)
            if table.max(initial=0) < _BACKGROUND:  # to be compared with "absent", whose score is 0
                yield Constraint(index if self.structured and not len(truths) else (index, *box), -vector, _ABSENT)
            elif self.structured:
                yield Constraint((index, table.argmax()), vectors[table.argmax()] - vector, 1 - table.max())


def train_windows(
    examples: Sequence[Example],
    extents: list[Extent],
    vocabulary: Vocabulary,
    margin: float,
    structured: bool,
    cost: float,
    seed: int,
    count: int,
) -> tuple[Windows, list[Detections]]:
    """The detector, and its `count` best candidates of each class in each training image."""
    depth = ORIENTATIONS + len(vocabulary.centres)
    model = Windows(
        vocabulary,
        np.zeros(depth, np.float32),
        margin,
        extents,
        np.zeros((len(extents), GRID**2 * depth + 1), np.float32),
    )
    trainer, sets = _Trainer(model, examples, structured), [WorkingSet(model.weights.shape[1], cost) for _ in extents]
    sample = [
        cells
        for pyramid in each(trainer.pyramid, range(0, len(examples), len(examples) // 20 + 1))
        for cells in pyramid.values()
    ]
    if sample:
        sums = np.sum(
            [c.pooled(np.array([0, len(c.words)]), np.array([0, c.words.shape[1]]), model.mean)[0] for c in sample], 0
        )
        sums += mirror.reflect(sums, feature_mirror(vocabulary))
        trainer.model = model = replace(model, mean=sums / np.float32(2 * sum(cells.words.size for cells in sample)))

    def learn(batch: np.ndarray, first: bool) -> int:
        found = each(lambda k: trainer.constraints(k, np.random.default_rng([seed, k]) if first else None), batch)
        counts = each(lambda k: sets[k].add([c for image in found for c in image[k]]), range(len(sets)))
        model.weights[:] = [working.weights for working in sets]
        return sum(counts)

    learn(order := np.random.default_rng(seed).permutation(len(examples)), first=True)
    for turn in range(1, _ROUNDS):
        batches = np.array_split(order, min(max(len(order) // 40, 4 if turn < 3 else 2), len(order)))
        added = sum(learn(batch, first=False) for batch in batches)
        if added <= 0.05 * len(examples) * len(sets):
            break
    return model, each(lambda k: model.candidates(trainer.pyramid(k), examples[k].size, count), range(len(examples)))
