"""Overlays and maps, drawn with Pillow."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mklseg.grouping.graphs import region_means
from mklseg.grouping.trees import resized
from mklseg.metrics.regions import boundary_of

COLOURS = ("#ffdd00", "#00d5ff", "#ff4fa3", "#5dff5d", "#ff8c1a", "#b78cff")
_GAP = 4  # pixels between the tiles of a sheet
_MOST_VECTORS = 16


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _line_width(image: Image.Image) -> int:
    return max(max(image.size) // 300, 1)


def region_overlay(image: Image.Image, labels: np.ndarray, palette: np.ndarray | None = None) -> Image.Image:
    """An RGB image with each region of `labels`, (height, width), tinted and outlined.

    The tint is the region's row of `palette`, (regions, 3), or else its own mean colour.
    """
    labels = resized(labels, image.size)
    if palette is None:
        palette = region_means(labels, np.asarray(image))
    overlay = Image.blend(image, Image.fromarray(palette.astype(np.uint8)[labels]), 0.5)
    overlay.paste("white", mask=Image.fromarray(boundary_of(labels)))
    return overlay


def tints_for(palette: np.ndarray) -> np.ndarray:
    """Class colours, (classes, 3), that the eye can tell apart: the palette itself, unless it is all grey levels."""
    if np.ptp(palette, axis=1).any():
        return palette
    golden_turns = np.arange(len(palette)) * 0.618 % 1
    hsv = np.column_stack([255 * golden_turns, np.full((len(palette), 2), 255)]).astype(np.uint8)
    bright = np.asarray(Image.frombytes("HSV", (len(palette), 1), hsv.tobytes()).convert("RGB"))[0]
    return np.where(palette.any(1, keepdims=True), bright, palette)


def with_legend(image: Image.Image, colours: Mapping[str, np.ndarray]) -> Image.Image:
    """The image above a white strip that names each RGB colour."""
    unit = 8 + 4 * _line_width(image)
    font = ImageFont.load_default(unit)
    places: list[tuple[int, int]] = []
    left = unit // 2
    top = image.height + unit // 2
    for name in colours:
        length = 2 * unit + font.getlength(name)
        if left + length > image.width and places:
            left = unit // 2
            top += 3 * unit // 2
        places.append((left, top))
        left += round(length)
    page = Image.new("RGB", (image.width, top + 3 * unit // 2), "white")
    page.paste(image)
    drawing = ImageDraw.Draw(page)
    for (left, top), (name, colour) in zip(places, colours.items(), strict=True):
        drawing.rectangle((left, top, left + unit, top + unit), tuple(map(int, colour)), "black")
        drawing.text((left + 1.3 * unit, top), name, "black", font)
    return page


def class_overlay(image: Image.Image, labels: np.ndarray, names: Sequence[str], palette: np.ndarray) -> Image.Image:
    """An RGB image tinted by its classes, (height, width), above a legend of those that it shows.

    It has no outlines, which would hide thin classes.
    """
    tints = tints_for(palette).astype(np.uint8)
    labels = resized(labels, image.size)
    overlay = Image.blend(image, Image.fromarray(tints[labels]), 0.45)
    return with_legend(overlay, {names[label]: tints[label] for label in np.unique(labels)})


def grey(values: np.ndarray) -> Image.Image:
    """Values in [0, 1], (height, width), as grey levels."""
    return Image.fromarray(np.rint(255 * np.clip(values, 0, 1)).astype(np.uint8))


def sheet(tiles: Sequence[Image.Image], columns: int = 4) -> Image.Image:
    """The tiles in rows, on white."""
    width = max(tile.width for tile in tiles) + _GAP
    height = max(tile.height for tile in tiles) + _GAP
    rows = -(-len(tiles) // columns)
    page = Image.new("RGB", (min(columns, len(tiles)) * width, rows * height), "white")
    for k, tile in enumerate(tiles):
        row, column = divmod(k, columns)
        page.paste(tile, (column * width + _GAP // 2, row * height + _GAP // 2))
    return page


def eigenvector_sheet(vectors: np.ndarray, owners: np.ndarray) -> Image.Image:
    """The first 16 vectors, (tokens, vectors), at half the size of `owners`; each runs from black to white."""
    spans = np.ptp(vectors, axis=0) + 1e-3 * np.abs(vectors).max(0) + 1e-30  # a constant vector stays black
    scaled = (vectors - vectors.min(0)) / spans
    return sheet([grey(vector[owners[::2, ::2]]) for vector in scaled.T[:_MOST_VECTORS]])


def with_boxes(image: Image.Image, boxes: np.ndarray, captions: Sequence[str], colours: Sequence[int]) -> Image.Image:
    """A copy with the boxes, (n, 4), drawn in the `COLOURS` of these numbers. The first box lies on top."""
    image = image.copy()
    drawing = ImageDraw.Draw(image)
    width = _line_width(image)
    font = ImageFont.load_default(6 + 5 * width)
    for box, caption, colour in reversed(list(zip(boxes.tolist(), captions, colours, strict=True))):
        drawing.rectangle(box, outline=_colour(colour), width=width)
        corner = (max(box[0], 0) + 2, max(box[1], 0))
        drawing.text(corner, caption, _colour(colour), font, stroke_width=1, stroke_fill="black")
    return image


def with_shapes(image: Image.Image, shapes: Sequence[Mapping[str, float]]) -> Image.Image:
    """A copy with lines drawn by their ends, and circles by centre and radius."""
    image = image.copy()
    drawing = ImageDraw.Draw(image)
    width = max(_line_width(image), 2)
    for k, shape in enumerate(shapes):
        if "radius" not in shape:
            drawing.line([shape[key] for key in ("x0", "y0", "x1", "y1")], _colour(k), width)
        elif shape["radius"] < 10 * max(image.size) and np.isfinite(shape["x"]):
            drawing.circle((shape["x"], shape["y"]), shape["radius"], outline=_colour(k), width=width)
    return image
