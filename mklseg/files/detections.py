"""Detections as a table, as counts, or as COCO results."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mklseg.files.tables.box_columns import CORNERS
from mklseg.files.text import format_table
from mklseg.recognition.examples import Detections
from mklseg.support.boxes import sizes

ACCEPTED = "accepted"  # the column that is 1 where a detection reaches its threshold


def _cell(value: object) -> object:
    if not isinstance(value, float):
        return value
    return "" if np.isnan(value) else f"{value:.6g}"


def detection_table(
    results: Mapping[str, Detections],
    classes: Sequence[str],
    columns: Sequence[str],
    seen: Sequence[str],
    provenance: Sequence[str],
) -> str:
    """A row for each detection, with these further `columns`, and a row with only an id for an image without any."""
    header = ["id", "label", *CORNERS, "score", *columns, "seen"]
    rows = []
    for (name, found), mark in zip(results.items(), seen, strict=True):
        for row, box in enumerate(found.boxes.tolist()):
            corners = [f"{side:.2f}" for side in box]
            more = [_cell(found.columns[column][row].item()) for column in columns]
            rows.append([name, classes[found.classes[row]], *corners, f"{found.scores[row]:.6g}", *more, mark])
        if not len(found.boxes):
            rows.append([name, *[""] * (len(header) - 2), mark])
    return format_table(header, rows, provenance)


def count_table(results: Mapping[str, Detections], classes: Sequence[str], provenance: Sequence[str]) -> str:
    """A row for each image and class, with the number of accepted detections."""
    rows = []
    for name, found in results.items():
        counts = np.bincount(found.classes[found.columns[ACCEPTED] == 1], minlength=len(classes))
        rows += [[name, label, count] for label, count in zip(classes, counts.tolist(), strict=True)]
    return format_table(["id", "label", "count"], rows, provenance)


def coco_results(
    results: Mapping[str, Detections],
    classes: Sequence[str],
    images: Mapping[str, object],
    categories: Mapping[str, object],
) -> str:
    """`images` and `categories` give COCO's numbers by id and by label."""
    entries = [
        {
            "image_id": images[name],
            "category_id": categories[classes[label]],
            "bbox": np.append(box[:2], sizes(box)).round(2).tolist(),
            "score": float(score),
        }
        for name, found in results.items()
        for box, label, score in zip(found.boxes, found.classes, found.scores, strict=True)
    ]
    return json.dumps(entries) + "\n"


def mask_name(stem: Path, rank: int) -> Path:
    """The file for the mask of an image's detection, counted from 0."""
    return Path(f"{stem}.{rank + 1}.png")
