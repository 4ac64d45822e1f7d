"""Trains a family of detectors: bootstraps its negatives, and then clusters its members into modes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mklseg.features.picture import normalised
from mklseg.recognition.examples import IGNORED, Example
from mklseg.recognition.families.frames import Frame
from mklseg.recognition.families.kernel import PoseKernel, TupleSvm
from mklseg.recognition.families.multiplicative import Family
from mklseg.recognition.stages import Method, Task, Trained
from mklseg.support.blas import single_blas
from mklseg.support.boxes import iou, sizes
from mklseg.support.errors import DataError, some
from mklseg.support.messages import note
from mklseg.support.threads import each

_MARGIN = 0.12  # of its surroundings that a window shows on each side of an object
_COST = 30.0
_MOST_MEMBERS = 800
_MOST_POSITIVES = 5000
_ROUNDS = 4  # of mining hard negatives, after the one with random negatives
_RANDOM_IMAGES = 30  # that give the random negatives
_MINED_IMAGES = 100  # that a round of mining searches
_NEW_NEGATIVES = 1500  # in a round
_BACKGROUND = 0.4  # the IoU below which a window shows no object
_HARD = -0.95  # the score above which a negative is worth adding
_FAR = 0.001  # the likeness below which two poses are far apart
_BLEND_POWER = 4  # of that likeness, in a mode's box and mask: outlines change fast with the pose


@dataclass(frozen=True)
class _Objects:
    """Each training object's image, and its box (n, 4), class (n,) and pose (n, pose columns)."""

    examples: list[Example]
    boxes: np.ndarray
    classes: np.ndarray
    poses: np.ndarray


@dataclass(frozen=True)
class _Negative:
    """A window's features, with the member that scores it highest."""

    score: float
    features: np.ndarray
    member: int


def _objects(examples: Sequence[Example]) -> _Objects:
    pairs = [(example, row) for example in examples for row in np.flatnonzero(example.classes != IGNORED)]
    if len(pairs) > _MOST_POSITIVES:
        raise DataError(f"has {len(pairs)} objects, and the limit for this method is {_MOST_POSITIVES}; list fewer")
    if all(example.is_crop for example in examples):
        raise DataError(
            "every box fills its image, so there is no background to learn from; add images without objects"
        )
    return _Objects(
        [example for example, _ in pairs],
        np.array([example.boxes[row] for example, row in pairs]),
        np.array([example.classes[row] for example, row in pairs]),
        np.array([[] if example.poses is None else example.poses[row] for example, row in pairs], float),
    )


def _background(
    svm: TupleSvm, frame: Frame, example: Example, most: int, rng: np.random.Generator | None
) -> list[_Negative]:
    """The background windows of an image that some member likes best; with `rng`, random ones."""
    truths = frame.around(example.boxes)
    found: list[_Negative] = []
    for windows, features in frame.windows(example.load()):
        clear = features[iou(windows, truths).max(1, initial=0) < _BACKGROUND]
        scores = rng.random((len(clear), len(svm.biases))) if rng else svm.scores(clear)
        best = scores.max(1)
        rows = np.argsort(-best)[: most // 2 + 1]
        # Indexing by an array copies, so that the band can be freed.
        found += map(_Negative, best[rows].tolist(), clear[rows], scores[rows].argmax(1).tolist())
    return sorted(found, key=lambda negative: -negative.score)[:most]


def _wrong_poses(svm: TupleSvm, kernel: PoseKernel, positives: np.ndarray) -> list[_Negative]:
    """An object is also a negative for the best member that is far from its pose."""
    scores = np.where(kernel.likeness[kernel.members] < _FAR, svm.scores(positives), -np.inf)
    return [_Negative(row.max(), features, row.argmax()) for row, features in zip(scores, positives, strict=True)]


def _bootstrap(task: Task, frame: Frame, kernel: PoseKernel, positives: np.ndarray) -> TupleSvm:
    """A background window is a negative for every member, so the tuples are too many to list; add the hard ones."""
    svm = TupleSvm(positives, kernel, task.plan.C or _COST)
    rng = np.random.default_rng(task.plan.seed)

    def of_image(index: int, most: int, at_random: bool) -> list[_Negative]:
        image_rng = np.random.default_rng([task.plan.seed, index]) if at_random else None
        return _background(svm, frame, task.examples[index], most, image_rng)

    def of_some_images(count: int, at_random: bool) -> list[_Negative]:
        chosen = rng.permutation(len(task.examples))[:count]
        found = each(partial(of_image, most=_NEW_NEGATIVES // len(chosen), at_random=at_random), chosen)
        return [negative for negatives in found for negative in negatives]

    def add(negatives: list[_Negative]) -> None:
        hard = [negative for negative in negatives if negative.score > _HARD]
        if hard:
            svm.add_negatives(np.array([one.features for one in hard]), np.array([one.member for one in hard]))

    negatives = of_some_images(_RANDOM_IMAGES, at_random=True)
    if not negatives:
        raise DataError("no window lies clear of the objects, so there is no background; add images without objects")
    add(negatives)
    for _ in range(_ROUNDS):
        add(of_some_images(_MINED_IMAGES, at_random=False) + _wrong_poses(svm, kernel, positives))
    return svm


def _medoids(weights: np.ndarray, count: int) -> np.ndarray:
    """Cluster the detectors by the angles between them, and keep the most central of each cluster."""
    if len(weights) <= count:
        return np.arange(len(weights))
    from scipy.cluster import hierarchy

    units = normalised(weights)
    cosines = units @ units.T
    distances = np.sqrt(np.maximum(2 - 2 * cosines[np.triu_indices(len(units), 1)], 0))
    clusters = hierarchy.fcluster(hierarchy.linkage(distances, "ward"), count, "maxclust")
    medoids = []
    for cluster in np.unique(clusters):
        rows = np.flatnonzero(clusters == cluster)
        medoids.append(rows[cosines[np.ix_(rows, rows)].sum(1).argmax()])
    return np.sort(medoids)


def _family(task: Task, objects: _Objects, frame: Frame, kernel: PoseKernel, positives: np.ndarray) -> Family:
    svm = _bootstrap(task, frame, kernel, positives)
    modes = _medoids(svm.weights, task.plan.modes or _MOST_MEMBERS)
    rows = kernel.positives[modes]
    sources = [objects.examples[row].name for row in rows]
    unlabelled = [name for name, pose in zip(sources, objects.poses[rows], strict=True) if np.isnan(pose).any()]
    if unlabelled:
        raise DataError(f"these modes need a pose: {some(unlabelled, len(unlabelled))}")

    windows = frame.around(objects.boxes)
    relative_boxes = (objects.boxes - np.tile(windows[:, :2], 2)) / np.tile(sizes(windows), 2)
    blend = normalised(kernel.likeness[modes][:, kernel.members] ** _BLEND_POWER, 1)  # (modes, objects)
    family = Family(
        frame=frame,
        weights=svm.weights[modes],
        biases=svm.biases[modes],
        classes=objects.classes[rows],
        boxes=blend @ relative_boxes,
        columns=task.plan.pose,
        poses=objects.poses[rows],
        sources=sources,
        nearness=kernel.likeness[np.ix_(modes, modes)],
    )
    if objects.examples[0].mask is None:
        return family

    support = np.flatnonzero(svm.beta > 0)
    shapes = []
    for row in support:
        load_mask = objects.examples[row].mask
        assert load_mask is not None
        shapes.append(family.masks.prior(load_mask(), objects.boxes[row]))
    shares = svm.shares[np.ix_(modes, support)] * blend[:, support]
    return replace(family, shares=shares, features=positives[support], shapes=np.array(shapes))


def _train(task: Task) -> Trained:
    plan = task.plan
    objects = _objects(task.examples)
    frame = Frame.of(objects.boxes, 0.0 if task.from_crops else _MARGIN, plan.min_size)
    windows = frame.around(objects.boxes)

    def describe(row: int) -> np.ndarray:
        return frame.describe(objects.examples[row].load().convert("L"), windows[row])

    positives = np.array(each(describe, range(len(windows))))
    with single_blas:  # its rounding depends on its threads
        if plan.pose.names and not plan.non_parametric:
            kernel = PoseKernel.on_poses(plan.pose.embedded(objects.poses), objects.classes, plan.sharing)
        else:
            kernel = PoseKernel.on_images(positives, objects.classes, plan.sharing)
        family = _family(task, objects, frame, kernel, positives)
    if not plan.pose.names:
        note("give a pose to these modes, then train with --pose and --non-parametric:\n" + "\n".join(family.sources))
    return Trained(family)


MULTIPLICATIVE = Method(
    _train, takes=("C", "min_size", "pose", "modes", "non_parametric", "sharing", "masks"), least=5, mosaics=False
)
