"""Overlays and maps, drawn with Pillow."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mklseg.grouping.graphs import region_means
from mklseg.grouping.trees import resized
from mklseg.metrics.regions import boundary_of

COLOURS = ("#ffdd00", "#00d5ff", "#ff4fa3", "#5dff5d", "#ff8c1a", "#b78cff")


def region_overlay(image: Image.Image, labels: np.ndarray, palette: np.ndarray | None = None) -> Image.Image:
    """Each region tinted with its class's colour, or else its own mean colour, and outlined."""
    pixels, labels = np.asarray(image), resized(labels, image.size)
    tints = region_means(labels, pixels) if palette is None else palette
    return Image.fromarray(np.where(boundary_of(labels)[..., None], 255, (pixels + tints[labels]) / 2).astype(np.uint8))


def grey(values: np.ndarray) -> Image.Image:
    """Values in [0, 1] as grey levels."""
    return Image.fromarray(np.rint(255 * np.clip(values, 0, 1)).astype(np.uint8))


def sheet(tiles: Sequence[Image.Image], columns: int = 4) -> Image.Image:
    width, height = (max(tile.size[axis] for tile in tiles) + 4 for axis in (0, 1))
    page = Image.new("RGB", (min(columns, len(tiles)) * width, -(-len(tiles) // columns) * height), "white")
    for k, tile in enumerate(tiles):
        page.paste(tile, (k % columns * width + 2, k // columns * height + 2))
    return page


def eigenvector_sheet(vectors: np.ndarray, owners: np.ndarray) -> Image.Image:
    """The first 16, each from black at its least to white at its most."""
    scaled = (vectors - vectors.min(0)) / (np.ptp(vectors, axis=0) + 1e-3 * np.abs(vectors).max(0) + 1e-30)
    return sheet([grey(vector[owners[::2, ::2]]) for vector in scaled.T[:16]])


def with_boxes(image: Image.Image, boxes: np.ndarray, captions: Sequence[str], colours: Sequence[int]) -> Image.Image:
    drawing, width = ImageDraw.Draw(image := image.copy()), max(max(image.size) // 300, 1)
    font = ImageFont.load_default(6 + 5 * width)
    for box, caption, colour in reversed(list(zip(boxes.tolist(), captions, colours, strict=True))):
        drawing.rectangle(box, outline=(ink := COLOURS[colour % len(COLOURS)]), width=width)
        drawing.text((max(box[0], 0) + 2, max(box[1], 0)), caption, ink, font, stroke_width=1, stroke_fill="black")
    return image


def with_shapes(image: Image.Image, shapes: Sequence[Mapping[str, float]]) -> Image.Image:
    """Lines by their ends, and circles by centre and radius."""
    drawing, width = ImageDraw.Draw(image := image.copy()), max(max(image.size) // 300, 2)
    for k, shape in enumerate(shapes):
        if "radius" not in shape:
            drawing.line([shape[key] for key in ("x0", "y0", "x1", "y1")], COLOURS[k % len(COLOURS)], width)
        elif shape["radius"] < 10 * max(image.size) and np.isfinite(shape["x"]):
            drawing.circle((shape["x"], shape["y"]), shape["radius"], outline=COLOURS[k % len(COLOURS)], width=width)
    return image
