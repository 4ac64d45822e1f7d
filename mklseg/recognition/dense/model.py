"""The trained detector: maps, proposals, moves, scores and chances, tile by tile."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from mklseg.recognition.dense.calibration import Calibrator, Ranker
from mklseg.recognition.dense.geometry import survivors
from mklseg.recognition.dense.maps import Pyramid, maps_of
from mklseg.recognition.dense.pooling import Pooler
from mklseg.recognition.dense.proposals import Proposer
from mklseg.recognition.dense.refining import Evidence, Mover
from mklseg.recognition.dense.ridge import Ridge
from mklseg.recognition.examples import Detections
from mklseg.recognition.stages import Stage
from mklseg.recognition.tiles import Tile, Tiling
from mklseg.support.stored import stored
from mklseg.support.threads import imap


@stored("detection.cascade", "tiling pyramids proposer mover scorer ranker calibrator choices")
@dataclass(frozen=True)
class Cascade(Stage):
    """Both stages, which share their maps. `choices` records what held-out images chose, for people to read."""

    tiling: Tiling
    pyramids: Sequence[Pyramid]
    proposer: Proposer
    mover: Mover
    scorer: Ridge
    ranker: Ranker
    calibrator: Calibrator
    choices: Mapping[str, Any]

    def propose(self, image: Image.Image, count: int) -> Detections:
        """Every likely box, whatever the `count`, best first. Scores are chances."""
        return self.merged(imap(lambda tile: (tile, self._in_tile(image, tile)), self.tiling.tiles(image.size)))

    def _in_tile(self, image: Image.Image, tile: Tile) -> Detections:
        pooler = Pooler(maps_of(tile.cut(image), self.pyramids))
        moved = self.mover(pooler, self.proposer(pooler))
        return self.calibrator(self.ranker(Evidence.of(moved, self.scorer, tile.size), tile.scale))

    def merged(self, tiles: Iterable[tuple[Tile, Detections]]) -> Detections:
        """An image's detections from those of its tiles."""
        parts = []
        for tile, found in tiles:
            boxes = tile.to_image(found.boxes)
            parts.append(replace(found, boxes=boxes).take(np.flatnonzero(tile.owns(boxes))))
        found = Detections.joined(parts)
        kept = [np.empty(0, int)]
        for label in np.unique(found.classes):
            own = np.flatnonzero(found.classes == label)
            kept.append(own[survivors(found.boxes[own], found.scores[own], self.ranker.overlap)])
        rows = np.concatenate(kept)
        return found.take(rows[np.argsort(-found.scores[rows], kind="stable")])

    @property
    def is_complete(self) -> bool:
        return True

    def unrefined(self) -> "Cascade":
        return replace(self, mover=replace(self.mover, moves=0))

    def facts(self) -> dict[str, Any]:
        return dict(self.choices)
