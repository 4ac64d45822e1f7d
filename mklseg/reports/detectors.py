"""Pictures of what a detector has learned and of what it finds, and its scores on held-out images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from mklseg.metrics.detections import DetectionScores
from mklseg.recognition.examples import Detections
from mklseg.recognition.stages import Sketch
from mklseg.reports.pictures import COLOURS, sheet, with_boxes, with_shapes
from mklseg.reports.text import aligned, printable
from mklseg.support.boxes import intersections, sizes

_GOLDEN_ANGLE = 137.5  # degrees of hue that keep any run of classes apart
_LEAST_TEXT = 10  # pixels
_MOST_CAPTIONS = 300  # more could not be read


def _colour(label: int) -> str | tuple[int, ...]:
    if label < len(COLOURS):
        return COLOURS[label]
    return ImageColor.getrgb(f"hsl({label * _GOLDEN_ANGLE % 360:.0f}, 100%, {55 + 20 * (label % 2)}%)")


class _Captions:
    """Writes on a picture only where there is no object and no other text."""

    def __init__(self, image: Image.Image, boxes: np.ndarray) -> None:
        self.drawing = ImageDraw.Draw(image)
        self.size = image.size
        self.height = max(round((image.width * image.height) ** 0.5 / 45), _LEAST_TEXT)
        self.font = ImageFont.load_default(self.height)
        # A caption may lie on a box that is far larger than itself.
        self.taken = boxes[sizes(boxes).min(1) < 5 * self.height]

    def _place(self, text: str, x: float, y: float) -> np.ndarray:
        width = self.drawing.textlength(text, self.font)
        x = max(min(x, self.size[0] - width), 0)
        return np.array([x, y, x + width, y + self.height + 2])

    def _write(self, text: str, place: np.ndarray, label: int) -> None:
        self.drawing.text(place[:2].tolist(), text, _colour(label), self.font, stroke_width=1, stroke_fill="black")
        self.taken = np.vstack([self.taken, place])

    def _is_free(self, place: np.ndarray) -> bool:
        return place[1] >= 0 and place[3] <= self.size[1] and not intersections(place[None], self.taken).any()

    def beside(self, box: np.ndarray, text: str, label: int) -> bool:
        """Write above the box, below it or within it, if there is room and the text would not dwarf the box."""
        if sizes(box).max() < 2 * self.height:
            return False
        for y in (box[1] - self.height - 3, box[3] + 1, box[1] + 1):
            place = self._place(text, box[0] + 1, y)
            if self._is_free(place):
                self._write(text, place, label)
                return True
        return False

    def legend(self, lines: dict[int, str]) -> None:
        """Write each class's line, in the corner where they cover least."""
        step = self.height + 2
        corners = [(x, y) for y in (2, self.size[1] - step * len(lines) - 2) for x in (2, self.size[0])]
        layouts = [
            np.array([self._place(text, x, y + step * row) for row, text in enumerate(lines.values())])
            for x, y in corners
        ]
        places = min(layouts, key=lambda layout: intersections(layout, self.taken).sum())
        for (label, text), place in zip(lines.items(), places, strict=True):
            self._write(text, place, label)


def _parts(found: Detections, radius: float) -> list[dict[str, float]]:
    """Circles at the parts of a constellation's detection."""
    names = [name.removesuffix("_x") for name in found.columns if name.endswith("_x") and len(found.boxes)]
    return [{"x": found.columns[f"{n}_x"][0], "y": found.columns[f"{n}_y"][0], "radius": radius} for n in names]


def with_detections(image: Image.Image, found: Detections, classes: Sequence[str]) -> Image.Image:
    """A copy with the boxes, a colour for each class. Where a caption finds no room, a legend counts the class."""
    image = with_shapes(image, _parts(found, max(image.size) / 40))
    drawing = ImageDraw.Draw(image)
    widths = np.clip(sizes(found.boxes).min(1) // 12, 1, max(max(image.size) // 300, 1)).astype(int)
    for box, label, width in list(zip(found.boxes, found.classes, widths.tolist(), strict=True))[::-1]:
        drawing.rectangle((box + np.array([-1, -1, 1, 1]) * (width - 1)).tolist(), None, _colour(label), width)

    captions = _Captions(image, found.boxes)
    names = [printable(name) for name in classes]
    unnamed = set(found.classes[_MOST_CAPTIONS:].tolist())
    for box, label, score in zip(found.boxes[:_MOST_CAPTIONS], found.classes.tolist(), found.scores, strict=False):
        if not captions.beside(box, f"{names[label]} {score:.2f}", label):
            unnamed.add(label)
    if unnamed:
        counts = np.bincount(found.classes)
        captions.legend({label: f"{names[label]}: {counts[label]}" for label in sorted(unnamed)})
    return image


def sketch_sheet(sketches: Sequence[Sketch]) -> Image.Image:
    """The sketches side by side, with each box and curve in a colour of its own."""
    tiles = []
    for sketch in sketches:
        tile = with_boxes(sketch.image, sketch.boxes, sketch.captions, range(len(sketch.boxes)))
        for place, curve in enumerate(sketch.curves):
            ImageDraw.Draw(tile).line(curve.ravel().tolist(), _colour(place), 3)
        tiles.append(tile)
    return sheet(tiles)


def held_out_lines(scores: DetectionScores, classes: Sequence[str], thresholds: np.ndarray) -> list[str]:
    """A table of each class's figures on held-out images."""
    objects = scores.true_counts.sum(0)
    rows: list[list[object]] = [["held out", "objects", "AP at 0.5", "COCO AP", "count error", "threshold"]]
    for label, own in scores.per_class.items():
        figures = [f"{own.ap:.1%}", f"{own.coco_ap:.1%}", f"{own.count_error:.2f}", f"{thresholds[label]:.2f}"]
        rows.append([classes[label], objects[label], *figures])
    if len(classes) > 1:
        rows.append(["mean", "", f"{scores.map:.1%}", f"{scores.coco_ap:.1%}", f"{scores.mean('count_error'):.2f}"])
    return aligned(rows)
