"""The sections for class masks and for segmentations."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from mklseg.reports.evaluation import Json, unpacked_map
from mklseg.reports.parts import Gallery, Part, Picture
from mklseg.reports.sections.common import Focus, Images, by_class, precision_recall, with_images

_OPACITY = 0.65
_LINE_COLOUR = (255, 225, 0)
_STRIPES = "repeating-linear-gradient(135deg, white 0 2px, black 2px 4px)"  # for pixels of no class
Paint = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a photograph and a map, both of one size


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
    palette = np.array([(0, 0, 0), *named.values()])

    def paint(ground: np.ndarray, classes: np.ndarray) -> np.ndarray:
        tints = palette[classes]
        tints[(classes == 0) & (np.indices(classes.shape).sum(0) % 8 < 4)] = 255
        return (1 - _OPACITY) * ground + _OPACITY * tints

    def draw() -> list[Picture]:
        return [_side_by_side(own, focus.images, paint, f"mean IoU {100 * own['mean_iou']:.1f}%") for own in examples]

    shown = np.unique(np.concatenate([unpacked_map(own[key]).ravel() for own in examples for key in ("true", "found")]))
    swatches = [("ignored", _STRIPES), *((name, f"#{bytes(colour).hex()}") for name, colour in named.items())]
    legend = dict(swatches[number] for number in shown)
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
