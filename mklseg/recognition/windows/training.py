"""Trains linear detectors by cutting planes: for structured outputs (Blaschko, Lampert 2008), or as binary SVMs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mklseg.features.mirror import reflect
from mklseg.recognition.examples import IGNORED, Detections, Example
from mklseg.recognition.search import NO_BOXES
from mklseg.recognition.stages import CANDIDATES, Method, Task, Trained
from mklseg.recognition.windows.cells import feature_mirror
from mklseg.recognition.windows.cutting import Constraint, WorkingSet
from mklseg.recognition.windows.extent import class_extents
from mklseg.recognition.windows.linear import Windows
from mklseg.recognition.windows.scales import Scales
from mklseg.recognition.windows.subwindows import Subwindows
from mklseg.support.blas import single_blas
from mklseg.support.boxes import areas, iou, with_margin
from mklseg.support.compatibility import option
from mklseg.support.errors import OptionError
from mklseg.support.messages import note
from mklseg.support.threads import each

_MARGIN = 0.08  # of its surroundings that a window shows on each side of an object
_COST = 1.0
_BACKGROUND = 0.25  # the IoU below which a box counts as no object
_ABSENT = 0.5  # the loss of missing an object, or of finding one in the background
_ROUNDS = 7  # of searching every image, after the one with random rivals
_ROUNDS_ALL_BOXES = 20  # that search gives fewer rivals at a time
_MOST_ACROSS = 48  # cells along the side of its grid, since the boxes grow with the fourth power of this
_BATCH = 40  # images between two solutions
_SETTLED = 0.05  # training ends once a round adds no more constraints than this, for each image and class
_MEAN_IMAGES = 20  # that the mean cell comes from
_KEPT_CELLS = 30_000_000  # of all training images together; the rest are made anew in each round


@dataclass(frozen=True)
class Convergence:
    """The `rounds` of searching every image, the constraints `added` in the last, and how many count as `settled`."""

    rounds: int
    added: int
    settled: float

    def __str__(self) -> str:
        state = "converged" if self.added <= self.settled else "stopped short of convergence"
        return f"cutting planes {state} in round {self.rounds}, which found {self.added} violated constraints"


class Trainer:
    """Fits the mean and the weights of `model`. An output is a window or "absent", whose score is 0."""

    def __init__(self, model: Windows, examples: Sequence[Example], structured: bool, cost: float) -> None:
        self.model = model
        self.examples = examples
        self.structured = structured
        self._working_sets = [WorkingSet(model.weights.shape[1], cost) for _ in model.extents]
        self._scales: dict[int, Scales] = {}
        self._cell_count = 0

    def scales(self, index: int) -> Scales:
        """The cells of a training image."""
        if index in self._scales:
            return self._scales[index]
        scales = self.model.scales(self.examples[index].load())
        self._cell_count += len(scales.words)
        if self._cell_count < _KEPT_CELLS:
            self._scales[index] = scales
        return scales

    def fit(self, seed: int, most_rounds: int = _ROUNDS) -> Convergence:
        """Learn against random windows, and then against the worst ones until few are left."""
        self.model = replace(self.model, mean=self._mean_cell())
        order = np.random.default_rng(seed).permutation(len(self.examples))
        self.learn(order, seed)
        settled = _SETTLED * len(order) * len(self._working_sets)
        for turn in range(most_rounds):
            least_batches = 4 if turn < 2 else 2  # early weights are soon out of date
            batches = min(max(len(order) // _BATCH, least_batches), len(order))
            added = sum(self.learn(batch) for batch in np.array_split(order, batches))
            if added <= settled:
                break
        return Convergence(turn + 1, added, settled)

    def learn(self, batch: np.ndarray, seed: int | None = None) -> int:
        """Add what these images violate, solve again, and count the new constraints. With `seed`, rivals are random."""
        by_image = each(lambda index: self._constraints(index, seed), batch)

        def add(label: int) -> int:
            constraints = [constraint for by_class in by_image for constraint in by_class[label]]
            return self._working_sets[label].add(constraints)

        with single_blas:  # even for one class, as the rounding of BLAS depends on its threads
            counts = each(add, range(len(self._working_sets)))
        self.model.weights[:] = [working.weights for working in self._working_sets]
        return sum(counts)

    def _mean_cell(self) -> np.ndarray:
        """The mean features of the cells of some images and of their mirror images."""
        zero = np.zeros_like(self.model.mean)
        sample = each(self.scales, range(0, len(self.examples), len(self.examples) // _MEAN_IMAGES + 1))
        total = zero.copy()
        count = 0
        for scales in sample:
            everywhere = np.tile([0, len(scales.words)], (len(scales.levels), 1))
            total += scales.pooled(np.arange(len(everywhere)), everywhere, everywhere, zero).sum((0, 1))
            count += len(scales.words)
        total += reflect(total, feature_mirror(self.model.vocabulary))
        return total / np.float32(2 * max(count, 1))

    def _constraints(self, index: int, seed: int | None) -> list[list[Constraint]]:
        """For each class, what this image asks."""
        scales = self.scales(index)
        labels = range(len(self.model.extents))
        if not len(scales.levels):  # the image is smaller than any window
            return [[] for _ in labels]
        rng = None if seed is None else np.random.default_rng([seed, index])
        return [list(self._class_constraints(index, scales, label, rng)) for label in labels]

    def _class_constraints(
        self, index: int, scales: Scales, label: int, rng: np.random.Generator | None
    ) -> Iterator[Constraint]:
        truths = with_margin(self.examples[index].of(label), self.model.margin)
        ignored = with_margin(self.examples[index].of(IGNORED), self.model.margin)
        true_vectors = self._true_vectors(scales, truths)
        for number, vector in enumerate(true_vectors):  # an object beats "absent"
            yield Constraint((index, number), vector, _ABSENT)

        rivals = self._random_windows(scales, rng) if rng else self._worst_windows(scales, label, truths)
        if not len(rivals.boxes):
            return
        counted = iou(rivals.boxes, ignored).max(1, initial=0) <= _BACKGROUND
        windows = rivals.boxes[counted]
        vectors = self.model.vectors(scales, windows, rivals.columns["scale"][counted])
        for window, vector, overlaps in zip(windows, vectors, iou(windows, truths), strict=True):
            if overlaps.max(initial=0) < _BACKGROUND:  # "absent" beats the background
                shares_slack = self.structured and not len(truths)
                yield Constraint(index if shares_slack else (index, *window), -vector, _ABSENT)
            elif self.structured:  # an object beats a window near it, by that window's loss
                nearest = overlaps.argmax()
                yield Constraint((index, nearest), true_vectors[nearest] - vector, 1 - overlaps[nearest])

    def _true_vectors(self, scales: Scales, truths: np.ndarray) -> np.ndarray:
        """Each true window's features, at the level that suits its size best."""
        log_steps = np.log(areas(truths) ** 0.5 / self.model.side)
        misfits = np.abs(log_steps[:, None] - scales.levels * np.log(self.model.ratio))
        return self.model.vectors(scales, truths, misfits.argmin(1))

    def _random_windows(self, scales: Scales, rng: np.random.Generator) -> Detections:
        chosen = rng.choice(len(scales.levels), 3)
        room = np.maximum(scales.shapes[chosen, ::-1] - self.model.side, 0)
        corners = np.rint(rng.random(room.shape) * room)
        windows = scales.to_image(np.hstack([corners, corners + self.model.side]), chosen)
        return Detections(windows, columns={"scale": chosen})

    def _worst_windows(self, scales: Scales, label: int, truths: np.ndarray) -> Detections:
        """The best-scoring windows; for structured outputs, with their loss added."""
        count = 3 + 3 * len(truths)
        return self.model.search(scales, label, count, truths if self.structured else NO_BOXES, floor=-1.0)


def _cells_across(task: Task, margin: float) -> int:
    """The side of a grid on which the median object is as large as `Subwindows` likes, within reason."""
    shares = [
        areas(with_margin(example.boxes[example.classes != IGNORED], margin)) / np.prod(example.size)
        for example in task.examples
    ]
    across = Subwindows.side / np.median(np.concatenate(shares)) ** 0.5
    return int(np.clip(across, Subwindows.across, _MOST_ACROSS))


def untrained(task: Task) -> Windows:
    """A detector for the task's classes, whose mean and weights are zero."""
    margin = 0.0 if task.from_crops else _MARGIN
    depth = len(feature_mirror(task.tools.words))
    parts = (task.tools.words, np.zeros(depth, np.float32), margin, class_extents(task, margin), np.empty(0))
    model = Subwindows(*parts, across=_cells_across(task, margin)) if task.plan.all_boxes else Windows(*parts)
    return replace(model, weights=np.zeros((task.class_count, model.grid**2 * depth + 1), np.float32))


def _train(task: Task, structured: bool) -> Trained:
    plan = task.plan
    if plan.all_boxes and plan.min_size:
        raise OptionError(f"{option('all_boxes')} seeks every size, so it takes no {option('min_size')}")
    trainer = Trainer(untrained(task), task.examples, structured, plan.C or _COST)
    note(str(trainer.fit(plan.seed, _ROUNDS_ALL_BOXES if plan.all_boxes else _ROUNDS)))
    model = trainer.model
    candidates = each(lambda index: model.candidates(trainer.scales(index), CANDIDATES // 2), range(len(task.examples)))
    return Trained(model, candidates)


STRUCTURED = Method(partial(_train, structured=True), takes=("C", "min_size", "all_boxes"))
BINARY = Method(partial(_train, structured=False), takes=("C", "min_size", "all_boxes"))
