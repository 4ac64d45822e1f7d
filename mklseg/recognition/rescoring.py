"""The second stage: an MKL classifier rescores candidate boxes, and ridge regression moves them onto their objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from mklseg.features.mirror import reflect
from mklseg.learning.model import Model
from mklseg.learning.options import Options
from mklseg.learning.selection.splits import codes
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.examples import Detections, Example
from mklseg.support.boxes import areas, iou
from mklseg.support.stored import stored
from mklseg.support.threads import each

_NEAR, _FAR, _OBJECTS = 1200, 1400, 1000  # the most boxes that are near an object, far from any, and on one
_WRONG, _RIGHT = 0.45, 0.8  # the IoU below which a box is a negative, and above which a positive
_RIDGE, _TURNS = 5.0, 3
_OBJECT_SIZE = 140  # pixels that a typical object has where its contours are found


def _joined(features: Mapping[str, np.ndarray], lengths: np.ndarray) -> np.ndarray:
    return np.hstack([part / length for part, length in zip(features.values(), lengths, strict=True)], dtype=np.float32)


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


@stored("detection.box-regressor", "lengths weights")
@dataclass(frozen=True)
class BoxRegressor:
    """`weights` is (classes, features + 1, 4): how far each side lies from the object's, as a share of the box."""

    lengths: np.ndarray
    weights: np.ndarray

    def moved(self, found: Detections, features: Mapping[str, np.ndarray]) -> np.ndarray:
        x, steps = _joined(features, self.lengths), np.zeros(found.boxes.shape)
        for label in np.unique(found.classes):
            steps[found.classes == label] = (
                x[found.classes == label] @ self.weights[label, :-1] + self.weights[label, -1]
            )
        return found.boxes + np.clip(steps, -0.35, 0.35) * _sizes(found.boxes)


def _fit_mover(
    cropper: Cropper, features: dict[str, np.ndarray], classes: np.ndarray, steps: np.ndarray, count: int
) -> BoxRegressor:
    lengths = np.array(
        [np.sqrt(np.var(part, 0, dtype=np.float32).sum()) + 1e-6 for part in features.values()], np.float32
    )
    lengths *= len(lengths) ** 0.5
    flips = [cropper.mirror(name) for name in features]
    if all(flip is not None for flip in flips):
        features = {
            n: np.vstack([v, reflect(v, np.asarray(f))]) for (n, v), f in zip(features.items(), flips, strict=True)
        }
        classes, steps = np.tile(classes, 2), np.vstack([steps, steps[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)])
    x = _joined(features, lengths)
    weights = np.zeros((count, x.shape[1] + 1, 4), np.float32)
    for label in np.unique(classes):
        rows, wanted = x[classes == label], steps[classes == label].astype(np.float32)
        rows -= (mean := rows.mean(0))
        gram = rows @ rows.T + np.float32(_RIDGE) * np.eye(len(rows), dtype=np.float32)
        slopes = rows.T @ np.linalg.solve(gram, wanted - wanted.mean(0))
        weights[label] = np.vstack([slopes, wanted.mean(0) - mean @ slopes])
    return BoxRegressor(lengths, weights)


@stored("detection.rescorer", "cropper model mover share")
@dataclass(frozen=True)
class Rescorer:
    """The model's class 0 is the background. A share of the first stage's score stays in the result."""

    cropper: Cropper
    model: Model
    mover: BoxRegressor
    share: float

    def refine(self, image: Image.Image, found: Detections) -> Detections:
        """Move the candidates a few times, keeping fewer each time, and score them where they end."""
        found = replace(found, columns=found.columns | {"first": found.scores})
        describe = self.cropper.of(image)
        for turn in range(_TURNS if len(found.boxes) else 0):
            features = describe(found.boxes)
            outputs = self.model.scores(self.cropper.channels(features))[np.arange(len(found.boxes)), found.classes + 1]
            found = replace(found, scores=outputs + self.share * found.columns["first"])
            if turn < _TURNS - 1:
                most = max(np.bincount(found.classes).max() // (2 if turn else 3), 8)
                likely = np.count_nonzero(found.scores > -0.7)
                found = replace(found, boxes=self.mover.moved(found, features)).best(int(max(most, likely)), 0.8)
        return replace(found, columns={name: values for name, values in found.columns.items() if name != "first"})


def _jittered(boxes: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    noise = rng.normal(0, spread, boxes.shape) + np.tile(rng.normal(0, spread / 2, (len(boxes), 2)), 2)
    moved = boxes + np.clip(noise, -0.45, 0.45) * _sizes(boxes)
    return np.where(np.diagonal(iou(moved, boxes))[:, None] > 0.25, moved, boxes)


def _chosen(
    examples: Sequence[Example], candidates: Sequence[Detections], rng: np.random.Generator
) -> list[np.ndarray]:
    """For each image, the boxes to learn from: its objects, boxes near them, and the most convincing mistakes."""
    objects = sum(np.count_nonzero(example.classes >= 0) for example in examples)
    wrong = [
        f.take(np.flatnonzero((e.overlap(f.boxes) < _WRONG) & (e.overlap(f.boxes, -1) < 0.25)))
        for e, f in zip(examples, candidates, strict=True)
    ]
    kinds = len(np.unique(np.concatenate([example.classes for example in examples])))
    floor = np.sort(np.concatenate([[-np.inf] * _FAR, *(found.scores for found in wrong)]))[
        -min(_FAR, 300 + 3 * len(examples) * kinds + objects)
    ]
    chosen = []
    for example, found in zip(examples, wrong, strict=True):
        own = example.boxes[example.classes >= 0]
        near = np.repeat(own, np.floor(min(_NEAR / objects, 12) + rng.random(len(own))).astype(int), 0)
        own = own[rng.random(len(own)) < _OBJECTS / objects]
        close = np.repeat(own, min(400 // objects, 3), 0)
        parts = own, _jittered(close, 0.03, rng), _jittered(near, 0.13, rng), found.boxes[found.scores >= floor]
        chosen.append(np.vstack(parts))
    return chosen


def train_rescorer(
    cropper: Cropper,
    examples: Sequence[Example],
    candidates: Sequence[Detections],
    names: Sequence[str],
    share: float,
    seed: int,
) -> Rescorer:
    typical = np.median(np.sqrt(areas(np.vstack([example.boxes for example in examples]))))
    cropper = replace(cropper, scale=min(_OBJECT_SIZE / float(typical), 1.0))
    chosen = _chosen(examples, candidates, np.random.default_rng(seed))
    used = [k for k, boxes in enumerate(chosen) if len(boxes)]
    parts = each(lambda k: cropper.of(examples[k].load())(chosen[k]), used)
    features = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    fits, classes, truths = [], [], []
    for k in used:
        own = np.vstack([examples[k].boxes[examples[k].classes >= 0], [-2, -2, -1, -1]])
        table = iou(chosen[k], own)
        fits.append(table.max(1))
        classes.append(np.append(examples[k].classes[examples[k].classes >= 0], 0)[table.argmax(1)])
        truths.append(own[table.argmax(1)])
    boxes, fit, label = np.vstack([chosen[k] for k in used]), np.concatenate(fits), np.concatenate(classes)
    near, steps = fit > 0.4, (np.vstack(truths) - boxes) / _sizes(boxes)
    if not cropper.margin:  # in a mosaic of crops, the seams would give an object's size away
        steps = (steps + np.roll(steps, 2, 1)) / 2
    mover = _fit_mover(
        cropper, {name: part[near] for name, part in features.items()}, label[near], steps[near], len(names)
    )
    rows = np.flatnonzero((fit > _RIGHT) | (fit < _WRONG) | (fit == fit.min()))
    groups = codes([examples[k].group or str(k) for k in used]).repeat([len(chosen[k]) for k in used])
    target = Target(np.where(fit > max(_RIGHT, fit.min()), label + 1, 0)[rows], ("", *names), groups[rows])
    channels = cropper.channels({name: part[rows] for name, part in features.items()})
    model = train(channels, target, Options(combine="tuned-sum", C=3.0, mirror=1.0, seed=seed))
    return Rescorer(cropper, model, mover, share)
