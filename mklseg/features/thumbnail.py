"""Raw pixels as a descriptor (Moghaddam, Yang 2002)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mklseg.features import mirror
from mklseg.features.picture import Picture
from mklseg.support.stored import stored


@stored("features.thumbnail", "height width colour standardise")
@dataclass(frozen=True)
class Thumbnail:
    """The image squeezed to this size. `standardise` removes its brightness and contrast."""

    kernel: ClassVar[str] = "rbf"

    height: int = 21
    width: int = 12
    colour: bool = False
    standardise: bool = True

    def mirror(self) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        return mirror.nested(mirror.cells(self.height, self.width), mirror.identity(3 if self.colour else 1))

    def describe(self, picture: Picture) -> np.ndarray:
        """The pixels, row by row: (height·width,), or three times that in colour."""
        pixels = picture.squeezed(self.height, self.width, "RGB" if self.colour else "L").ravel()
        if not self.standardise:
            return pixels
        return (pixels - pixels.mean()) / (pixels.std() + np.float32(1e-3))
