"""Trains a detector by any method, and chooses the method where the user has not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg  # noqa: F401  # its BLAS can be limited only once it is loaded

from mklseg.learning.selection.calibration import fit_platt
from mklseg.metrics.detections import DetectionScores
from mklseg.recognition import held_out
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.dense.channels import log_aspects
from mklseg.recognition.detector import Detector
from mklseg.recognition.examples import IGNORED, Detections, Example
from mklseg.recognition.methods import METHODS, method_name
from mklseg.recognition.mosaics import as_scenes, from_crops
from mklseg.recognition.rescoring import train_rescorer
from mklseg.recognition.stages import CANDIDATES, Plan, Task, Tools
from mklseg.support.blas import single_blas
from mklseg.support.compatibility import option
from mklseg.support.errors import DataError
from mklseg.support.messages import note
from mklseg.support.threads import each

_ONE_SHAPE = 0.05  # the spread of log aspects below which crops are all of one window
_TRIAL_CROPS = 240  # that a trial detector learns from; half as many are held out
_GUESSED_PLATT = (3.0, 0.0)


@dataclass(frozen=True)
class Training:
    """A detector and, where images were held out, what was found in those `examples` that way, and the `scores`.

    The examples are those that were given, unless crops became mosaics or a single image was cut up.
    """

    detector: Detector
    examples: Sequence[Example]
    held_out: list[Detections] | None = None
    scores: DetectionScores | None = None


def _counts(examples: Sequence[Example], class_count: int) -> np.ndarray:
    labels = np.concatenate([np.empty(0, int), *(example.classes for example in examples)])
    return np.bincount(labels[labels != IGNORED], minlength=class_count)


def _judged(detector: Detector, examples: Sequence[Example], found: list[Detections]) -> Training:
    """The detector with the thresholds that its held-out detections call for."""
    thresholds = held_out.thresholds(examples, found, len(detector.classes))
    scores = held_out.scores(examples, found, thresholds)
    return Training(replace(detector, thresholds=thresholds), examples, found, scores)


def _by_method(
    examples: Sequence[Example], classes: Sequence[str], plan: Plan, tools: Tools, cropper: Cropper
) -> Training:
    name = method_name(plan)
    method = METHODS[name]
    cropped = from_crops(examples)
    scenes = as_scenes(examples, plan.seed) if method.mosaics else list(examples)
    parts = held_out.separable(scenes) if method.holds_out else scenes
    if parts is None:
        raise DataError(f"{option('method', name)} needs objects in two images, or several in one")
    trained = method.train(Task(parts, len(classes), cropped, replace(plan, method=name), tools))
    detector = Detector(name, tuple(classes), trained.stage, None, np.zeros(len(classes)), CANDIDATES)
    if not plan.rescore:
        detector = detector.unrefined()
    elif trained.candidates is not None:
        margin = 0.0 if cropped else cropper.margin  # a crop shows no surroundings
        cropper = replace(cropper, margin=margin, contours=tools.contours)
        rescorer = train_rescorer(cropper, parts, trained.candidates, classes, method.share, plan.seed)
        detector = replace(detector, rescorer=rescorer)
    return Training(detector, parts) if trained.held_out is None else _judged(detector, parts, trained.held_out)


def _by_window_search(
    examples: Sequence[Example], classes: Sequence[str], plan: Plan, tools: Tools, cropper: Cropper
) -> Training:
    """The structured method, with probabilities from a small trial detector's scores on crops that it had not seen."""
    plan = replace(plan, method="structured")
    detector = _by_method(examples, classes, plan, tools, cropper).detector
    rng = np.random.default_rng(plan.seed)
    folds = held_out.folds_of(examples, len(classes), rng)
    held = held_out.sample([examples[k] for k in np.flatnonzero(folds == 0).tolist()], _TRIAL_CROPS // 2, rng)
    taught = held_out.sample([examples[k] for k in np.flatnonzero(folds != 0).tolist()], _TRIAL_CROPS, rng)
    if not (_counts(held, len(classes)).all() and _counts(taught, len(classes)).all()):
        note("some class has too few objects to hold any out, so the scores are only a guess at probabilities")
        guessed = replace(detector, platt=np.array(_GUESSED_PLATT), thresholds=np.full(len(classes), 0.5))
        return Training(guessed, examples)

    trial = _by_method(taught, classes, plan, tools, cropper).detector
    scenes = as_scenes(held, plan.seed)
    found = each(lambda scene: trial.detect(scene.load()), scenes)
    verdicts = held_out.verdicts(scenes, found, len(classes))
    margins = np.concatenate([own.scores for own in found])[verdicts.counted]
    platt = fit_platt(margins, verdicts.hits[verdicts.counted])
    detector = replace(detector, platt=platt)
    return _judged(detector, scenes, [detector.calibrated(own) for own in found])


def _reason_for_window_search(examples: Sequence[Example], plan: Plan) -> str | None:
    """Why the exact search for a rigid window should take the dense method's place, if it should."""
    if from_crops(examples) and log_aspects(np.vstack([example.boxes for example in examples])).std() < _ONE_SHAPE:
        return "the objects come as crops of one shape"
    if held_out.separable(as_scenes(examples, plan.seed)) is None:
        return "there are too few objects for the dense method"
    return None


def train_detector(
    examples: Sequence[Example], classes: Sequence[str], plan: Plan, tools: Tools, cropper: Cropper
) -> Training:
    """Train both stages. `Example.classes` are places in `classes`. `cropper` is for a named method's second stage."""
    method = METHODS[method_name(plan)]
    counts = _counts(examples, len(classes))
    if counts.min() < method.least:
        rarest = classes[int(counts.argmin())]
        raise DataError(f"has too few objects: {counts.min()} of {rarest!r}, where {method.least} are needed")
    reason = _reason_for_window_search(examples, plan) if plan.method is None and method.holds_out else None
    with single_blas:  # BLAS's own threads round differently, so the model would depend on their number
        if reason:
            note(f"{reason}, so the method is structured")
            return _by_window_search(examples, classes, plan, tools, cropper)
        return _by_method(examples, classes, plan, tools, cropper)
