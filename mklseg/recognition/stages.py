"""What a detection method provides: a stage that proposes boxes, and an entry that says how to train it.

To add a method, subclass `Stage` and define a `Method` in one module, and name it in `methods.METHODS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from PIL import Image

from mklseg.features.networks.dense import DenseMaps
from mklseg.features.vocabulary import Vocabulary
from mklseg.grouping.contours import Weights
from mklseg.metrics.poses import Poses
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.tiles import Tiling

CANDIDATES = 30  # the boxes of each class that a first stage hands to the second


@dataclass(frozen=True)
class Sketch:
    """One picture of what a stage has learned: `boxes` (count, 4) with `captions`, and `curves`, each (points, 2)."""

    image: Image.Image
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    captions: Sequence[str] = ()
    curves: Sequence[np.ndarray] = ()


class Stage(Protocol):
    """Finds boxes in an image. A subclass needs only `propose`; the rest say what else it can do."""

    def propose(self, image: Image.Image, count: int) -> Detections:
        """About `count` boxes of each class, in the image's pixels."""

    def propose_after(self, image: Image.Image, count: int, previous: Detections) -> Detections:
        """The same for a frame of a video, given the detections in the frame before it."""
        return self.propose(image, count)

    @property
    def is_complete(self) -> bool:
        """Whether `propose` gives every likely box, whatever the count, with overlaps already suppressed."""
        return False

    @property
    def tiling(self) -> Tiling | None:
        """How to cut up an image that is too large for `propose`, if one can be."""
        return None

    def unrefined(self) -> "Stage":
        """The stage without any refinement of its own, for `detect run --no-rescore`."""
        return self

    @property
    def tracks(self) -> bool:
        """Whether `propose_after` makes use of the frame before."""
        return False

    @property
    def draws_masks(self) -> bool:
        """Whether detections come with masks."""
        return False

    @property
    def extra_columns(self) -> list[str]:
        """The keys of `Detections.columns` that users get, beside the box and the score."""
        return []

    def facts(self) -> dict[str, Any]:
        """What `mklseg inspect` shows of the stage, as JSON values."""
        return {}

    def sketches(self, examples: Sequence[Example]) -> list[Sketch]:
        """Pictures of what the stage has learned from these examples, for `detect train --draw`."""
        return []


@dataclass(frozen=True)
class Plan:
    """How to train a detector. Each field is an option of `mklseg detect train`.

    Without a `method`, the examples and the other options decide.
    """

    method: str | None = None
    rescore: bool = True
    C: float | None = None
    min_size: float | None = None
    all_boxes: bool = False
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
    """What comes ready-made: visual words for dense SIFT, the contour network, and any pretrained `network`."""

    words: Vocabulary
    contours: Weights
    network: DenseMaps | None = None


@dataclass(frozen=True)
class Task:
    """All that a method trains on. `from_crops` says that the objects came without their surroundings."""

    examples: Sequence[Example]
    class_count: int
    from_crops: bool
    plan: Plan
    tools: Tools


@dataclass(frozen=True)
class Trained:
    """A stage, with its `candidates` in each training image if a second stage can follow.

    A stage whose scores are chances also gives `held_out`: what it finds in each training image when trained
    without it.
    """

    stage: Stage
    candidates: list[Detections] | None = None
    held_out: list[Detections] | None = None


@dataclass(frozen=True)
class Method:
    """A way to train a stage.

    `takes` lists its options, as `Plan` spells them, and also "masks", "positive" and "draw". `least` is the number
    of objects that a class needs, and `share` what the stage's score counts for after a second stage. With
    `mosaics`, tight crops are first laid out as scenes. A method that `holds_out` images needs objects in two groups.
    """

    train: Callable[[Task], Trained]
    takes: tuple[str, ...]
    least: int = 1
    share: float = 0.3
    mosaics: bool = True
    holds_out: bool = False
