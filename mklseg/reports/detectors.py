"""Pictures of what a detector has learned, and of what it finds."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from mklseg.features.picture import crop
from mklseg.recognition.constellation.model import Constellation
from mklseg.recognition.detector import Detector
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.regions.voting import Voters
from mklseg.recognition.stages import Sketch
from mklseg.reports.pictures import COLOURS, grey, sheet, with_boxes, with_shapes

_ZOOM, _SIDE = 4, 480


def with_detections(image: Image.Image, found: Detections, classes: Sequence[str]) -> Image.Image:
    """The best box and any other that scores above 0, with a constellation's parts."""
    found = found.take(np.flatnonzero((found.scores > 0) | (np.arange(len(found.scores)) == 0)))
    parts = [(x[0], found.columns[name[:-1] + "y"][0]) for name, x in found.columns.items() if name.endswith("_x")]
    image = with_shapes(image, [{"x": x, "y": y, "radius": max(image.size) / 40} for x, y in parts])
    captions = [f"{classes[label]} {score:.2f}" for label, score in zip(found.classes, found.scores, strict=True)]
    return with_boxes(image, found.boxes, captions, found.classes.tolist())


def _constellation(model: Constellation) -> list[Image.Image]:
    """Each view's parts at their mean places, with ellipses at one deviation from the centre of the shape."""
    tiles, turn = [], np.linspace(0, 2 * np.pi, 60)
    for component in model.components:
        count, tile = len(component.parts), Image.new("RGB", (_SIDE, _SIDE), "#333333")
        centring = np.kron(np.eye(count) - 1 / count, np.eye(2))
        places, spread = (
            (centring @ component.mean).reshape(-1, 2) * _ZOOM + _SIDE / 2,
            centring @ component.covariance @ centring,
        )
        for patch, place in zip(model.patches[component.parts], places, strict=True):
            shown = grey((patch - patch.min()) / (np.ptp(patch) + 1e-9)).resize((_ZOOM * len(patch),) * 2)
            tile.paste(shown, (int(place[0]) - shown.width // 2, int(place[1]) - shown.height // 2))
        for k, place in enumerate(places):
            ring = np.linalg.cholesky(spread[2 * k : 2 * k + 2, 2 * k : 2 * k + 2]) @ [np.cos(turn), np.sin(turn)]
            ImageDraw.Draw(tile).line((place + _ZOOM * ring.T).ravel().tolist(), COLOURS[k % len(COLOURS)], 3)
        tiles.append(tile)
    return tiles


def _exemplars(model: Voters, examples: Sequence[Example]) -> list[Image.Image]:
    """Eight exemplars of each class, with the boxes of their three heaviest regions."""
    sources, tiles = {example.name: example for example in examples}, []
    for label in sorted({exemplar.label for exemplar in model.exemplars}):
        for exemplar in [e for e in model.exemplars if e.label == label and not e.mirrored][:8]:
            rows, size = np.argsort(-exemplar.learned.weights)[:3], np.tile(exemplar.box[2:] - exemplar.box[:2], 2)
            boxes = ((exemplar.regions.boxes[rows] - np.tile(exemplar.box[:2], 2)) / size + 0.125) * 192
            tile = crop(sources[exemplar.source].load(), exemplar.box, 0.125).resize((240, 240))
            tiles.append(
                with_boxes(tile, boxes, [f"{w:.2f}" for w in exemplar.learned.weights[rows]], range(len(rows)))
            )
    return tiles


def drawing(detector: Detector, examples: Sequence[Example]) -> Image.Image:
    if isinstance(detector.stage, Voters):
        return sheet(_exemplars(detector.stage, examples))
    assert isinstance(detector.stage, Constellation)
    shown = [example.load() for example in examples if len(example.classes)][:7]
    for image in shown:
        image.thumbnail((_SIDE, _SIDE))
    return sheet(
        _constellation(detector.stage) + [with_detections(i, detector.detect(i), detector.classes) for i in shown]
    )


def sketch_sheet(sketches: Sequence[Sketch]) -> Image.Image:
    """The sketches side by side, with each box and curve in a colour of its own."""
    tiles = []
    for sketch in sketches:
        tile = with_boxes(sketch.image, sketch.boxes, sketch.captions, range(len(sketch.boxes)))
        for place, curve in enumerate(sketch.curves):
            ImageDraw.Draw(tile).line(curve.ravel().tolist(), COLOURS[place % len(COLOURS)], 3)
        tiles.append(tile)
    return sheet(tiles)
