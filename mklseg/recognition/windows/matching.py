"""Subwindow search on normalised histograms of words: for a patch's nearest match, or with an intersection SVM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from mklseg.features.picture import crop
from mklseg.features.vocabulary import Vocabulary
from mklseg.kernels.pairwise import INTERSECTION, pairwise
from mklseg.learning.losses import hinge
from mklseg.learning.svm.dual import solve
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.search import Histograms, Limits, best_boxes, chi2_to, intersection_svm
from mklseg.recognition.windows.cells import Cells, cells_of
from mklseg.recognition.windows.linear import Extent
from mklseg.support.stored import stored
from mklseg.support.threads import each

_SIDE, _RATIO = 8, 2**0.5


def _histogram(image: Image.Image, vocabulary: Vocabulary, side: float = _SIDE) -> np.ndarray:
    words = cells_of(image.convert("L"), (image.width * image.height) ** 0.5 / side, vocabulary).words
    return np.bincount(words.ravel(), minlength=len(vocabulary.centres)) / words.size


@stored("detection.histogram-search", "vocabulary extents tables biases side most")
@dataclass(frozen=True)
class HistogramSearch:
    """For each class, the tables of its score and a bias."""

    vocabulary: Vocabulary
    extents: list[Extent]
    tables: list[np.ndarray]
    biases: np.ndarray
    side: float = _SIDE
    most: int = 3  # each further box takes another search

    def propose(self, image: Image.Image, count: int) -> Detections:
        grey, found, count = image.convert("L"), [], min(count, self.most)
        pyramid: dict[int, Cells] = {}
        for label, extent in enumerate(self.extents):
            limits, best = Limits((self.side**2 / _RATIO, self.side**2 * _RATIO), extent.aspect, 0.3), Detections()
            for level in reversed(extent.levels(image.size, self.side, _RATIO)):
                cells = pyramid[level] = pyramid.get(level) or cells_of(grey, _RATIO**level, self.vocabulary)
                floor = best.scores[-1] if len(best.scores) >= count else -np.inf
                boxes, values = best_boxes(Histograms(cells.words, self.tables[label]), limits, count, floor=floor)
                best = Detections.joined(
                    [best, Detections(cells.to_image(boxes), np.full(len(boxes), label), values)]
                ).best(count, 0.3)
            found.append(replace(best, scores=best.scores + self.biases[label]))
        return Detections.joined(found)


def search_for(patch: Image.Image, vocabulary: Vocabulary, smallest: float | None, most: int = 1) -> HistogramSearch:
    """Scores are minus the χ² distance to the patch, at half to four times its size."""
    size, aspect = (patch.width * patch.height) ** 0.5, patch.width / patch.height
    extent, side = Extent((smallest or size / 2, 4 * size), (aspect / 1.2, aspect * 1.2)), min(max(size / 4, 6), 20)
    return HistogramSearch(
        vocabulary, [extent], [chi2_to(_histogram(patch, vocabulary, side))], np.zeros(1), side, most
    )


def train_intersection(
    examples: Sequence[Example], extents: list[Extent], vocabulary: Vocabulary, cost: float, seed: int
) -> tuple[HistogramSearch, list[Detections]]:
    """One SVM a class, against random boxes and then against its own mistakes too."""
    rng, rows, labels, model = np.random.default_rng(seed), [], [], None
    corners = [np.sort(rng.random((4, 2, 2)), 1).reshape(4, 4) * np.tile(e.size, 2) + (0, 0, 8, 8) for e in examples]
    found = [Detections(boxes) for boxes in corners]
    for turn in range(2):
        for example, rivals in zip(examples, found, strict=True):
            image, own = example.load(), (example.classes >= 0) & (turn == 0)
            boxes = np.vstack([example.boxes[own], rivals.boxes[example.overlap(rivals.boxes) < 0.3]])
            rows += [_histogram(crop(image, box), vocabulary) for box in boxes]
            labels += [*example.classes[own], *[-1] * (len(boxes) - own.sum())]
        x, tables, biases = np.array(rows), [], []
        gram = pairwise(INTERSECTION, x)
        for positive in np.arange(len(extents))[:, None] == np.array(labels):
            solution = solve(hinge(np.arange(len(x)), positive, cost), gram)
            tables.append(intersection_svm(x[solution.beta != 0], solution.beta[solution.beta != 0]))
            biases.append(np.clip(solution.offsets[0], -1e3, 1e3))
        model = HistogramSearch(vocabulary, extents, tables, np.array(biases))
        found = each(lambda example, model=model: model.propose(example.load(), 2), examples)  # type: ignore[misc]
    assert model is not None
    return model, found
