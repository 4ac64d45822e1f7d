"""Subwindow search on normalised histograms of words: for a patch's nearest match, or with an intersection SVM."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from PIL import Image

from mklseg.features.picture import crop
from mklseg.features.vocabulary import Vocabulary
from mklseg.kernels import pairwise
from mklseg.learning.losses import hinge
from mklseg.learning.svm.dual import solve
from mklseg.recognition.examples import IGNORED, Detections, Example
from mklseg.recognition.search import Histograms, best_boxes, chi2_to, intersection_svm
from mklseg.recognition.stages import Method, Stage, Task, Trained
from mklseg.recognition.windows.cells import CellDescriber, Cells
from mklseg.recognition.windows.extent import Extent, class_extents
from mklseg.support.stored import stored
from mklseg.support.threads import each

_COST = 10.0
_BACKGROUND = 0.3  # the IoU below which a box counts as no object
_QUERY_ASPECT_SLACK = 1.2


@stored("detection.histogram-search", "vocabulary extents tables biases side most describer ratio overlap")
@dataclass(frozen=True)
class HistogramSearch(Stage):
    """For each class, an extent, the tables of its score (see `Histograms`) and a bias."""

    vocabulary: Vocabulary
    extents: list[Extent]
    tables: list[np.ndarray]
    biases: np.ndarray
    side: float = 8  # the root of a box's area, in cells
    most: int = 3  # boxes of a class; each takes another search
    describer: CellDescriber = field(default_factory=CellDescriber)
    ratio: float = 2**0.5  # between scales
    overlap: float = 0.3  # the most IoU between boxes

    def histogram(self, patch: Image.Image) -> np.ndarray:
        """The share of each word in a patch, at the scale where the search would meet it: (words,)."""
        step = (patch.width * patch.height) ** 0.5 / self.side
        words = self.describer.describe(patch.convert("L"), step, self.vocabulary).words
        return np.bincount(words.ravel(), minlength=len(self.vocabulary.centres)) / words.size

    def propose(self, image: Image.Image, count: int) -> Detections:
        """The best boxes of each class: `count`, or `most` if that is fewer."""
        grey = image.convert("L")

        @cache
        def cells_at(level: int) -> Cells:
            return self.describer.describe(grey, self.ratio**level, self.vocabulary)

        count = min(count, self.most)
        found = [self._search(cells_at, image.size, label, count) for label in range(len(self.extents))]
        return Detections.joined(found)

    def _search(self, cells_at: Callable[[int], Cells], size: tuple[int, int], label: int, count: int) -> Detections:
        """Coarse levels come first: they are cheap, and their scores prune the finer ones."""
        extent = self.extents[label]
        limits = extent.limits(self.side, self.ratio, self.overlap)
        best = Detections()
        for level in reversed(extent.levels(size, self.side, self.ratio)):
            cells = cells_at(level)
            floor = best.scores[-1] if len(best.scores) >= count else -np.inf
            boxes, values = best_boxes(Histograms(cells.words, self.tables[label]), limits, count, floor=floor)
            found = Detections(cells.to_image(boxes), np.full(len(boxes), label), values)
            best = Detections.joined([best, found]).best(count, self.overlap)
        return replace(best, scores=best.scores + self.biases[label])


def search_for(patch: Image.Image, vocabulary: Vocabulary, smallest: float | None, most: int = 1) -> HistogramSearch:
    """A search whose scores are minus the χ² distance to the patch, at half to four times its size."""
    size = (patch.width * patch.height) ** 0.5
    aspect = patch.width / patch.height
    extent = Extent((smallest or size / 2, 4 * size), (aspect / _QUERY_ASPECT_SLACK, aspect * _QUERY_ASPECT_SLACK))
    side = min(max(size / 4, 6), 20)
    search = HistogramSearch(vocabulary, [extent], [], np.zeros(1), side, most)
    return replace(search, tables=[chi2_to(search.histogram(patch))])


def _random_boxes(example: Example, rng: np.random.Generator) -> Detections:
    """Four boxes, each at least 8 pixels a side."""
    shares = np.sort(rng.random((4, 2, 2)), 1).reshape(4, 4)
    return Detections(shares * np.tile(example.size, 2) + (0, 0, 8, 8))


def _fitted(search: HistogramSearch, histograms: np.ndarray, labels: np.ndarray, cost: float) -> HistogramSearch:
    """The search with one SVM for each class, against all other rows."""
    gram = pairwise.pairwise(pairwise.INTERSECTION, histograms)
    tables = []
    biases = []
    for label in range(len(search.extents)):
        solution = solve(hinge(np.arange(len(labels)), labels == label, cost), gram)
        support = solution.beta != 0
        tables.append(intersection_svm(histograms[support], solution.beta[support]))
        biases.append(np.clip(solution.offsets[0], -1e3, 1e3))  # without negatives, the bias is unbounded
    return replace(search, tables=tables, biases=np.array(biases))


def _candidates(search: HistogramSearch, task: Task) -> list[Detections]:
    return each(lambda example: search.propose(example.load(), 2), task.examples)


def _train(task: Task) -> Trained:
    """Learn against random boxes, and then against the search's own mistakes too."""
    search = HistogramSearch(task.tools.words, class_extents(task, 0), [], np.empty(0))
    rng = np.random.default_rng(task.plan.seed)
    candidates = [_random_boxes(example, rng) for example in task.examples]
    histograms = []
    labels = []
    for first_round in (True, False):
        for example, rivals in zip(task.examples, candidates, strict=True):
            objects = np.flatnonzero(example.classes != IGNORED) if first_round else np.empty(0, int)
            background = rivals.boxes[example.overlap(rivals.boxes) < _BACKGROUND]
            image = example.load()
            histograms += [search.histogram(crop(image, box)) for box in (*example.boxes[objects], *background)]
            labels += [*example.classes[objects], *np.full(len(background), -1)]
        search = _fitted(search, np.array(histograms), np.array(labels), task.plan.C or _COST)
        candidates = _candidates(search, task)
    return Trained(search, candidates)


INTERSECTION = Method(_train, takes=("C", "min_size"))
