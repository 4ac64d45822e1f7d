"""Pictures of what a detector has learned, and of what it finds."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from mklseg.recognition.examples import Detections
from mklseg.recognition.stages import Sketch
from mklseg.reports.pictures import COLOURS, sheet, with_boxes, with_shapes


def with_detections(image: Image.Image, found: Detections, classes: Sequence[str]) -> Image.Image:
    """The best box and any other that scores above 0, with a constellation's parts."""
    found = found.take(np.flatnonzero((found.scores > 0) | (np.arange(len(found.scores)) == 0)))
    parts = [(x[0], found.columns[name[:-1] + "y"][0]) for name, x in found.columns.items() if name.endswith("_x")]
    image = with_shapes(image, [{"x": x, "y": y, "radius": max(image.size) / 40} for x, y in parts])
    captions = [f"{classes[label]} {score:.2f}" for label, score in zip(found.classes, found.scores, strict=True)]
    return with_boxes(image, found.boxes, captions, found.classes.tolist())


def sketch_sheet(sketches: Sequence[Sketch]) -> Image.Image:
    """The sketches side by side, with each box and curve in a colour of its own."""
    tiles = []
    for sketch in sketches:
        tile = with_boxes(sketch.image, sketch.boxes, sketch.captions, range(len(sketch.boxes)))
        for place, curve in enumerate(sketch.curves):
            ImageDraw.Draw(tile).line(curve.ravel().tolist(), COLOURS[place % len(COLOURS)], 3)
        tiles.append(tile)
    return sheet(tiles)
