"""Turns shapes into pixels. A polygon covers the pixels that it covers for COCO's own tools."""

from collections.abc import Sequence

import numpy as np

from mklseg.files.annotations.shapes import Patch, Shape, Size, box_outline, object_numbers


def unpacked_runs(text: str) -> list[int]:
    """Run lengths from COCO's text: signed numbers of five bits a letter, as differences from the last run but one."""
    runs: list[int] = []
    value = 0
    shift = 0
    for letter in text:
        bits = ord(letter) - 48
        value |= (bits & 31) << shift
        shift += 5
        if bits & 32:
            continue
        if bits & 16:
            value -= 1 << shift
        runs.append(value + runs[-2] if len(runs) > 2 else value)
        value = 0
        shift = 0
    return runs


def pixels_of_runs(runs: Sequence[int], size: Size) -> np.ndarray:
    """Pixels, (height, width), from the lengths of runs along the rows. The first run is of pixels that are not set."""
    width, height = size
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError(f"its runs do not add up to {width * height} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)


def window(points: np.ndarray, size: Size, margin: int = 1) -> tuple[int, int, int, int]:
    """The left, top, width and height of the part of an image that holds these points, (points, 2)."""
    first = np.clip(np.floor(points.min(0)) - margin, 0, np.subtract(size, 1)).astype(int)
    last = np.clip(np.ceil(points.max(0)) + margin, first + 1, size).astype(int)
    left, top = first.tolist()
    width, height = (last - first).tolist()
    return left, top, width, height


def _filled(polygons: Sequence[np.ndarray], size: Size) -> Patch:
    from pycocotools import mask as coco

    left, top, width, height = window(np.concatenate(polygons), size)
    # Moving the polygons into the window would change how pixels on their edges are rounded.
    runs = coco.frPyObjects([polygon.ravel().tolist() for polygon in polygons], top + height, left + width)
    columns = pixels_of_runs(unpacked_runs(coco.merge(runs)["counts"].decode()), (top + height, left + width))
    return Patch(left, top, columns.T[top:, left:])


def patch_of(shape: Shape, size: Size) -> Patch:
    """A shape's pixels in an image of this size. A box is filled, and a shape without an area has none."""
    if shape.patch:
        return shape.patch(size)
    polygons = [polygon for polygon in shape.polygons if len(polygon) >= 3]
    if shape.corners and not shape.polygons:
        polygons = [box_outline(shape.corners)]
    return _filled(polygons, size) if polygons else Patch(0, 0, np.zeros((0, 0), bool))


def numbered_shapes(shapes: Sequence[Shape], size: Size) -> np.ndarray:
    """Each pixel's object, from 1, or 0: (height, width). Later shapes cover earlier ones."""
    width, height = size
    numbers = np.zeros((height, width), np.int32)
    for number, shape in zip(object_numbers(shapes), shapes, strict=True):
        patch = patch_of(shape, size)
        pixels = patch.pixels[max(-patch.top, 0) :, max(-patch.left, 0) :]
        covered = numbers[max(patch.top, 0) :, max(patch.left, 0) :][: pixels.shape[0], : pixels.shape[1]]
        covered[pixels[: covered.shape[0], : covered.shape[1]]] = number
    return numbers
