"""The sizes and aspects that a class's windows may have, and the scales at which to look for them."""

from dataclasses import dataclass

import numpy as np

from mklseg.recognition.search import Limits
from mklseg.recognition.stages import Task
from mklseg.support.boxes import areas, sizes, with_margin
from mklseg.support.stored import stored

_RARE = 0.02  # the share of boxes at each extreme that is passed over
_MOST_ASPECT = 12
_ASPECT_SLACK = 1.12
_LEAST_SIZE = 20  # in pixels, unless the user asks for less


@stored("detection.extent", "size aspect most_cells most_share")
@dataclass(frozen=True)
class Extent:
    """The least and the most size, as roots of areas in pixels, and width over height."""

    size: tuple[float, float]
    aspect: tuple[float, float]
    most_cells: int = 500_000  # of an image at its finest scale
    most_share: float = 1.4  # a window's size over its image's

    @classmethod
    def of(cls, boxes: np.ndarray, smallest: float | None = None) -> "Extent":
        """A little beyond the extent of `boxes`, (n, 4). `smallest` sets the least size."""
        widths, heights = sizes(boxes).T
        aspects = np.quantile(widths / heights, [_RARE, 1 - _RARE])
        narrowest, widest = np.clip(aspects, 1 / _MOST_ASPECT, _MOST_ASPECT).tolist()
        roots = np.sqrt(areas(boxes))
        least = smallest or max(0.8 * float(np.quantile(roots, _RARE)), _LEAST_SIZE)
        most = 4 * max(float(roots.max()), least)
        return cls((least, most), (narrowest / _ASPECT_SLACK, widest * _ASPECT_SLACK))

    def levels(self, size: tuple[int, int], side: float, ratio: float) -> range:
        """The powers of `ratio` that a cell's width takes in an image of this size, for windows of `side`² cells."""
        area = size[0] * size[1]
        finest = max(self.size[0] / side, (area / self.most_cells) ** 0.5)
        coarsest = min(self.size[1], self.most_share * area**0.5) / side
        return range(round(np.log(finest) / np.log(ratio)), round(np.log(coarsest) / np.log(ratio)) + 1)

    def limits(self, side: float, ratio: float, overlap: float) -> Limits:
        """The boxes of about `side`² cells that one level searches, so that the levels together miss no size."""
        return Limits((side**2 / ratio, side**2 * ratio), self.aspect, overlap)


def class_extents(task: Task, margin: float) -> list[Extent]:
    """The extent of each class's boxes, once they have grown by `margin`."""
    extents = []
    for label in range(task.class_count):
        boxes = np.vstack([example.of(label) for example in task.examples])
        extents.append(Extent.of(with_margin(boxes, margin), task.plan.min_size))
    return extents
