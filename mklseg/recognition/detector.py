"""Every detector behind one interface: a first stage proposes boxes, and a second may rescore and refine them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from PIL import Image

from mklseg.features.vocabulary import Vocabulary
from mklseg.grouping.contours import Weights
from mklseg.metrics.poses import Poses
from mklseg.recognition.constellation.model import Constellation, train_constellation
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.examples import Detections, Example, as_scenes, from_crops
from mklseg.recognition.families.multiplicative import Family, train_family
from mklseg.recognition.regions.voting import Voters, train_voters
from mklseg.recognition.rescoring import Rescorer, train_rescorer
from mklseg.recognition.windows.linear import Extent, train_windows
from mklseg.recognition.windows.matching import train_intersection
from mklseg.support.boxes import with_margin
from mklseg.support.errors import DataError, OptionError, lookup
from mklseg.support.stored import stored

_CANDIDATES = 30  # of each class, for the second stage


class Stage(Protocol):
    def propose(self, image: Image.Image, count: int) -> Detections: ...


@dataclass(frozen=True)
class Plan:
    """Each field is an option of `mklseg detect train`."""

    method: str = "structured"
    rescore: bool = True
    C: float | None = None
    min_size: float | None = None
    cues: tuple[str, ...] = ("contour",)
    pose: Poses = field(default_factory=Poses)
    modes: int | None = None
    non_parametric: bool = False
    sharing: float = 1.0
    parts: int = 4
    views: int = 1
    seed: int = 0


@dataclass(frozen=True)
class Tools:
    """What comes ready-made: the first stage's words, the contour network, and the second stage's channels."""

    words: Vocabulary
    contours: Weights
    boxes: Cropper


@stored("detection.detector", "method classes stage rescorer")
@dataclass(frozen=True)
class Detector:
    method: str
    classes: tuple[str, ...]
    stage: Stage
    rescorer: Rescorer | None = None

    @property
    def columns(self) -> list[str]:
        """What a detection has besides its box and score."""
        if isinstance(self.stage, Constellation):
            return [
                *(f"part{k + 1}_{axis}" for k in range(len(self.stage.components[0].parts)) for axis in "xy"),
                "view",
            ]
        return [*self.stage.columns.names] or ["mode"] if isinstance(self.stage, Family) else []

    @property
    def draws_masks(self) -> bool:
        if isinstance(self.stage, Voters):
            return self.stage.exemplars[0].shape is not None
        return isinstance(self.stage, Family) and self.stage.shapes is not None

    def detect(self, image: Image.Image, most: int = 10, near: int | None = None) -> Detections:
        """At most so many boxes of each class, best first. A family tries only the poses `near` that member's."""
        count = max(_CANDIDATES, 2 * most)
        found = (
            self.stage.propose(image, count, near)
            if isinstance(self.stage, Family)
            else self.stage.propose(image, count)
        )
        return (self.rescorer.refine(image, found) if self.rescorer else found).best(most, 0.3, 0.7)


Trained = tuple[
    Stage, list[Detections] | None
]  # with the candidates in each training image, if a second stage can follow


def _extents(examples: Sequence[Example], plan: Plan, margin: float) -> list[Extent]:
    count = max(example.classes.max(initial=0) for example in examples) + 1
    return [Extent.of(with_margin(np.vstack([e.of(k) for e in examples]), margin), plan.min_size) for k in range(count)]


def _windows(examples: Sequence[Example], plan: Plan, tools: Tools, room: float) -> Trained:
    extents, structured = _extents(examples, plan, 0.08 * room), plan.method == "structured"
    return train_windows(
        examples, extents, tools.words, 0.08 * room, structured, plan.C or 1.0, plan.seed, _CANDIDATES // 2
    )


def _intersection(examples: Sequence[Example], plan: Plan, tools: Tools, room: float) -> Trained:
    return train_intersection(examples, _extents(examples, plan, 0), tools.words, plan.C or 10.0, plan.seed)


def _regions(examples: Sequence[Example], plan: Plan, tools: Tools, room: float) -> Trained:
    return train_voters(examples, tools.contours, plan.cues, plan.seed)


def _multiplicative(examples: Sequence[Example], plan: Plan, tools: Tools, room: float) -> Trained:
    by_image = plan.non_parametric or not plan.pose.names
    return train_family(
        examples, plan.pose, 0.12 * room, plan.min_size, plan.modes, by_image, plan.sharing, plan.C or 3.0, plan.seed
    ), None


def _constellation(examples: Sequence[Example], plan: Plan, tools: Tools, room: float) -> Trained:
    return train_constellation(examples, plan.parts, plan.views, plan.seed), None


@dataclass(frozen=True)
class Method:
    """`takes` lists its options, `least` is the objects a class needs, and `share` what its score later counts for."""

    train: Callable[[Sequence[Example], Plan, Tools, float], Trained]
    takes: tuple[str, ...]
    least: int = 1
    share: float = 0.3
    mosaics: bool = True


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


def method_for(plan: Plan, **others: Any) -> Method:
    """The method, once it is sure that the plan, and any `others` that are set, go with it."""
    method = lookup(METHODS, plan.method, "method")
    given = [name for name, value in vars(plan).items() if value != getattr(Plan(), name)]
    for name in [*given, *(name for name, value in others.items() if value)]:
        if name not in (*method.takes, "method", "seed", "rescore"):
            raise OptionError(
                f"--{name.replace('_', '-')} does not go with --method {plan.method}".replace("--C", "-C")
            )
    return method


def train_detector(examples: Sequence[Example], classes: Sequence[str], plan: Plan, tools: Tools) -> Detector:
    """`Example.classes` are places in `classes`."""
    method = method_for(plan)
    counts = np.bincount(np.concatenate([e.classes[e.classes >= 0] for e in examples]), minlength=len(classes))
    if counts.min() < method.least:
        raise DataError(
            f"has too few objects: {counts.min()} of {classes[int(counts.argmin())]!r}, where {method.least} are needed"
        )
    room = 0.0 if from_crops(examples) else 1.0  # a crop shows no surroundings
    examples = as_scenes(examples, plan.seed) if method.mosaics else examples
    stage, candidates = method.train(examples, plan, tools, room)
    detector = Detector(plan.method, tuple(classes), stage)
    if not plan.rescore or candidates is None:
        return detector
    cropper = replace(tools.boxes, margin=room * tools.boxes.margin, contours=tools.contours)
    return replace(detector, rescorer=train_rescorer(cropper, examples, candidates, classes, method.share, plan.seed))
