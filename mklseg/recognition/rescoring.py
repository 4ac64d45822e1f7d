"""The second stage: an MKL classifier rescores candidate boxes, and ridge regression moves them onto their objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from mklseg.features.extractor import Extractor
from mklseg.features.mirror import reflect
from mklseg.features.picture import crop
from mklseg.kernels.channels import Channel
from mklseg.kernels.forms import Form
from mklseg.learning.model import Model
from mklseg.learning.options import Options
from mklseg.learning.splits import codes
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.metrics.boxes import areas, overlaps
from mklseg.recognition.examples import Example, Found
from mklseg.threads import each

_NEAR, _FAR, _OBJECTS = 1200, 1600, 1200  # the most boxes that are near an object, far from any, and on one
P = {"wrong": 0.45, "ridge": 0.3, "first": 0.3, "C": 3.0, "mirror": 1.0, "turns": 3}


@dataclass(frozen=True)
class Cropper:
    """Describes boxes by the channels of a config."""

    extractor: Extractor
    forms: Mapping[str, Form]
    margin: float

    def describe(self, image: Image.Image, boxes: np.ndarray) -> dict[str, np.ndarray]:
        smaller = {0: image}

        def cut(box: np.ndarray) -> Image.Image:
            """From a halved image where that is still large enough, so that large boxes cost no more than small ones."""
            level = max(int(np.log2(areas(box) ** 0.5 / self.extractor.side + 1e-9)), 0)
            if level not in smaller:
                smaller[level] = image.reduce(2**level)
            return crop(smaller[level], box / 2**level, self.margin)

        rows = list(self.extractor.describe(boxes, cut))
        return {name: np.array([row[name] for row in rows]) for name in self.forms}

    def channels(self, features: Mapping[str, np.ndarray]) -> dict[str, Channel]:
        return {name: Channel(v, self.forms[name], mirror=self.extractor.mirror(name)) for name, v in features.items()}


def _joined(features: Mapping[str, np.ndarray], lengths: np.ndarray) -> np.ndarray:
    return np.hstack([part / length for part, length in zip(features.values(), lengths, strict=True)], dtype=np.float32)


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


@dataclass(frozen=True)
class Mover:
    """`weights` is (classes, features + 1, 4): how far each side lies from the object's, as a share of the box."""

    lengths: np.ndarray
    weights: np.ndarray

    def moved(self, found: Found, features: Mapping[str, np.ndarray]) -> np.ndarray:
        x, steps = _joined(features, self.lengths), np.zeros(found.boxes.shape)
        for label in np.unique(found.classes):
            steps[found.classes == label] = (
                x[found.classes == label] @ self.weights[label, :-1] + self.weights[label, -1]
            )
        return found.boxes + np.clip(steps, -0.35, 0.35) * _sizes(found.boxes)


def _fit_mover(
    cropper: Cropper, features: dict[str, np.ndarray], classes: np.ndarray, steps: np.ndarray, count: int
) -> Mover:
    lengths = np.array(
        [np.sqrt(np.var(part, 0, dtype=np.float32).sum()) + 1e-6 for part in features.values()], np.float32
    )
    lengths *= len(lengths) ** 0.5
    flips = [cropper.extractor.mirror(name) for name in features]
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
        gram = rows @ rows.T + np.float32(P["ridge"]) * np.eye(len(rows), dtype=np.float32)
        slopes = rows.T @ np.linalg.solve(gram, wanted - wanted.mean(0))
        weights[label] = np.vstack([slopes, wanted.mean(0) - mean @ slopes])
    return Mover(lengths, weights)


@dataclass(frozen=True)
class Rescorer:
    """The model's class 0 is the background. A share of the first stage's score stays in the result."""

    cropper: Cropper
    model: Model
    mover: Mover
    share: float

    def refine(self, image: Image.Image, found: Found) -> Found:
        """Move the candidates a few times, keeping fewer each time, and score them where they end."""
        found = replace(found, columns=found.columns | {"first": found.scores})
        for turn in range(P["turns"] if len(found.boxes) else 0):
            features = self.cropper.describe(image, found.boxes)
            outputs = self.model.scores(self.cropper.channels(features))[np.arange(len(found.boxes)), found.classes + 1]
            found = replace(found, scores=outputs + self.share * found.columns["first"])
            if turn < P["turns"] - 1:
                most = max(np.bincount(found.classes).max() // (2 if turn else 3), 8)
                likely = np.count_nonzero(found.scores > -0.7)
                found = replace(found, boxes=self.mover.moved(found, features)).best(max(most, likely), 0.8)
        return replace(found, columns={name: values for name, values in found.columns.items() if name != "first"})


def _jittered(boxes: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    noise = rng.normal(0, spread, boxes.shape) + np.tile(rng.normal(0, spread / 2, (len(boxes), 2)), 2)
    moved = boxes + np.clip(noise, -0.45, 0.45) * _sizes(boxes)
    return np.where(np.diagonal(overlaps(moved, boxes))[:, None] > 0.25, moved, boxes)


def _chosen(examples: Sequence[Example], candidates: Sequence[Found], rng: np.random.Generator) -> list[np.ndarray]:
    """For each image, the boxes to learn from: its objects, boxes near them, and the most convincing mistakes."""
    objects = sum(np.count_nonzero(example.classes >= 0) for example in examples)
    wrong = [
        f.take(np.flatnonzero((e.overlap(f.boxes) < P["wrong"]) & (e.overlap(f.boxes, -1) < 0.25)))
        for e, f in zip(examples, candidates, strict=True)
    ]
    floor = np.sort(np.concatenate([[-np.inf] * _FAR, *(found.scores for found in wrong)]))[-_FAR]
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
    candidates: Sequence[Found],
    names: Sequence[str],
    share: float,
    seed: int,
) -> Rescorer:
    chosen = _chosen(examples, candidates, np.random.default_rng(seed))
    used = [k for k, boxes in enumerate(chosen) if len(boxes)]
    parts = each(lambda k: cropper.describe(examples[k].load(), chosen[k]), used)
    features = {name: np.concatenate([part[name] for part in parts]) for name in cropper.forms}
    fits, classes, truths = [], [], []
    for k in used:
        own = np.vstack([examples[k].boxes[examples[k].classes >= 0], [-2, -2, -1, -1]])
        table = overlaps(chosen[k], own)
        fits.append(table.max(1))
        classes.append(np.append(examples[k].classes[examples[k].classes >= 0], 0)[table.argmax(1)])
        truths.append(own[table.argmax(1)])
    boxes, fit, label = np.vstack([chosen[k] for k in used]), np.concatenate(fits), np.concatenate(classes)
    near, steps = fit > 0.4, (np.vstack(truths) - boxes) / _sizes(boxes)
    mover = _fit_mover(
        cropper, {name: part[near] for name, part in features.items()}, label[near], steps[near], len(names)
    )
    rows = np.flatnonzero((fit > 0.8) | (fit < P["wrong"]) | (fit == fit.min()))
    groups = codes([examples[k].group or str(k) for k in used]).repeat([len(chosen[k]) for k in used])
    target = Target(np.where(fit > max(0.8, fit.min()), label + 1, 0)[rows], ("", *names), groups[rows])
    channels = cropper.channels({name: part[rows] for name, part in features.items()})
    model = train(channels, target, Options(combine="tuned-sum", C=P["C"], mirror=P["mirror"], seed=seed))
    return Rescorer(cropper, model, mover, share)
