"""Detection by regions (Gu, Lim, Arbeláez, Malik 2009): matched regions vote for boxes, and exemplars verify them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PIL import Image

from mklseg.features.picture import crop
from mklseg.grouping.contours import Weights
from mklseg.grouping.scene import Scene
from mklseg.kernels.pairwise import squared_distances
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.masks import MaskTransfer
from mklseg.recognition.regions.bags import Bag, BagSettings, bag_of
from mklseg.recognition.regions.exemplars import LearnedDistance
from mklseg.recognition.stages import Sketch, Stage
from mklseg.support.boxes import areas, intersections, iou, sizes, with_margin
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored

_SKETCH_SIDE = 240
_SKETCH_MARGIN = 0.125


@stored("detection.exemplar", "source mirrored label box regions learned shape verifier")
@dataclass(frozen=True)
class Exemplar:
    """An object in the image `source`, or its mirror image, with the regions that carry weight.

    `learned` weighs the regions' votes, and `verifier`, if there is one, takes its place in verification. `shape` is
    the object's mask, as a `MaskTransfer.prior`.
    """

    source: str
    mirrored: bool
    label: int
    box: np.ndarray
    regions: Bag
    learned: LearnedDistance
    shape: np.ndarray | None = None
    verifier: LearnedDistance | None = None


@dataclass(frozen=True)
class Votes:
    """Boxes, (votes, 4), strongest first, with their `strengths` and the exemplars that cast them, both (votes,)."""

    boxes: np.ndarray
    strengths: np.ndarray
    voters: np.ndarray


def _distances(exemplars: Sequence[Exemplar], bag: Bag) -> np.ndarray:
    """Hellinger's squared distances, (all the exemplars' regions, the bag's regions)."""
    descriptors = np.vstack([exemplar.regions.descriptors for exemplar in exemplars])
    return np.maximum(1 - descriptors @ bag.descriptors.T, 0)


def _places(regions: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The regions' boxes, (n, 4), as shares of one box, (4,), or of a box each, (n, 4)."""
    return (regions - np.tile(boxes[..., :2], 2)) / np.tile(sizes(boxes), 2)


@stored(
    "detection.voting",
    "votes sharpness least_aspect seeds shifts window boxes overlap margin least_inside least_share unmatched power"
    " position vote_power",
)
@dataclass(frozen=True)
class Voting:
    """How one class's exemplars find their objects in a bag of regions."""

    votes: int = 1500  # the strongest that count
    sharpness: float = 0.02  # the distance over which a vote falls by a factor of e
    least_aspect: float = 0.6  # two regions match only if their aspects are within this factor
    seeds: int = 300  # the strongest votes, where mean shift starts
    shifts: int = 4
    window: float = 0.55  # the IoU above which a vote pulls a mode
    boxes: int = 9  # modes that are left to verify
    overlap: float = 0.4  # the most IoU between them
    margin: float = 0.08  # a region is part of a box if the box, grown by this,
    least_inside: float = 0.9  # holds this much of it,
    least_share: float = 0.04  # and it has this much of the box's area
    unmatched: float = 0.5  # the most distance that verification counts
    power: int = 6  # of a vote's IoU with a box, in its exemplar's share of that box's mask
    position: float = 0.0  # in verification, the weight of the squared distance between regions' places in their boxes
    vote_power: float = 1.0  # of the vote, in a box's score

    def parts(self, regions: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Which regions are a good part of each box: (regions, 4) and (boxes, 4) to (boxes, regions)."""
        shared = intersections(with_margin(boxes, self.margin), regions)
        is_inside = shared >= self.least_inside * areas(regions)
        is_large = areas(regions) >= self.least_share * areas(boxes)[:, None]
        return is_inside & is_large

    def detect(self, bag: Bag, exemplars: Sequence[Exemplar]) -> Detections:
        """Boxes scored by log(vote × verification). The column "shares", (boxes, exemplars), says who voted."""
        votes = self._cast(bag, exemplars)
        modes = self._modes(votes)
        pairs = zip(exemplars, self.within(bag, exemplars, modes.boxes), strict=True)
        similarities = [(exemplar.verifier or exemplar.learned).similarity(distances) for exemplar, distances in pairs]
        scores = np.log(modes.scores**self.vote_power * np.mean(similarities, 0) + 1e-30)

        support = iou(modes.boxes, votes.boxes) ** self.power * votes.strengths
        shares = support @ (votes.voters[:, None] == np.arange(len(exemplars)))
        return Detections(modes.boxes, np.full(len(scores), exemplars[0].label), scores, {"shares": shares})

    def within(self, bag: Bag, exemplars: Sequence[Exemplar], boxes: np.ndarray) -> list[np.ndarray]:
        """For each exemplar, the distance from its regions to the nearest part of each box: (boxes, its regions)."""
        counts = [len(exemplar.regions.boxes) for exemplar in exemplars]
        regions = np.vstack([exemplar.regions.boxes for exemplar in exemplars])
        places = _places(regions, np.repeat([exemplar.box for exemplar in exemplars], counts, 0))
        distances = _distances(exemplars, bag)
        nearest = np.empty((len(boxes), len(regions)), np.float32)
        for row, box, part in zip(nearest, boxes, self.parts(bag.boxes, boxes), strict=True):
            misplacement = squared_distances(_places(bag.boxes[part], box), places).T
            row[:] = (distances[:, part] + self.position * misplacement).min(1, initial=self.unmatched)
        return np.split(nearest, np.cumsum(counts)[:-1], axis=1)

    def _cast(self, bag: Bag, exemplars: Sequence[Exemplar]) -> Votes:
        """The shift and scales that take an exemplar's region to one of the image carry the exemplar's box along."""
        owners = np.repeat(np.arange(len(exemplars)), [len(exemplar.regions.boxes) for exemplar in exemplars])
        regions = np.vstack([exemplar.regions.boxes for exemplar in exemplars])
        weights = np.concatenate([exemplar.learned.weights for exemplar in exemplars])
        scales = sizes(bag.boxes) / sizes(regions)[:, None]
        strengths = weights[:, None] * np.exp(-_distances(exemplars, bag) / self.sharpness)
        strengths *= np.abs(np.log(scales[..., 0] / scales[..., 1])) < -np.log(self.least_aspect)

        flat = strengths.ravel()
        strongest = np.argpartition(-flat, min(self.votes, flat.size) - 1)[: self.votes]
        strongest = strongest[np.argsort(-flat[strongest])]
        sources, targets = np.divmod(strongest, len(bag.boxes))
        objects = np.array([exemplar.box for exemplar in exemplars])[owners[sources]]
        offsets = objects - np.tile(regions[sources, :2], 2)
        boxes = np.tile(bag.boxes[targets, :2], 2) + offsets * np.tile(scales[sources, targets], 2)
        return Votes(boxes, flat[strongest] / len(exemplars), owners[sources])

    def _modes(self, votes: Votes) -> Detections:
        """Mean shift, with boxes that overlap well as the window."""
        modes = votes.boxes[: self.seeds]
        for _ in range(self.shifts):
            pull = np.maximum(iou(modes, votes.boxes) - self.window, 0) * votes.strengths + 1e-30
            modes = pull @ votes.boxes / pull.sum(1, keepdims=True)
        return Detections(modes, np.zeros(len(modes), int), pull.sum(1)).best(self.boxes, self.overlap)


@stored("detection.voters", "contours cues exemplars regions bags voting masks")
@dataclass(frozen=True)
class Voters(Stage):
    """`contours` are the weights of the contour network that the exemplars were segmented with."""

    contours: Weights
    cues: tuple[str, ...]
    exemplars: list[Exemplar]
    regions: int = 200  # of an image
    bags: BagSettings = field(default_factory=BagSettings)
    voting: Voting = field(default_factory=Voting)
    masks: MaskTransfer = field(default_factory=MaskTransfer)

    @cached_property
    def by_class(self) -> list[list[Exemplar]]:
        """The exemplars of each class that has any."""
        labels = sorted({exemplar.label for exemplar in self.exemplars})
        return [[exemplar for exemplar in self.exemplars if exemplar.label == label] for label in labels]

    @property
    def draws_masks(self) -> bool:
        """Whether the exemplars came with masks."""
        return self.exemplars[0].shape is not None

    def bag(self, scene: Scene, size: tuple[int, int]) -> Bag:
        """A scene's regions, with their boxes in pixels of an image of this width and height."""
        bag = bag_of(scene, self.cues, self.regions, self.bags)
        return replace(bag, boxes=bag.boxes * np.tile(np.divide(size, scene.image.size), 2))

    def held_out(self, bag: Bag, source: str) -> Detections:
        """The boxes in the bag of the training image `source`, by the exemplars of all other images."""
        found = []
        for exemplars in self.by_class:
            others = [exemplar for exemplar in exemplars if exemplar.source != source]
            if others:
                found.append(replace(self.voting.detect(bag, others), columns={}))
        return Detections.joined(found)

    def propose(self, image: Image.Image, count: int) -> Detections:
        """Each class's few modes, whatever the `count`."""
        scene = Scene(image, self.contours)
        bag = self.bag(scene, image.size)
        parts = []
        for exemplars in self.by_class:
            found = self.voting.detect(bag, exemplars)
            if self.draws_masks:
                shares = found.columns["shares"] + 1e-30
                shapes = np.array([exemplar.shape for exemplar in exemplars])
                priors = np.tensordot(shares / shares.sum(1, keepdims=True), shapes, 1)
                masks = [partial(self.masks.mask, image, prior, scene.hierarchy.tree) for prior in priors]
                found = replace(found, masks=masks)
            parts.append(replace(found, columns={}))
        return Detections.joined(parts)

    def sketches(self, examples: Sequence[Example]) -> list[Sketch]:
        """Eight exemplars of each class, with the boxes of their three heaviest regions."""
        sources = {example.name: example for example in examples}
        shown = []
        for exemplars in self.by_class:
            shown += [exemplar for exemplar in exemplars if not exemplar.mirrored][:8]
        return [_sketch(exemplar, sources[exemplar.source].load()) for exemplar in shown]


def _sketch(exemplar: Exemplar, image: Image.Image) -> Sketch:
    heaviest = np.argsort(-exemplar.learned.weights)[:3]
    frame = with_margin(exemplar.box, _SKETCH_MARGIN)
    shares = _places(exemplar.regions.boxes[heaviest], frame)
    captions = [f"{weight:.2f}" for weight in exemplar.learned.weights[heaviest]]
    return Sketch(crop(image, frame).resize((_SKETCH_SIDE, _SKETCH_SIDE)), shares * _SKETCH_SIDE, captions)
