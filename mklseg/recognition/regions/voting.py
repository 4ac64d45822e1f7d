"""Detection by regions (Gu, Lim, Arbeláez, Malik 2009): matched regions vote for boxes, and exemplars verify them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from PIL import Image

from mklseg.features.mirror import reflect
from mklseg.grouping.contours import Weights
from mklseg.grouping.scene import Scene
from mklseg.recognition import masks
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.regions.bags import Bag, bag_of, cue_mirror
from mklseg.recognition.regions.exemplars import Weighted, nearest_distances, weighted
from mklseg.support.boxes import areas, intersections, iou, with_margin
from mklseg.support.errors import DataError
from mklseg.support.stored import stored
from mklseg.support.threads import each

BOXES = 9  # of each class, left to verify
_REGIONS, _VOTES, _MOST_EXEMPLARS = 200, 1500, 400
_SHARPNESS = 0.02  # the distance over which a vote falls by a factor of e


@stored("detection.exemplar", "source mirrored label box regions learned shape")
@dataclass(frozen=True)
class Exemplar:
    """An object in the image `source`, or its mirror image, with the regions that carry weight."""

    source: str
    mirrored: bool
    label: int
    box: np.ndarray
    regions: Bag
    learned: Weighted
    shape: np.ndarray | None = None


def _inside(regions: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Which regions are a good part of each box: (boxes, regions)."""
    shared = intersections(with_margin(boxes, 0.08), regions)
    return (shared >= 0.9 * areas(regions)) & (areas(regions) >= 0.04 * areas(boxes)[:, None])


def _bag(scene: Scene, size: tuple[int, int], cues: Sequence[str]) -> Bag:
    bag = bag_of(scene, cues, _REGIONS)
    return replace(bag, boxes=bag.boxes * np.tile(np.divide(size, scene.image.size), 2))


def _modes(boxes: np.ndarray, votes: np.ndarray) -> Detections:
    """Mean shift, with boxes that overlap well as the window."""
    modes = boxes[:300]
    for _ in range(4):
        pull = np.maximum(iou(modes, boxes) - 0.55, 0) * votes + 1e-30
        modes = pull @ boxes / pull.sum(1, keepdims=True)
    return Detections(modes, np.zeros(len(modes), int), pull.sum(1)).best(BOXES, 0.4)


@stored("detection.voters", "contours cues exemplars")
@dataclass(frozen=True)
class Voters:
    """`contours` are the weights of the contour network that the exemplars were segmented with."""

    contours: Weights
    cues: tuple[str, ...]
    exemplars: list[Exemplar]

    @cached_property
    def _classes(self) -> dict[int, list[Exemplar]]:
        return {k: [e for e in self.exemplars if e.label == k] for k in sorted({e.label for e in self.exemplars})}

    def _of_class(self, bag: Bag, exemplars: list[Exemplar]) -> Detections:
        owners = np.repeat(np.arange(len(exemplars)), [len(e.regions.boxes) for e in exemplars])
        regions, truths = np.vstack([e.regions.boxes for e in exemplars]), np.array([e.box for e in exemplars])[owners]
        distances = np.maximum(1 - np.vstack([e.regions.descriptors for e in exemplars]) @ bag.descriptors.T, 0)
        scales = (bag.boxes[:, 2:] - bag.boxes[:, :2]) / (regions[:, 2:] - regions[:, :2])[:, None]
        votes = np.concatenate([e.learned.weights for e in exemplars])[:, None] * np.exp(-distances / _SHARPNESS)
        votes *= np.abs(np.log(scales[..., 0] / scales[..., 1])) < -np.log(0.6)
        best = np.argpartition(-votes.ravel(), min(_VOTES, votes.size) - 1)[:_VOTES]
        ours, theirs = np.divmod(best[np.argsort(-votes.ravel()[best])], len(bag.boxes))
        boxes = np.tile(bag.boxes[theirs, :2], 2) + (truths[ours] - np.tile(regions[ours, :2], 2)) * np.tile(
            scales[ours, theirs], 2
        )
        found = _modes(boxes, votes := votes[ours, theirs] / len(exemplars))
        within = [distances[:, inside].min(1, initial=0.5) for inside in _inside(bag.boxes, found.boxes)]
        checks = np.mean([e.learned.similarity(np.array(within)[:, owners == k]) for k, e in enumerate(exemplars)], 0)
        shares = (iou(found.boxes, boxes) ** 6 * votes) @ (owners[ours, None] == np.arange(len(exemplars)))
        return Detections(
            found.boxes,
            found.classes + exemplars[0].label,
            np.log(found.scores * checks + 1e-30),
            {"shares": shares},
        )

    def among(self, bag: Bag, skip: str | None = None) -> list[tuple[Detections, list[Exemplar]]]:
        """Each class's boxes, scored by the log of vote × verification, without the exemplars of the image `skip`."""
        groups = ([e for e in exemplars if e.source != skip] for exemplars in self._classes.values())
        return [(self._of_class(bag, exemplars), exemplars) for exemplars in groups if exemplars]

    def propose(self, image: Image.Image, count: int) -> Detections:
        scene, parts = Scene(image, self.contours), []
        for found, exemplars in self.among(_bag(scene, image.size, self.cues)):
            shares, drawers = found.columns["shares"] + 1e-30, []
            if exemplars[0].shape is not None:
                priors = np.tensordot(shares / shares.sum(1, keepdims=True), np.array([e.shape for e in exemplars]), 1)
                drawers = [partial(masks.drawn, image, prior, scene.hierarchy.tree) for prior in priors]
            parts.append(replace(found, columns={}, masks=drawers))
        return Detections.joined(parts)


def _mirrored(exemplar: Exemplar, flip: np.ndarray) -> Exemplar:
    def turned(boxes: np.ndarray) -> np.ndarray:
        return boxes[..., [2, 1, 0, 3]] * (-1, 1, -1, 1)

    regions = Bag(turned(exemplar.regions.boxes), reflect(exemplar.regions.descriptors, flip))
    return replace(
        exemplar,
        mirrored=True,
        box=turned(exemplar.box),
        regions=regions,
        shape=None if exemplar.shape is None else exemplar.shape[:, ::-1],
    )


def voters_from(
    examples: Sequence[Example], bags: Sequence[Bag], contours: Weights, cues: tuple[str, ...], seed: int
) -> Voters:
    flip, sets, labels, homes, objects = cue_mirror(cues), [], [], [], []
    for home, (example, bag) in enumerate(zip(examples, bags, strict=True)):
        inside = _inside(bag.boxes, example.boxes)
        objects += [(home, k, inside[k]) for k in np.flatnonzero((example.classes >= 0) & inside.any(1))]
        clear = intersections(example.boxes, bag.boxes).sum(0) < 0.2 * areas(bag.boxes)
        for label, rows in zip([*example.classes, -2], [*inside, clear], strict=True):
            if rows.any() and label != -1:  # the rest of an image is a set of no class
                sets.append(np.vstack([bag.descriptors[rows], reflect(bag.descriptors[rows], flip)]))
                labels.append(label)
                homes.append(home)
    if not objects:
        raise DataError("no box holds a region; the objects are too small or too faint for this method")
    others, starts = np.vstack(sets), np.cumsum([0, *map(len, sets[:-1])])

    def learn(home: int, k: int, rows: np.ndarray) -> Exemplar:
        example, bag, away = examples[home], bags[home], np.array(homes) != home
        distances = nearest_distances(bag.descriptors[rows], others, starts)[away]
        learned = weighted(distances, np.array(labels)[away] == example.classes[k])
        kept = np.flatnonzero(learned.weights)
        shape = masks.framed(example.mask(), example.boxes[k]) if example.mask else None
        regions = Bag(bag.boxes[rows][kept], bag.descriptors[rows][kept])
        return Exemplar(
            example.name,
            False,
            int(example.classes[k]),
            example.boxes[k],
            regions,
            replace(learned, weights=learned.weights[kept]),
            shape,
        )

    order, counts, chosen = np.random.default_rng(seed).permutation(len(objects)), np.zeros(max(labels) + 1), []
    for home, k, rows in (objects[place] for place in order):
        counts[examples[home].classes[k]] += 1
        chosen += [(home, k, rows)] * int(counts[examples[home].classes[k]] <= _MOST_EXEMPLARS)
    exemplars = each(lambda item: learn(*item), chosen)
    return Voters(contours, cues, exemplars + [_mirrored(exemplar, flip) for exemplar in exemplars])


def train_voters(
    examples: Sequence[Example], contours: Weights, cues: tuple[str, ...], seed: int
) -> tuple[Voters, list[Detections]]:
    """The detector, and each training image's candidates by the votes of the other images."""
    bags = each(lambda example: _bag(Scene(example.load(), contours), example.size, cues), examples)
    voters = voters_from(examples, bags, contours, cues, seed)
    found = each(
        lambda k: [replace(part, columns={}) for part, _ in voters.among(bags[k], examples[k].name)], range(len(bags))
    )
    return voters, [Detections.joined(parts) for parts in found]
