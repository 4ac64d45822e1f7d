"""The second stage of the named methods: an MKL classifier rescores boxes, and a regressor moves them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from mklseg.learning.model import Model
from mklseg.learning.options import training_options
from mklseg.learning.selection.splits import codes
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.recognition.box_regression import BoxRegressor, fit_box_regressor, side_lengths
from mklseg.recognition.cropping import BoxFeatures, Cropper
from mklseg.recognition.examples import IGNORED, Detections, Example
from mklseg.support.boxes import areas, iou, paired_iou
from mklseg.support.stored import stored
from mklseg.support.threads import each

# The most training boxes that are near an object, far from any, and on one.
_NEAR = 1200
_FAR = 1400
_OBJECTS = 1000

_WRONG = 0.45  # the IoU below which a box is a negative
_RIGHT = 0.8  # and above which it is a positive
_MOVABLE = 0.4  # and above which it teaches the regressor
_OBJECT_SIZE = 140  # pixels that a typical object has where its contours are found
_NOWHERE = (-2, -2, -1, -1)  # stands in for the nearest object in an image without any


@stored("detection.rescorer", "cropper model share thinning least likely overlap", mover="regressor")
@dataclass(frozen=True)
class Rescorer:
    """The model's class 0 is the background. A `share` of the first stage's score stays in the result.

    Boxes move once for each entry of `thinning`, by which their number is then divided; but `least` of a class stay,
    and all that score above `likely`. Between moves, boxes with an IoU above `overlap` merge.
    """

    cropper: Cropper
    model: Model
    regressor: BoxRegressor
    share: float
    thinning: tuple[int, ...] = (3, 2)
    least: int = 8
    likely: float = -0.7
    overlap: float = 0.8

    def refine(self, image: Image.Image, found: Detections) -> Detections:
        """Move the candidates a few times, keeping fewer each time, and score them where they end."""
        if not len(found.boxes):
            return found
        describe = self.cropper.of(image)
        found = replace(found, columns=found.columns | {"first": found.scores})
        for divisor in self.thinning:
            features = describe(found.boxes)
            found = self._scored(found, features)
            thinned = np.bincount(found.classes).max() // divisor
            most = max(thinned, self.least, np.count_nonzero(found.scores > self.likely))
            found = replace(found, boxes=self.regressor.moved(found, features)).best(int(most), self.overlap)
        found = self._scored(found, describe(found.boxes))
        return replace(found, columns={name: values for name, values in found.columns.items() if name != "first"})

    def _scored(self, found: Detections, features: BoxFeatures) -> Detections:
        outputs = self.model.scores(self.cropper.channels(features))
        own = outputs[np.arange(len(found.boxes)), found.classes + 1]
        return replace(found, scores=own + self.share * found.columns["first"])

    def kernel_weights(self) -> dict[str, float]:
        """The weight that each channel got."""
        report = self.model.report
        return dict(zip(report.names, report.weights[0].tolist(), strict=True))


def _jittered(boxes: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Boxes whose sides, and whose places, are off by about this share of their size."""
    noise = rng.normal(0, spread, boxes.shape)
    noise += np.tile(rng.normal(0, spread / 2, (len(boxes), 2)), 2)
    moved = boxes + np.clip(noise, -0.45, 0.45) * side_lengths(boxes)
    return np.where(paired_iou(moved, boxes)[:, None] > 0.25, moved, boxes)


def _mistakes(example: Example, found: Detections) -> Detections:
    wrong = (example.overlap(found.boxes) < _WRONG) & (example.overlap(found.boxes, IGNORED) < 0.25)
    return found.take(np.flatnonzero(wrong))


def _training_boxes(
    examples: Sequence[Example], candidates: Sequence[Detections], rng: np.random.Generator
) -> list[np.ndarray]:
    """For each image, the boxes to learn from: its objects, boxes near them, and the most convincing mistakes."""
    labels = np.concatenate([example.classes for example in examples])
    objects = int(np.count_nonzero(labels != IGNORED))
    mistakes = [_mistakes(example, found) for example, found in zip(examples, candidates, strict=True)]
    wanted = min(_FAR, 300 + 3 * len(examples) * len(np.unique(labels)) + objects)
    scores = np.concatenate([np.full(_FAR, -np.inf), *(found.scores for found in mistakes)])
    floor = np.sort(scores)[-wanted]
    chosen = []
    for example, found in zip(examples, mistakes, strict=True):
        own = example.boxes[example.classes != IGNORED]
        copies = np.floor(min(_NEAR / objects, 12) + rng.random(len(own))).astype(int)
        near = np.repeat(own, copies, 0)
        own = own[rng.random(len(own)) < _OBJECTS / objects]
        close = np.repeat(own, min(400 // objects, 3), 0)
        far = found.boxes[found.scores >= floor]
        chosen.append(np.vstack([own, _jittered(close, 0.03, rng), _jittered(near, 0.13, rng), far]))
    return chosen


def _nearest_objects(example: Example, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the box and the class of the object that it overlaps most."""
    counted = example.classes != IGNORED
    objects = np.vstack([example.boxes[counted], _NOWHERE])
    nearest = iou(boxes, objects).argmax(1)
    return objects[nearest], np.append(example.classes[counted], 0)[nearest]


def _rows(features: BoxFeatures, rows: np.ndarray) -> BoxFeatures:
    return {name: part[rows] for name, part in features.items()}


def train_rescorer(
    cropper: Cropper,
    examples: Sequence[Example],
    candidates: Sequence[Detections],
    names: Sequence[str],
    share: float,
    seed: int,
) -> Rescorer:
    """Learn from the objects of the classes `names`, and from a first stage's `candidates` in each example."""
    typical = np.median(np.sqrt(areas(np.vstack([example.boxes for example in examples]))))
    cropper = replace(cropper, scale=min(_OBJECT_SIZE / float(typical), 1.0))
    chosen = _training_boxes(examples, candidates, np.random.default_rng(seed))
    used = [k for k, boxes in enumerate(chosen) if len(boxes)]
    parts = each(lambda k: cropper.of(examples[k].load())(chosen[k]), used)
    features = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    boxes = np.vstack([chosen[k] for k in used])
    nearest = [_nearest_objects(examples[k], chosen[k]) for k in used]
    objects = np.vstack([own for own, _ in nearest])
    classes = np.concatenate([own for _, own in nearest])
    overlaps = paired_iou(boxes, objects)

    shifts = (objects - boxes) / side_lengths(boxes)
    if not cropper.margin:  # in a mosaic of crops, the seams would give an object's size away
        shifts = (shifts + np.roll(shifts, 2, 1)) / 2
    near = overlaps > _MOVABLE
    regressor = fit_box_regressor(_rows(features, near), cropper.mirrors(), classes[near], shifts[near], len(names))

    rows = np.flatnonzero((overlaps > _RIGHT) | (overlaps < _WRONG) | (overlaps == overlaps.min()))
    labels = np.where(overlaps > max(_RIGHT, overlaps.min()), classes + 1, 0)
    groups = codes([examples[k].group or str(k) for k in used]).repeat([len(chosen[k]) for k in used])
    target = Target(labels[rows], ("", *names), groups[rows])
    options = training_options(combine="tuned-sum", C=3.0, mirror=1.0, seed=seed)
    model = train(cropper.channels(_rows(features, rows)), target, options)
    return Rescorer(cropper, model, regressor, share)
