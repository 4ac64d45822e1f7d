"""Detectors for images in memory. Their files are those of `detect train` and `detect run`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mklseg.files.archive import read_archive
from mklseg.files.examples import boxed_examples
from mklseg.files.images.decoding import ImageLike
from mklseg.files.images.loading import image_list
from mklseg.files.images.rendering import Rendering
from mklseg.files.images.sets import images_in_memory
from mklseg.files.records import read_record, write_record
from mklseg.files.streams import check_output
from mklseg.files.tables.box_columns import CORNERS
from mklseg.files.tables.labels import Labels
from mklseg.jobs.detect.train import USUAL_CONFIG, facts_of, fit
from mklseg.recognition.detector import Detector
from mklseg.recognition.examples import Detections
from mklseg.recognition.methods import method_name
from mklseg.recognition.stages import Plan
from mklseg.rows.seen import Seen
from mklseg.support.compatibility import as_parameters
from mklseg.support.errors import DataError, OptionError, unknown
from mklseg.support.threads import each


@dataclass(frozen=True)
class Detection:
    """An object: its `box` is x0, y0, x1, y1 in pixels. `extras` has any pose or parts, by the name of their column."""

    label: str
    box: tuple[float, float, float, float]
    score: float
    extras: Mapping[str, Any]


class ObjectDetector:
    """Finds objects in Pillow images, arrays or paths. `facts` has what `mklseg inspect` shows."""

    def __init__(self, detector: Detector, seen: Seen, rendering: Rendering, facts: Mapping[str, Any]) -> None:
        self._detector = detector
        self._seen = seen
        self._rendering = rendering
        self.facts = facts

    @property
    def classes(self) -> list[str]:
        """The labels, in the order of the columns of `count`."""
        return list(self._detector.classes)

    def _accepted(self, images: Iterable[ImageLike], threshold: float | None, most: int | None) -> list[Detections]:
        items = image_list(images)
        if not items:
            return []
        with as_parameters():
            image_set = images_in_memory(items, self._rendering)
        results = each(lambda name: self._detector.detect(image_set.image(name), most), image_set.ids)
        return [found.take(np.flatnonzero(self._detector.accepts(found, threshold))) for found in results]

    def _detection(self, found: Detections, row: int) -> Detection:
        extras = {name: found.columns[name][row].item() for name in self._detector.stage.extra_columns}
        x0, y0, x1, y1 = found.boxes[row].tolist()
        return Detection(self._detector.classes[found.classes[row]], (x0, y0, x1, y1), float(found.scores[row]), extras)

    def predict(
        self, images: Iterable[ImageLike], threshold: float | None = None, most: int | None = None
    ) -> list[list[Detection]]:
        """Each image's detections, best first: those that reach their class's threshold, or else `threshold`.

        `most` limits those of a class in an image. Scores are probabilities, unless training named a `method`
        of the papers; then they are margins about 0.
        """
        results = self._accepted(images, threshold, most)
        return [[self._detection(found, row) for row in range(len(found.boxes))] for found in results]

    def count(self, images: Iterable[ImageLike], threshold: float | None = None) -> np.ndarray:
        """How many detections `predict` gives of each class: (images, classes)."""
        width = len(self.classes)
        counts = [np.bincount(found.classes, minlength=width) for found in self._accepted(images, threshold, None)]
        return np.array(counts, int).reshape(-1, width)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, for `mklseg.load` and `mklseg detect run`."""
        name = os.fspath(path)
        check_output(name, binary=True)
        write_record(name, "detector", self._detector, self._seen, self.facts, self._rendering)


def load(name: str) -> ObjectDetector:
    """The detector in a file of `detect train`."""
    record = read_record(name, "detector")
    return ObjectDetector(record.value, record.seen, record.rendering, read_archive(name).meta["facts"])


def _corners(boxes: Any, place: int) -> np.ndarray:
    corners = np.asarray(boxes, float)
    if not corners.size:
        return np.empty((0, 4))
    if corners.shape[1:] != (4,) or not np.isfinite(corners).all() or (corners[:, 2:] <= corners[:, :2]).any():
        raise DataError(f"`boxes` of image {place} must be a list of x0, y0, x1, y1, with x0 < x1 and y0 < y1")
    return corners


def _label_rows(boxes: Sequence[Any], labels: Sequence[Any], groups: Sequence[Any]) -> Labels:
    """The label file that the command line would be given."""
    rows = []
    for place, (own, names, group) in enumerate(zip(boxes, labels, groups, strict=True)):
        corners = _corners(own, place)
        names = [names] * len(corners) if isinstance(names, str) else list(names)
        if len(names) != len(corners):
            raise DataError(f"image {place} has {len(corners)} `boxes` but {len(names)} `labels`; give one for each")
        cells = [[name, *box] for name, box in zip(names, corners.tolist(), strict=True)] or [[""] * 5]
        rows += [[str(cell) for cell in (place, group, *row)] for row in cells]
    ids, *columns = map(list, zip(*rows, strict=True))
    return Labels.of("`boxes`", ids, **dict(zip(("group", "label", *CORNERS), columns, strict=True)))


def train_detector(
    images: Iterable[ImageLike],
    boxes: Iterable[Any],
    labels: Iterable[Any] | None = None,
    *,
    config: str = USUAL_CONFIG,
    groups: Iterable[Any] | None = None,
    bands: Sequence[int] | None = None,
    page: int | None = None,
    **options: Any,
) -> ObjectDetector:
    """Learn from Pillow images, arrays or paths, each with its `boxes`, (objects, 4), and a label for each box.

    A text alone labels all of an image's boxes; without `labels`, every box is an "object". `config="pretrained"`
    adds a network. Images with the same entry in `groups` are held out together. `options` are those of
    `detect train`, such as `method` and `min_size`.
    """
    items = image_list(images)
    if not items:
        raise DataError("there are no images to train on")
    given = {
        "boxes": list(boxes),
        "labels": ["object"] * len(items) if labels is None else list(labels),
        "groups": [""] * len(items) if groups is None else list(groups),
    }
    for name, values in given.items():
        if len(values) != len(items):
            raise DataError(f"there are {len(items)} images but {len(values)} `{name}`; give an entry for each image")
    known = [field.name for field in fields(Plan)]
    for name in options:
        if name not in known:
            raise OptionError(unknown("parameter", name, known))
    with as_parameters():
        plan = Plan(**options)
        method_name(plan)
        image_set = images_in_memory(items, Rendering(None if bands is None else tuple(map(int, bands)), page))
        data = boxed_examples(_label_rows(**given), image_set)
        training = fit(data, plan, config)
    return ObjectDetector(training.detector, data.seen, image_set.rendering, facts_of(training, data))
