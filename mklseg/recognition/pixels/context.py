"""Channels made of a first labelling, from which a second machine learns what goes with what (Tu, Bai 2010)."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.features.filters import blur, gaussian, pool
from mklseg.grouping.smoothing import smooth_within_edges
from mklseg.recognition.pixels.filter_bank import Derivatives, line_extremes, opponent_planes
from mklseg.recognition.pixels.maps import Map, halved, stacked_roots
from mklseg.support.stored import stored

VOTER = "vote"  # the first word of a channel that holds each class's log probability


def vote(probabilities: np.ndarray, floor: float) -> np.ndarray:
    """Log probabilities, which stop falling at about `floor`."""
    return np.log(probabilities + np.float32(floor), dtype=np.float32)


@stored("pixels.context", "floor blur pooling smoothing octaves rises thin thin_octaves reach directions")
@dataclass(frozen=True)
class Context:
    """`smoothing` lists the reach and contrast of each smoothing within edges.

    The classes in `thin` also get filters for lines, which bridge gaps and drop specks.
    """

    floor: float = 0.003
    blur: float = 0.8  # σ before edges and lines are read
    pooling: float = 1.0  # σ at each octave
    smoothing: tuple[tuple[float, float], ...] = ((8, 0.3), (40, 0.5))
    octaves: int = 6
    rises: tuple[int, ...] = (2, 4)  # the octaves at which above is compared with below
    thin: tuple[int, ...] = ()
    thin_octaves: int = 3
    reach: int = 6
    directions: int = 8

    def _lines(self, probabilities: np.ndarray) -> list[np.ndarray]:
        planes = []
        for label in self.thin:
            plane = blur(np.ascontiguousarray(probabilities[..., label]), self.blur)
            derivatives = Derivatives.of(plane)
            lines = line_extremes(plane, self.reach, self.directions)
            planes += [plane, derivatives.slope, *derivatives.curvatures, *lines]
        return planes

    def __call__(self, image: Image.Image, probabilities: np.ndarray) -> dict[str, Map]:
        """The channels of an RGB image whose pixels have these probabilities, (height, width, classes)."""
        maps = {f"{VOTER} pixel": Map(vote(probabilities, self.floor))}
        guide = [blur(plane, self.blur) for plane in opponent_planes(image)]
        level = probabilities
        for octave in range(self.octaves):
            step = 2**octave
            if octave < len(self.smoothing):
                reach, contrast = self.smoothing[octave]
                smooth = smooth_within_edges(level, guide, reach / step, contrast)
                maps[f"{VOTER} smooth {step}"] = Map(vote(smooth, self.floor), (step, step))
                guide = [halved(plane) for plane in guide]
            if self.thin and octave < self.thin_octaves:
                maps[f"lines {step}"] = stacked_roots(self._lines(level), step)
            if octave:
                rows = np.arange(len(level))
                level = pool(level, rows, np.arange(level.shape[1]), gaussian(self.pooling))
                around = np.sqrt(level)
                maps[f"around {step}"] = Map(around, (step, step))
                if octave in self.rises:
                    rise = around.take(rows - 1, 0, mode="clip") - around.take(rows + 1, 0, mode="clip")
                    maps[f"above {step}"] = Map(rise, (step, step))
            level = halved(level)
        return maps
