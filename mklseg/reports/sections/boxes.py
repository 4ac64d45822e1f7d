"""The sections for detections."""

from collections.abc import Iterator, Sequence

import numpy as np

from mklseg.reports import tables
from mklseg.reports.evaluation import Json
from mklseg.reports.parts import Gallery, Mark, Part, Picture, Table
from mklseg.reports.sections.common import Focus, Images, by_class, precision_recall, thumbnail, with_images

_HIT = "#35e07a"
_FALSE = "#ff5470"
_MISSED = "#ffd21f"
_SIDE = 520
_MOST_CAPTIONS = 8  # more would bury the picture
_ERRORS = (
    "Count error is the mean absolute error of the number in an image. A false detection is in the wrong place (it "
    "touches its object), of the wrong class, a duplicate of a hit, or on background. These are {}."
)


def _place(corners: Sequence[float], size: tuple[int, int]) -> list[float]:
    x0, y0, x1, y1 = np.clip(100 * np.array(corners) / (*size, *size), 0, 100)
    return [x0, y0, x1 - x0, y1 - y0]


def _picture(example: Json, images: Images) -> Picture:
    image = images[example["id"]](None)
    missed = [corners for corners, is_missed in zip(example["true"], example["missed"], strict=True) if is_missed]
    marks = [Mark(_place(corners, image.size), _MISSED, dashed=True) for corners in missed]
    captioned = len(example["found"]) <= _MOST_CAPTIONS
    for (label, score, *corners), hit in zip(example["found"], example["hits"], strict=True):
        caption = f"{label} {score:.2f}" if captioned else ""
        marks.append(Mark(_place(corners, image.size), _HIT if hit else _FALSE, caption))
    hits = sum(example["hits"])
    caption = f"{hits} of {len(example['true'])} found, {len(example['hits']) - hits} false"
    return Picture([thumbnail(image, _SIDE)], caption, example["id"], marks)


def boxes(focus: Focus) -> Iterator[Part]:
    """AP by class, counts and errors, precision-recall curves, and detections on some images."""
    evaluation = focus.evaluation
    details = evaluation.details
    if not evaluation.by_class:
        return
    rule = f"Under {details.get('rule') or details['protocol']}."
    found = f"Found is the recall at {details['fppi']:g} false positives an image."
    yield from by_class(focus, "ap", f"{rule} {found} {focus.over_splits('Means over {} splits; objects are summed.')}")
    if "errors" in details:
        note = _ERRORS.format(tables.errors_basis(evaluation)) + focus.over_splits(" Counts are summed over {} splits.")
        yield Table(f"Counts and errors: {focus.name}", tables.detection_errors(evaluation), note)
    note = f"The best precision at each recall or beyond. {focus.over_splits('Means over {} splits.')}"
    yield precision_recall(f"Precision and recall: {focus.name}", evaluation.by_class, note)

    examples = [example for example in focus.first.details.get("examples", ()) if "hits" in example]
    if shown := with_images(examples, focus.images):
        yield Gallery(
            f"Detections: {focus.first_name}",
            lambda: [_picture(example, focus.images) for example in shown],
            "Test images at even steps through the list.",
            size="medium",
            legend={"hit": _HIT, "false detection": _FALSE, "missed object": _MISSED},
        )
