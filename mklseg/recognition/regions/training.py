"""Turns training objects into exemplars, each with the weights that tell its class from the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.features.mirror import reflect
from mklseg.grouping.scene import Scene
from mklseg.recognition.examples import IGNORED, Detections, Example
from mklseg.recognition.regions.bags import Bag
from mklseg.recognition.regions.cues import CUES
from mklseg.recognition.regions.exemplars import learn_distance, nearest_distances
from mklseg.recognition.regions.voting import Exemplar, Voters, Voting
from mklseg.recognition.stages import Method, Task, Trained
from mklseg.support.boxes import areas, intersections, mirrored
from mklseg.support.errors import DataError, lookup
from mklseg.support.threads import each

_MOST_EXEMPLARS = 400  # of a class, before mirroring
_CLEAR = 0.2  # a region is background if boxes cover less of it
_BACKGROUND = -1
_VOTING = Voting(votes=600, sharpness=0.017, seeds=100, position=0.4, vote_power=0.3)
_VERIFIED_IMAGES = 150  # with objects of the class, and as many without, that a verifier learns from
_RIGHT = 0.6  # the IoU above which a box is an object to a verifier,
_WRONG = 0.35  # and below which it is a mistake
_ODDS = 0.02  # that a box which the votes propose is an object


@dataclass(frozen=True)
class _RegionSet:
    """The regions of one object, or of an image's background, which has no `box`."""

    image: int
    label: int
    regions: Bag
    box: np.ndarray | None = None


@dataclass(frozen=True)
class _Trial:
    """Whether some boxes in the image `source` are `right`, (boxes,), and their `distances` by `Voting.within`."""

    source: str
    right: np.ndarray
    distances: list[np.ndarray]


def _region_sets(voters: Voters, examples: Sequence[Example], bags: Sequence[Bag]) -> list[_RegionSet]:
    sets = []
    for image, (example, bag) in enumerate(zip(examples, bags, strict=True)):
        parts = voters.voting.parts(bag.boxes, example.boxes)
        for box, label, rows in zip(example.boxes, example.classes, parts, strict=True):
            if label != IGNORED and rows.any():
                sets.append(_RegionSet(image, int(label), bag.take(rows), box))
        clear = intersections(example.boxes, bag.boxes).sum(0) < _CLEAR * areas(bag.boxes)
        if clear.any():
            sets.append(_RegionSet(image, _BACKGROUND, bag.take(clear)))
    return sets


def _sample(objects: Sequence[_RegionSet], seed: int) -> list[_RegionSet]:
    """The objects in random order, and no more of a class than can be exemplars."""
    counts: Counter[int] = Counter()
    chosen = []
    for place in np.random.default_rng(seed).permutation(len(objects)):
        counts[objects[place].label] += 1
        if counts[objects[place].label] <= _MOST_EXEMPLARS:
            chosen.append(objects[place])
    return chosen


def _mirror_image(exemplar: Exemplar, flip: np.ndarray) -> Exemplar:
    """Only the boxes' places relative to each other matter, so any axis serves."""
    regions = Bag(mirrored(exemplar.regions.boxes, 0), reflect(exemplar.regions.descriptors, flip))
    shape = None if exemplar.shape is None else exemplar.shape[:, ::-1]
    return replace(exemplar, mirrored=True, box=mirrored(exemplar.box, 0), regions=regions, shape=shape)


def with_exemplars(voters: Voters, examples: Sequence[Example], bags: Sequence[Bag], seed: int) -> Voters:
    """The voters with the examples' objects, and their mirror images, as exemplars. Each example has a bag."""
    sets = _region_sets(voters, examples, bags)
    objects = [regions for regions in sets if regions.label != _BACKGROUND]
    if not objects:
        raise DataError("no box holds a region; the objects are too small or too faint for this method")

    flip = voters.bags.mirror(voters.cues)
    both_ways = [np.vstack([one.regions.descriptors, reflect(one.regions.descriptors, flip)]) for one in sets]
    descriptors = np.vstack(both_ways)
    starts = np.cumsum([0, *map(len, both_ways[:-1])])
    images = np.array([one.image for one in sets])
    labels = np.array([one.label for one in sets])

    def exemplar_of(own: _RegionSet) -> Exemplar:
        assert own.box is not None
        elsewhere = images != own.image
        distances = nearest_distances(own.regions.descriptors, descriptors, starts)
        learned = learn_distance(distances[elsewhere], labels[elsewhere] == own.label)
        kept = np.flatnonzero(learned.weights)
        example = examples[own.image]
        return Exemplar(
            source=example.name,
            mirrored=False,
            label=own.label,
            box=own.box,
            regions=own.regions.take(kept),
            learned=replace(learned, weights=learned.weights[kept]),
            shape=voters.masks.prior(example.mask(), own.box) if example.mask else None,
        )

    exemplars = each(exemplar_of, _sample(objects, seed))
    return replace(voters, exemplars=exemplars + [_mirror_image(exemplar, flip) for exemplar in exemplars])


def _verifying(
    voting: Voting, exemplars: Sequence[Exemplar], examples: Sequence[Example], bags: Sequence[Bag]
) -> list[Exemplar]:
    """One class's exemplars, each with the weights that tell true boxes from those that the votes get wrong."""
    label = exemplars[0].label

    def trial(image: int) -> _Trial:
        example = examples[image]
        others = [exemplar for exemplar in exemplars if exemplar.source != example.name]
        proposed = voting.detect(bags[image], others) if others else Detections()
        boxes = np.vstack([example.of(label), proposed.boxes])
        is_right = example.overlap(boxes, label) > _RIGHT
        is_wrong = np.maximum(example.overlap(boxes, label), example.overlap(boxes, IGNORED)) < _WRONG
        is_clear = is_right | is_wrong
        return _Trial(example.name, is_right[is_clear], voting.within(bags[image], exemplars, boxes[is_clear]))

    trials = each(trial, range(len(examples)))
    right = np.concatenate([trial.right for trial in trials])
    sources = np.concatenate([np.full(len(trial.right), trial.source) for trial in trials])

    def verifying(number: int) -> Exemplar:
        exemplar = exemplars[number]
        distances = np.vstack([trial.distances[number] for trial in trials])
        elsewhere = sources != exemplar.source
        return replace(exemplar, verifier=learn_distance(distances[elsewhere], right[elsewhere]).at_odds(_ODDS))

    return each(verifying, range(len(exemplars)))


def with_verifiers(voters: Voters, examples: Sequence[Example], bags: Sequence[Bag], seed: int) -> Voters:
    """The voters, once their exemplars have learned from the boxes that they propose in the examples."""
    order = np.random.default_rng(seed).permutation(len(examples))
    exemplars = []
    for of_class in voters.by_class:
        has_class = np.array([of_class[0].label in examples[image].classes for image in order])
        chosen = np.append(order[has_class][:_VERIFIED_IMAGES], order[~has_class][:_VERIFIED_IMAGES])
        exemplars += _verifying(voters.voting, of_class, [examples[k] for k in chosen], [bags[k] for k in chosen])
    return replace(voters, exemplars=exemplars)


def _train(task: Task) -> Trained:
    for cue in task.plan.cues or [""]:
        lookup(CUES, cue, "cue")
    examples = task.examples
    empty = Voters(task.tools.contours, task.plan.cues, [], voting=_VOTING)
    bags = each(lambda example: empty.bag(Scene(example.load(), empty.contours), example.size), examples)
    voters = with_exemplars(empty, examples, bags, task.plan.seed)
    voters = with_verifiers(voters, examples, bags, task.plan.seed)
    candidates = each(lambda image: voters.held_out(bags[image], examples[image].name), range(len(bags)))
    return Trained(voters, candidates)


REGIONS = Method(_train, takes=("cues", "masks", "draw"), least=2, share=0.1, mosaics=False)
