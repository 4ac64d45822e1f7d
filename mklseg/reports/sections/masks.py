"""The sections for class masks and for segmentations."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from mklseg.reports.evaluation import Json, unpacked_map
from mklseg.reports.parts import Gallery, Part, Picture
from mklseg.reports.sections.common import Focus, Images, by_class, precision_recall, with_images

_OPACITY = 0.65
_LINE_COLOUR = (255, 225, 0)
_NO_CLASS = (255, 255, 255)
_LEAST_CONTRAST = 40  # between two classes' colours, in their most different band
Paint = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a photograph and a map, both of one size


def _distinct_colours(colours: np.ndarray) -> np.ndarray:
    """The classes' own colours, (classes, 3), unless two of them look alike, as class numbers do."""
    contrasts = np.abs(colours[:, None] - colours).max(2)[np.triu_indices(len(colours), 1)]
    if contrasts.min(initial=255) >= _LEAST_CONTRAST / 2 and np.median(np.append(contrasts, 255)) >= _LEAST_CONTRAST:
        return colours
    hues = np.arange(len(colours)) * 0.618 % 1  # golden steps keep neighbours apart
    wheel = np.column_stack([255 * hues, np.full((len(colours), 2), (215, 245))]).astype(np.uint8)
    spread = np.asarray(Image.frombytes("HSV", (len(colours), 1), wheel.tobytes()).convert("RGB"))[0]
    return np.where(colours.any(1, keepdims=True), spread, 0)


def _side_by_side(example: Json, images: Images, paint: Paint, caption: str) -> Picture:
    """The image, the truth over it, and the result over it. Without the image, the maps lie on grey."""
    maps = [unpacked_map(example["true"]), unpacked_map(example["found"])]
    height, width = maps[0].shape
    name = example["id"]
    photographs = [images[name](max(width, height)).resize((width, height), reducing_gap=3)] if name in images else []
    ground = np.asarray(photographs[0].convert("L"))[..., None] if photographs else np.full((height, width, 1), 128)
    painted = [Image.fromarray(paint(ground, values).astype(np.uint8)) for values in maps]
    return Picture(photographs + painted, caption, name)


def _examples(focus: Focus) -> list[Json]:
    examples = [example for example in focus.first.details.get("examples", ()) if "true" in example]
    return with_images(examples, focus.images) or examples


def _order(focus: Focus) -> str:
    return "From the left: " + ("the image, " if focus.images else "") + "the truth, and the result."


def pixels(focus: Focus) -> Iterator[Part]:
    """IoU and Dice by class, and some results beside their truth."""
    yield from by_class(focus, "iou", focus.over_splits("Means over {} splits; pixels are summed."))
    examples = _examples(focus)
    if not examples:
        return
    named = focus.first.details["colours"]
    palette = np.vstack([_NO_CLASS, _distinct_colours(np.array(list(named.values())))])

    def paint(ground: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return (1 - _OPACITY) * ground + _OPACITY * palette[classes]

    def draw() -> list[Picture]:
        return [_side_by_side(own, focus.images, paint, f"mean IoU {100 * own['mean_iou']:.1f}%") for own in examples]

    shown = np.unique(np.concatenate([unpacked_map(own[key]).ravel() for own in examples for key in ("true", "found")]))
    names = ["ignored", *named]
    legend = {names[number]: "#" + bytes(palette[number].tolist()).hex() for number in shown}
    note = f"{_order(focus)} Test images at even steps from the best to the worst."
    yield Gallery(f"Masks: {focus.first_name}", draw, note, size="wide", legend=legend)


def regions(focus: Focus) -> Iterator[Part]:
    """Each method's boundary curve, and some results beside their truth."""
    curves = {own.method: own.runs[0].evaluation.details for own in focus.summary.largest}
    if all("recall" in details for details in curves.values()):
        note = focus.over_splits("On the first of {} splits.")
        yield precision_recall("Precision and recall of boundaries", curves, note)

    def paint(ground: np.ndarray, lines: np.ndarray) -> np.ndarray:
        return np.where(lines[..., None], _LINE_COLOUR, 0.6 * ground)

    if examples := _examples(focus):
        yield Gallery(
            f"Boundaries: {focus.first_name}",
            lambda: [_side_by_side(example, focus.images, paint, "") for example in examples],
            f"{_order(focus)} The truth is the first annotator's; the result is cut where boundary F is best.",
            size="wide",
        )
