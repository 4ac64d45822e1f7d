"""Every detector behind one interface: a first stage proposes boxes, and a second may rescore and refine them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from mklseg.learning.selection.calibration import sigmoid
from mklseg.recognition.examples import Detections
from mklseg.recognition.stages import Stage
from mklseg.recognition.tiles import merged
from mklseg.support.stored import stored
from mklseg.support.threads import each

if TYPE_CHECKING:
    from mklseg.recognition.rescoring import Rescorer

_NEARLY_FULL = 0.6  # of the boxes asked for; some candidates always turn out to be doubles


@stored("detection.detector", "method classes stage rescorer thresholds candidates overlap inside runners_up platt")
@dataclass(frozen=True)
class Detector:
    """A trained detector. `Detections.classes` are places in `classes`.

    A detection is accepted if its score reaches its class's entry in `thresholds`, or else 0.

    The rest is for stages that give a set number of boxes. They are asked for at least `candidates` of each class,
    and `runners_up` are kept even if not accepted. A box is suppressed if its IoU with a better one of its class
    exceeds `overlap`, or if they share more than `inside` of the smaller. With `platt`, a slope and an offset, a
    sigmoid then turns the scores into probabilities.
    """

    method: str
    classes: tuple[str, ...]
    stage: Stage
    rescorer: "Rescorer | None" = None
    thresholds: np.ndarray | None = None
    candidates: int = 30
    overlap: float = 0.3
    inside: float = 0.7
    runners_up: int = 10
    platt: np.ndarray | None = None

    @property
    def gives_probabilities(self) -> bool:
        """Whether scores are probabilities, and not margins about 0."""
        return self.stage.is_complete or self.platt is not None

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
        return self.calibrated(found.thinned(lambda _, scores: np.argsort(-scores, kind="stable")[:most]))

    def calibrated(self, found: Detections) -> Detections:
        """The stages' detections, with `platt` applied."""
        if self.platt is None:
            return found
        slope, offset = self.platt
        return replace(found, scores=sigmoid(slope * found.scores + offset))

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
            accepted = np.bincount(found.classes[found.scores >= 0]).max(initial=0)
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
