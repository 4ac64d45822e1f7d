"""Turns masks into shapes, whose polygons run along the edges of pixels and so cover exactly the same ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from mklseg.files.annotations.shapes import Shape

Vertex = tuple[int, int]
_STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # right, down, left, up: each a right turn from the last
_RIGHT, _DOWN, _LEFT, _UP = range(4)


def _edges(pixels: np.ndarray) -> dict[Vertex, set[int]]:
    """For each corner of a pixel, the directions in which the outline leaves it, with the inside on its right."""
    padded = np.pad(pixels, 1)
    sides = (  # the neighbour that must be outside, the direction, and the corner at which that edge starts
        (padded[:-2, 1:-1], _RIGHT, (0, 0)),
        (padded[1:-1, 2:], _DOWN, (1, 0)),
        (padded[2:, 1:-1], _LEFT, (1, 1)),
        (padded[1:-1, :-2], _UP, (0, 1)),
    )
    leaving = defaultdict(set)
    for neighbour, direction, corner in sides:
        for x, y in (np.argwhere(pixels & ~neighbour)[:, ::-1] + corner).tolist():
            leaving[x, y].add(direction)
    return leaving


def _slit_holes(pixels: np.ndarray, leaving: dict[Vertex, set[int]]) -> None:
    """Join each hole to the outline above it by a slit of no width, since no format's polygons have holes."""
    outside, _ = ndimage.label(np.pad(~pixels, 1, constant_values=True), np.ones((3, 3)))
    for number, (rows, columns) in enumerate(ndimage.find_objects(outside)[1:], 2):
        y = rows.start - 1
        x = columns.start + int(np.argmax(outside[rows.start, columns] == number)) - 1
        arrived = False
        while not arrived:
            arrived = (x, y - 1) in leaving
            leaving[x, y].add(_UP)
            leaving[x, y - 1].add(_DOWN)
            y -= 1


def _loop(start: Vertex, leaving: dict[Vertex, set[int]]) -> np.ndarray:
    """Follow and use up the edges from a piece's first corner, turning right where there is a choice."""
    corners = [start]
    x, y = start
    direction = _RIGHT
    while True:
        leaving[x, y].remove(direction)
        x += _STEPS[direction][0]
        y += _STEPS[direction][1]
        if (x, y) == start and direction == _UP:
            return np.array(corners, float)
        choices = [(direction + turn) % 4 for turn in (1, 0, 3)]
        chosen = next(choice for choice in choices if choice in leaving[x, y])
        if chosen != direction:
            corners.append((x, y))
        direction = chosen


def outlines(pixels: np.ndarray) -> list[np.ndarray]:
    """A polygon, (points, 2), for each piece of a mask, (height, width). Each runs clockwise on the screen."""
    leaving = _edges(pixels)
    _slit_holes(pixels, leaving)
    in_reading_order = sorted(leaving, key=lambda vertex: vertex[::-1])
    return [_loop(vertex, leaving) for vertex in in_reading_order if _RIGHT in leaving[vertex]]


def _simplified(polygon: np.ndarray, tolerance: float) -> np.ndarray:
    from skimage.measure import approximate_polygon

    fewer = approximate_polygon(np.vstack([polygon, polygon[:1]]), tolerance)[:-1]
    return fewer if len(fewer) >= 3 else polygon


def traced(pixels: np.ndarray, tolerance: float = 0) -> list[np.ndarray]:
    """As `outlines`, with fewer points if they may stray by `tolerance` pixels."""
    return [_simplified(polygon, tolerance) if tolerance else polygon for polygon in outlines(pixels)]


def traced_objects(
    objects: np.ndarray, classes: np.ndarray, names: Sequence[str], tolerance: float = 0
) -> Iterator[Shape]:
    """A shape for each number above 0 in `objects`, named by its class in `classes`. Both are (height, width)."""
    for number, window in enumerate(ndimage.find_objects(objects), 1):
        if window is None:
            continue
        rows, columns = window
        pixels = objects[window] == number
        polygons = [np.add(polygon, (columns.start, rows.start)) for polygon in traced(pixels, tolerance)]
        label = names[classes[window][pixels][0]]
        yield Shape(label, (columns.start, rows.start, columns.stop, rows.stop), polygons)
