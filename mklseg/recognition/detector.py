"""Every detector behind one interface: a first stage proposes boxes, and a second may rescore and refine them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from mklseg.recognition.constellation.model import Constellation, train_constellation
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.families.multiplicative import Family, train_family
from mklseg.recognition.mosaics import as_scenes, from_crops
from mklseg.recognition.regions.voting import Voters, train_voters
from mklseg.recognition.rescoring import Rescorer, train_rescorer
from mklseg.recognition.stages import CANDIDATES, Method, Plan, Stage, Task, Tools, Trained
from mklseg.recognition.windows.linear import Extent, train_windows
from mklseg.recognition.windows.matching import train_intersection
from mklseg.support.boxes import with_margin
from mklseg.support.compatibility import changed_fields, option, refuse_others
from mklseg.support.errors import DataError, lookup
from mklseg.support.stored import stored

_EVERY_METHOD_TAKES = ("method", "seed", "rescore")


def _extents(task: Task, margin: float) -> list[Extent]:
    boxes = [np.vstack([example.of(k) for example in task.examples]) for k in range(task.class_count)]
    return [Extent.of(with_margin(own, margin), task.plan.min_size) for own in boxes]


def _windows(task: Task) -> Trained:
    plan = task.plan
    margin = 0.0 if task.from_crops else 0.08
    structured = plan.method == "structured"
    extents = _extents(task, margin)
    cost = plan.C or 1.0
    words = task.tools.words
    return Trained(*train_windows(task.examples, extents, words, margin, structured, cost, plan.seed, CANDIDATES // 2))


def _intersection(task: Task) -> Trained:
    plan = task.plan
    return Trained(*train_intersection(task.examples, _extents(task, 0), task.tools.words, plan.C or 10.0, plan.seed))


def _regions(task: Task) -> Trained:
    return Trained(*train_voters(task.examples, task.tools.contours, task.plan.cues, task.plan.seed))


def _multiplicative(task: Task) -> Trained:
    plan = task.plan
    by_image = plan.non_parametric or not plan.pose.names
    margin = 0.0 if task.from_crops else 0.12
    cost = plan.C or 3.0
    return Trained(
        train_family(
            task.examples, plan.pose, margin, plan.min_size, plan.modes, by_image, plan.sharing, cost, plan.seed
        )
    )


def _constellation(task: Task) -> Trained:
    return Trained(train_constellation(task.examples, task.plan.parts, task.plan.views, task.plan.seed))


_SVM = ("C", "min_size")
METHODS = {
    "structured": Method(_windows, _SVM),
    "binary": Method(_windows, _SVM),
    "intersection": Method(_intersection, _SVM),
    "regions": Method(_regions, ("cues", "masks", "draw"), 2, 0.1, False),
    "multiplicative": Method(
        _multiplicative, (*_SVM, "pose", "modes", "non_parametric", "sharing", "masks"), 5, mosaics=False
    ),
    "constellation": Method(_constellation, ("parts", "views", "positive", "draw"), mosaics=False),
}


class answers(Stage):
    def __init__(self, stage: Any) -> None:
        self.stage = stage

    def propose(self, image: Image.Image, count: int) -> Detections:
        return self.stage.propose(image, count)

    def propose_after(self, image: Image.Image, count: int, previous: Detections) -> Detections:
        near = int(previous.columns["member"][0]) if len(previous.boxes) and previous.scores[0] > -0.5 else None
        return self.stage.propose(image, count, near)

    @property
    def tracks(self) -> bool:
        return isinstance(self.stage, Family)

    @property
    def extra_columns(self) -> list[str]:
        if isinstance(self.stage, Constellation):
            count = len(self.stage.components[0].parts)
            return [*(f"part{k + 1}_{axis}" for k in range(count) for axis in "xy"), "view"]
        return [*self.stage.columns.names] or ["mode"] if isinstance(self.stage, Family) else []

    @property
    def draws_masks(self) -> bool:
        if isinstance(self.stage, Voters):
            return self.stage.exemplars[0].shape is not None
        return isinstance(self.stage, Family) and self.stage.shapes is not None

    def facts(self) -> dict[str, Any]:
        return {"modes": self.stage.sources} if isinstance(self.stage, Family) else {}


@stored("detection.detector", "method classes stage rescorer candidates overlap inside")
@dataclass(frozen=True)
class Detector:
    """A trained detector. `Detections.classes` are places in `classes`.

    The first stage proposes at least `candidates` boxes of each class. In the end a box is suppressed if its IoU
    with a better one of its class exceeds `overlap`, or if they share more than `inside` of the smaller.
    """

    method: str
    classes: tuple[str, ...]
    stage: Stage
    rescorer: Rescorer | None = None
    candidates: int = 30
    overlap: float = 0.3
    inside: float = 0.7

    def detect(self, image: Image.Image, most: int = 10, previous: Detections | None = None) -> Detections:
        """At most so many boxes of each class, best first. In a video, `previous` is from the frame before."""
        count = max(self.candidates, 2 * most)
        if previous is None:
            found = self.stage.propose(image, count)
        else:
            found = answers(self.stage).propose_after(image, count, previous)
        if self.rescorer:
            found = self.rescorer.refine(image, found)
        return found.best(most, self.overlap, self.inside)

    def facts(self) -> dict[str, Any]:
        """What `mklseg inspect` shows, as JSON values."""
        facts = {"method": self.method, "classes": list(self.classes)} | answers(self.stage).facts()
        if self.rescorer:
            facts["weights"] = self.rescorer.kernel_weights()
        return facts


def method_for(plan: Plan, **others: Any) -> Method:
    """The method, once it is sure that the plan, and any `others` that are set, go with it."""
    method = lookup(METHODS, plan.method, "method")
    given = changed_fields(plan) + [name for name, value in others.items() if value]
    refuse_others(given, (*method.takes, *_EVERY_METHOD_TAKES), option("method", plan.method))
    return method


def _check_counts(examples: Sequence[Example], classes: Sequence[str], least: int) -> None:
    labels = np.concatenate([example.classes for example in examples])
    counts = np.bincount(labels[labels >= 0], minlength=len(classes))
    if counts.min() < least:
        rarest = classes[int(counts.argmin())]
        raise DataError(f"has too few objects: {counts.min()} of {rarest!r}, where {least} are needed")


def train_detector(
    examples: Sequence[Example], classes: Sequence[str], plan: Plan, tools: Tools, cropper: Cropper
) -> Detector:
    """Train both stages. `Example.classes` are places in `classes`, and `cropper` has the second stage's channels."""
    method = method_for(plan)
    _check_counts(examples, classes, method.least)
    cropped = from_crops(examples)
    if method.mosaics:
        examples = as_scenes(examples, plan.seed)
    trained = method.train(Task(examples, len(classes), cropped, plan, tools))
    detector = Detector(plan.method, tuple(classes), trained.stage, candidates=CANDIDATES)
    if not plan.rescore or trained.candidates is None:
        return detector
    margin = 0.0 if cropped else cropper.margin  # a crop shows no surroundings
    cropper = replace(cropper, margin=margin, contours=tools.contours)
    rescorer = train_rescorer(cropper, examples, trained.candidates, classes, method.share, plan.seed)
    return replace(detector, rescorer=rescorer)
