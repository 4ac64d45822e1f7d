"""The four cues that describe regions (Gu, Lim, Arbeláez, Malik 2009), as planes at every second pixel of a scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.features import mirror
from mklseg.features.filters import blur, orientation_planes
from mklseg.features.picture import normalised, unit
from mklseg.grouping.scene import Scene
from mklseg.support.stored import stored


@stored("detection.cue-settings", "blur spread power lightness chroma contrast")
@dataclass(frozen=True)
class CueSettings:
    """What shapes the cues' planes."""

    blur: float = 1  # before directions are measured, in pixels
    spread: int = 5  # the side of the square that a contour's direction is averaged over
    power: float = 1.5  # of a contour's strength
    lightness: tuple[float, ...] = (10, 37, 63, 90)  # the centres of four bins of Lab's L
    chroma: tuple[float, ...] = (-25, -6, 6, 30)  # of four bins of its a, and of its b
    contrast: tuple[float, ...] = (0.04, 0.16)  # of two bins of the strongest filter's response


def _soft_bins(values: np.ndarray, centres: Sequence[float]) -> np.ndarray:
    """Each value shared linearly between its two nearest centres: (...) to (..., centres)."""
    shares = [np.interp(values, centres, row) for row in np.eye(len(centres))]
    return np.stack(shares, -1, dtype=np.float32)


def _contour(scene: Scene, settings: CueSettings) -> np.ndarray:
    """The contours' strength, in eight directions."""
    from scipy import ndimage  # the other detectors start without SciPy

    strength = scene.hierarchy.contours
    smooth = blur(np.pad(strength, 2, mode="edge"), settings.blur)
    directions = orientation_planes(smooth, 8, 2)[2:-2, 2:-2]
    nearby = ndimage.uniform_filter(directions, (settings.spread, settings.spread, 1))[::2, ::2]
    return normalised(np.maximum(nearby, 0), 1) * strength[::2, ::2, None] ** settings.power


def _edge(scene: Scene, settings: CueSettings) -> np.ndarray:
    """The gradient's magnitude, in eight directions."""
    grey = np.pad(unit(scene.image.convert("L")), 1, mode="edge")
    return orientation_planes(blur(grey, settings.blur), 8, 2)[1:-1:2, 1:-1:2]


def _colour(scene: Scene, settings: CueSettings) -> np.ndarray:
    lightness, a, b = np.moveaxis(scene.colour[::2, ::2], 2, 0)
    bins = [_soft_bins(lightness, settings.lightness), _soft_bins(a, settings.chroma), _soft_bins(b, settings.chroma)]
    return np.dstack(bins)


def _texture(scene: Scene, settings: CueSettings) -> np.ndarray:
    """Fixed textons: the strongest of eight filters, at low or high contrast."""
    energy = scene.texture[::2, ::2]
    strongest = np.eye(8, dtype=np.float32)[energy.argmax(2)]
    contrast = _soft_bins(energy.max(2), settings.contrast)
    textons = strongest[..., None] * contrast[..., None, :]
    return textons.reshape(*energy.shape[:2], -1)


@dataclass(frozen=True)
class Cue:
    """`planes` gives (height/2, width/2, depth) values, and `mirror` is (depth,)."""

    planes: Callable[[Scene, CueSettings], np.ndarray]
    mirror: np.ndarray


_FILTER_MIRROR = mirror.nested(mirror.identity(2), mirror.angles(4, 180))
CUES = {
    "contour": Cue(_contour, mirror.angles(8, 180)),
    "edge": Cue(_edge, mirror.angles(8, 180)),
    "colour": Cue(_colour, mirror.identity(12)),
    "texture": Cue(_texture, mirror.nested(_FILTER_MIRROR, mirror.identity(2))),
}
