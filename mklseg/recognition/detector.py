"""Every detector behind one interface: a first stage proposes boxes, and a second may rescore and refine them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from mklseg.recognition.constellation.training import CONSTELLATION
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.families.training import MULTIPLICATIVE
from mklseg.recognition.mosaics import as_scenes, from_crops
from mklseg.recognition.regions.training import REGIONS
from mklseg.recognition.rescoring import Rescorer, train_rescorer
from mklseg.recognition.stages import CANDIDATES, Method, Plan, Stage, Task, Tools
from mklseg.recognition.windows.matching import INTERSECTION
from mklseg.recognition.windows.training import BINARY, STRUCTURED
from mklseg.support.compatibility import changed_fields, option, refuse_others
from mklseg.support.errors import DataError, lookup
from mklseg.support.stored import stored

_EVERY_METHOD_TAKES = ("method", "seed", "rescore")

METHODS = {
    "structured": STRUCTURED,
    "binary": BINARY,
    "intersection": INTERSECTION,
    "regions": REGIONS,
    "multiplicative": MULTIPLICATIVE,
    "constellation": CONSTELLATION,
}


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
            found = self.stage.propose_after(image, count, previous)
        if self.rescorer:
            found = self.rescorer.refine(image, found)
        return found.best(most, self.overlap, self.inside)

    def facts(self) -> dict[str, Any]:
        """What `mklseg inspect` shows, as JSON values."""
        facts = {"method": self.method, "classes": list(self.classes)} | self.stage.facts()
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
