"""The trained detector: maps, proposals, moves, scores and chances, tile by tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from mklseg.recognition.dense.calibration import Calibrator, Ranker
from mklseg.recognition.dense.maps import Pyramid, maps_of
from mklseg.recognition.dense.pooling import Pooler
from mklseg.recognition.dense.proposals import Proposer
from mklseg.recognition.dense.refining import Evidence, Mover
from mklseg.recognition.dense.ridge import Ridge
from mklseg.recognition.examples import Detections
from mklseg.recognition.stages import Stage
from mklseg.recognition.tiles import Tile, Tiling, merged
from mklseg.support.blas import single_blas
from mklseg.support.stored import stored
from mklseg.support.threads import each


@stored("detection.cascade", "layout pyramids proposer mover scorer ranker calibrator choices")
@dataclass(frozen=True)
class Cascade(Stage):
    """Both stages, which share their maps. `choices` records what held-out images chose, for people to read."""

    layout: Tiling
    pyramids: Sequence[Pyramid]
    proposer: Proposer
    mover: Mover
    scorer: Ridge
    ranker: Ranker
    calibrator: Calibrator
    choices: Mapping[str, Any]

    def propose(self, image: Image.Image, count: int) -> Detections:
        """Every likely box, whatever the `count`, best first. Scores are chances."""
        tiles = list(self.layout.tiles(image.size))
        with single_blas:
            return merged(tiles, each(lambda tile: self._in_tile(image, tile), tiles), self.ranker.overlap)

    def _in_tile(self, image: Image.Image, tile: Tile) -> Detections:
        pooler = Pooler(maps_of(tile.cut(image), self.pyramids))
        moved = self.mover(pooler, self.proposer(pooler))
        return self.calibrator(self.ranker(Evidence.of(moved, self.scorer), tile.scale))

    @property
    def is_complete(self) -> bool:
        return True

    def unrefined(self) -> "Cascade":
        return replace(self, mover=replace(self.mover, moves=0))

    def facts(self) -> dict[str, Any]:
        return dict(self.choices)
