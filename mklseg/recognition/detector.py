"""Every detector behind one interface: a first stage proposes boxes, and a second may rescore and refine them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from mklseg.metrics.detections import DetectionScores
from mklseg.recognition import held_out
from mklseg.recognition.constellation.training import CONSTELLATION
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.dense.training import DENSE
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.families.training import MULTIPLICATIVE
from mklseg.recognition.mosaics import as_scenes, from_crops
from mklseg.recognition.regions.training import REGIONS
from mklseg.recognition.rescoring import Rescorer, train_rescorer
from mklseg.recognition.stages import CANDIDATES, Plan, Stage, Task, Tools
from mklseg.recognition.tiles import merged
from mklseg.recognition.windows.matching import INTERSECTION
from mklseg.recognition.windows.training import BINARY, STRUCTURED
from mklseg.support.compatibility import changed_fields, option, refuse_others
from mklseg.support.errors import DataError, lookup
from mklseg.support.messages import note
from mklseg.support.stored import stored
from mklseg.support.threads import each

_NEARLY_FULL = 0.6  # of the boxes asked for; some candidates always turn out to be doubles
_EVERY_METHOD_TAKES = ("method", "seed", "rescore")

METHODS = {
    "dense": DENSE,
    "structured": STRUCTURED,
    "binary": BINARY,
    "intersection": INTERSECTION,
    "regions": REGIONS,
    "multiplicative": MULTIPLICATIVE,
    "constellation": CONSTELLATION,
}


@stored("detection.detector", "method classes stage rescorer thresholds candidates overlap inside runners_up")
@dataclass(frozen=True)
class Detector:
    """A trained detector. `Detections.classes` are places in `classes`.

    A detection is accepted if its score reaches its class's entry in `thresholds`, or else 0.

    The rest is for stages that give a set number of boxes. They are asked for at least `candidates` of each class,
    and `runners_up` are kept even if not accepted. A box is suppressed if its IoU with a better one of its class
    exceeds `overlap`, or if they share more than `inside` of the smaller.
    """

    method: str
    classes: tuple[str, ...]
    stage: Stage
    rescorer: Rescorer | None = None
    thresholds: np.ndarray | None = None
    candidates: int = 30
    overlap: float = 0.3
    inside: float = 0.7
    runners_up: int = 10

    def accepts(self, found: Detections, threshold: float | None = None) -> np.ndarray:
        """Which detections reach their class's threshold, (count,). Any `threshold` but 0 takes the place of that."""
        if threshold or self.thresholds is None:
            return found.scores >= (threshold or 0)
        return found.scores >= self.thresholds[found.classes]

    def unrefined(self) -> "Detector":
        """The detector without its second stage's work."""
        return replace(self, stage=self.stage.unrefined(), rescorer=None)

    def detect(self, image: Image.Image, most: int | None = None, previous: Detections | None = None) -> Detections:
        """Every likely box, or at `most` so many of each class, best first.

        In a video, `previous` is from the frame before.
        """
        tiles = list(self.stage.tiling.tiles(image.size)) if self.stage.tiling else []
        if self.stage.is_complete:
            found = self.stage.propose(image, self.candidates)
        elif len(tiles) > 1:
            found = merged(tiles, each(lambda tile: self._searched(tile.cut(image), most), tiles), self.overlap)
        else:
            found = self._searched(image, most, previous)
        return found.thinned(lambda _, scores: np.argsort(-scores, kind="stable")[:most])

    def _searched(self, image: Image.Image, most: int | None, previous: Detections | None = None) -> Detections:
        """Without `most`, ask for ever more boxes until every class has some that are not accepted."""
        wanted = most or self.runners_up
        while True:
            count = max(self.candidates, 2 * wanted)
            if previous is None:
                found = self.stage.propose(image, count)
            else:
                found = self.stage.propose_after(image, count, previous)
            if self.rescorer:
                found = self.rescorer.refine(image, found)
            found = found.best(wanted, self.overlap, self.inside)
            accepted = np.bincount(found.classes[self.accepts(found)]).max(initial=0)
            if most or accepted < _NEARLY_FULL * wanted:
                return found
            wanted *= 3

    def facts(self) -> dict[str, Any]:
        """What `mklseg inspect` shows, as JSON values."""
        facts = {"method": self.method, "classes": list(self.classes)} | self.stage.facts()
        if self.rescorer:
            facts["weights"] = self.rescorer.kernel_weights()
        if self.thresholds is not None:
            facts["thresholds"] = dict(zip(self.classes, self.thresholds.tolist(), strict=True))
        return facts


@dataclass(frozen=True)
class Training:
    """A detector, and if its method holds images out, what it found in the `examples` that way, and the `scores`.

    The examples are those that were given, unless crops became mosaics or a single image was cut up.
    """

    detector: Detector
    examples: Sequence[Example]
    held_out: list[Detections] | None = None
    scores: DetectionScores | None = None


def method_name(plan: Plan, **others: Any) -> str:
    """The key of `METHODS` to use, once it is sure that the plan, and any `others` that are set, go with it."""
    name = plan.method or ("dense" if plan.C is None and plan.rescore else "structured")
    method = lookup(METHODS, name, "method")
    given = changed_fields(plan) + [key for key, value in others.items() if value]
    refuse_others(given, (*method.takes, *_EVERY_METHOD_TAKES), option("method", name))
    return name


def _check_counts(examples: Sequence[Example], classes: Sequence[str], least: int) -> None:
    labels = np.concatenate([example.classes for example in examples])
    counts = np.bincount(labels[labels >= 0], minlength=len(classes))
    if counts.min() < least:
        rarest = classes[int(counts.argmin())]
        raise DataError(f"has too few objects: {counts.min()} of {rarest!r}, where {least} are needed")


def train_detector(
    examples: Sequence[Example], classes: Sequence[str], plan: Plan, tools: Tools, cropper: Cropper
) -> Training:
    """Train both stages. `Example.classes` are places in `classes`. `cropper` is for a named method's second stage."""
    name = method_name(plan)
    method = METHODS[name]
    _check_counts(examples, classes, method.least)
    cropped = from_crops(examples)
    scenes = as_scenes(examples, plan.seed) if method.mosaics else examples
    if method.holds_out:
        parts = held_out.separable(scenes)
        if plan.method is None and (cropped or parts is None):
            reason = "the objects come as tight crops" if cropped else "there are too few objects to hold any out"
            note(f"{reason}, so the method is structured")
            return train_detector(examples, classes, replace(plan, method="structured"), tools, cropper)
        if parts is None:
            raise DataError(f"{option('method', name)} needs objects in two images, or many in one")
        scenes = parts

    trained = method.train(Task(scenes, len(classes), cropped, replace(plan, method=name), tools))
    detector = Detector(name, tuple(classes), trained.stage, None, np.zeros(len(classes)), CANDIDATES)
    if trained.held_out is not None:
        thresholds = held_out.thresholds(scenes, trained.held_out, len(classes))
        scores = held_out.scores(scenes, trained.held_out, thresholds)
        detector = replace(detector if plan.rescore else detector.unrefined(), thresholds=thresholds)
        return Training(detector, scenes, trained.held_out, scores)
    if plan.rescore and trained.candidates is not None:
        boxes = replace(cropper, contours=tools.contours)
        if cropped:  # a crop shows no surroundings
            boxes = replace(boxes, margin=0.0)
        rescorer = train_rescorer(boxes, scenes, trained.candidates, classes, method.share, plan.seed)
        detector = replace(detector, rescorer=rescorer)
    return Training(detector, scenes)
