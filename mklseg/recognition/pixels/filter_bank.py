"""A filter bank on a pyramid: the same few small filters at every octave, so that all scales cost 4/3 of the finest."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.features.filters import blur
from mklseg.features.picture import unit
from mklseg.recognition.pixels.maps import Map, halved, stacked, stacked_roots
from mklseg.support.compiled import vectorised
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored


@dataclass(frozen=True)
class Derivatives:
    """A plane's first and second differences. `stretch` and `shear` give the Hessian's axis as a doubled angle."""

    dx: np.ndarray
    dy: np.ndarray
    laplacian: np.ndarray
    stretch: np.ndarray
    shear: np.ndarray

    @classmethod
    def of(cls, plane: np.ndarray) -> "Derivatives":
        """Central differences of (height, width), with the border repeated."""
        padded = np.pad(plane, 1, mode="edge")
        across = padded[:, 2:] - padded[:, :-2]
        xx = padded[1:-1, 2:] + padded[1:-1, :-2] - 2 * plane
        yy = padded[2:, 1:-1] + padded[:-2, 1:-1] - 2 * plane
        dy = padded[2:, 1:-1] - padded[:-2, 1:-1]
        return cls(across[1:-1], dy, xx + yy, xx - yy, (across[2:] - across[:-2]) / 2)

    @cached_property
    def slope(self) -> np.ndarray:
        """The gradient's length."""
        return length(self.dx, self.dy)

    @cached_property
    def curvatures(self) -> list[np.ndarray]:
        """Twice the Hessian's two eigenvalues: the first is high in dark lines, the second low in bright ones."""
        spread = length(self.stretch, self.shear)
        return [self.laplacian + spread, self.laplacian - spread]


def length(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The length of vectors. It is several times as fast as `np.hypot`."""
    return np.sqrt(x * x + y * y)


@vectorised
def _sum_lines(padded: np.ndarray, steps: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (2, height, width), with `line_extremes`. `steps`, (directions, length, 2), lists each line's pixels.

    `room` is (4, width).
    """
    directions, length, _ = steps.shape
    width = np.uint64(out.shape[2])
    for y in range(out.shape[1]):
        for x in range(width):
            room[0, x] = 1e30  # the least sum so far
            room[1, x] = -1e30  # the greatest
            room[2, x] = 0  # their total
            room[3, x] = 0  # the sum along the present line
        for direction in range(directions):
            for step in range(length):
                row = y + steps[direction, step, 0]
                left = np.uint64(steps[direction, step, 1])
                for x in range(width):
                    room[3, x] += padded[row, left + x]
            for x in range(width):
                room[0, x] = min(room[0, x], room[3, x])
                room[1, x] = max(room[1, x], room[3, x])
                room[2, x] += room[3, x]
                room[3, x] = 0
        for side in range(2):
            for x in range(width):
                out[side, y, x] = (room[side, x] - room[2, x] / np.float32(directions)) / np.float32(length)


def line_extremes(plane: np.ndarray, reach: int, directions: int) -> list[np.ndarray]:
    """The least and the greatest mean along a line through each pixel, less the mean of all (Ricci, Perfetti 2007)."""
    angles = np.arange(directions) * np.pi / directions
    courses = np.column_stack([np.sin(angles), np.cos(angles)])
    steps = reach + np.rint(np.arange(-reach, reach + 1)[:, None] * courses[:, None]).astype(np.int64)
    extremes = np.empty((2, *plane.shape), np.float32)
    _sum_lines(np.pad(plane, reach, mode="symmetric"), steps, np.empty((4, plane.shape[1]), np.float32), extremes)
    return list(extremes)


def opponent_planes(image: Image.Image) -> list[np.ndarray]:
    """Brightness, red minus green, and yellow minus blue, each (height, width)."""
    red, green, blue = map(unit, image.split())
    return [(red + green + blue) / 3, red - green, (red + green) / 2 - blue]


@stored("pixels.filter-bank", "octaves fine coarse pooling reach directions floor")
@dataclass(frozen=True)
class FilterBank:
    """`fine`, `coarse` and `pooling` are Gaussians' σ, and `reach` is half a line's length, in an octave's pixels.

    `floor` is the least contrast that responses are divided by.
    """

    octaves: int = 6
    fine: float = 0.8
    coarse: float = 1.5
    pooling: float = 1.5
    reach: int = 5
    directions: int = 8
    floor: float = 0.005

    def _pooled(self, plane: np.ndarray) -> np.ndarray:
        """A plane's local mean, at the next octave."""
        return blur(halved(plane), self.pooling)

    def _texture(self, fine: Derivatives, colour_edges: np.ndarray) -> list[np.ndarray]:
        """How strong edges and lines are nearby, and how well their directions agree."""
        dark, bright = fine.curvatures
        energy = self._pooled(fine.slope)
        edge_axis = [self._pooled(fine.dx**2 - fine.dy**2), self._pooled(2 * fine.dx * fine.dy)]
        line_axis = [self._pooled(fine.stretch), self._pooled(fine.shear)]
        lines = [self._pooled(np.maximum(dark, 0)), self._pooled(np.maximum(-bright, 0))]
        strengths = [np.log(plane + self.floor) for plane in (energy, self._pooled(colour_edges))]
        agreements = [np.sqrt(length(*edge_axis)), length(*line_axis)]
        relative = [plane / (energy + self.floor) for plane in agreements + lines]
        directions = [plane / (energy + self.floor) ** 2 for plane in edge_axis]
        return strengths + relative + directions

    def __call__(self, image: Image.Image) -> dict[str, Map]:
        """The channels of an RGB image. A name is a family, and the pixels that a cell spans."""
        planes = opponent_planes(image)
        maps = {}
        for octave in range(self.octaves):
            step = 2**octave
            smooth = [blur(plane, self.fine) for plane in planes]
            wide = [blur(plane, 2 * self.coarse) for plane in planes]
            fine = Derivatives.of(smooth[0])
            coarse = Derivatives.of(blur(planes[0], self.coarse))
            contrasts = [near - far for near, far in zip(smooth, wide, strict=True)]
            lines = line_extremes(smooth[0] - wide[0], self.reach, self.directions)
            shape = [*contrasts, fine.slope, *fine.curvatures, *coarse.curvatures, *lines]
            maps[f"{'edges' if octave < 2 else 'blobs'} {step}"] = stacked_roots(shape, step)
            maps[f"colour {step}"] = stacked(smooth, step)
            if octave:
                directed = (fine.dx, fine.dy, fine.stretch, fine.shear)
                maps[f"direction {step}"] = stacked_roots(directed, step)
            if octave < self.octaves - 1:
                maps[f"texture {2 * step}"] = stacked(self._texture(fine, length(*contrasts[1:])), 2 * step)
            planes = [halved(plane) for plane in smooth]
        return maps
