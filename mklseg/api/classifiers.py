"""Classifiers and regressors of images in memory. Their files are those of `train-mkl` and `classify`."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mklseg.files.archive import Archive
from mklseg.files.images.decoding import ImageLike
from mklseg.files.images.loading import image_list
from mklseg.files.images.rendering import Rendering
from mklseg.files.images.sets import Boxes, images_in_memory
from mklseg.files.models import Lineage, read_model, write_model
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import Labels
from mklseg.learning.model import Model
from mklseg.support.compatibility import as_parameters
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.lazy import cached_property

if TYPE_CHECKING:
    from mklseg.files.describing import Describer

T = TypeVar("T")

_LISTS = (list, tuple, set, frozenset)
_LABELS = "python_labels"  # the entry of `meta` that gives each class's label, where that was not text


class ImageModel:
    """A model from a file of `train-mkl`, which describes new images as it did its training images."""

    def __init__(self, model: Model, lineage: Lineage, archive: Archive) -> None:
        self._model = model
        self._lineage = lineage
        self._archive = archive

    @cached_property
    def _describer(self) -> "Describer":
        from mklseg.jobs.describe import describer_in

        return describer_in(self._archive)

    @property
    def weights(self) -> dict[str, float]:
        """Each kernel's weight by its name, averaged over the binary problems."""
        report = self._model.report
        return dict(zip(report.names, report.weights.mean(0).tolist(), strict=True))

    def _by_batch(
        self, apply: Callable[[Any], T], channels: Sequence[str], images: Iterable[ImageLike], boxes: Boxes | None
    ) -> list[T]:
        from mklseg.jobs.describe import NewImages

        items = image_list(images)
        if not items:
            return []
        with as_parameters():
            image_set = images_in_memory(items, self._describer.rendering, boxes=boxes)
            return [apply(batch) for batch in NewImages(self._describer, image_set, channels).batches()]

    def _scores(self, images: Iterable[ImageLike], boxes: Boxes | None) -> np.ndarray:
        parts = self._by_batch(self._model.scores, self._model.inputs.channels, images, boxes)
        return np.vstack(parts) if parts else np.empty((0, len(self._model.decoder.classes) or 1))

    def familiar(self, images: Iterable[ImageLike], boxes: Boxes | None = None) -> list[bool]:
        """Whether each image resembles the training images. A prediction for any other may well be wrong."""
        gallery = self._model.gallery
        if gallery is None:
            raise OptionError("the model keeps no training images; train it again, on five or more")
        parts = self._by_batch(gallery.compare, gallery.channels, images, boxes)
        return [bool(novelty <= gallery.threshold) for part in parts for novelty in part.novelty]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, for `mklseg.load` and `mklseg classify`."""
        name = os.fspath(path)
        check_output(name, binary=True)
        write_model(name, self._model, self._lineage, {_LABELS: self._archive.meta.get(_LABELS, {})})


class Classifier(ImageModel):
    """Gives images their classes. `images` are Pillow images, arrays or paths.

    A model that was trained on crops also needs `boxes`: for each image its x0, y0, x1 and y1, or those by part.
    """

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the columns of `predict_proba` and `decision_function`."""
        labels = self._archive.meta.get(_LABELS, {})
        return [labels.get(name, name) for name in self._model.decoder.classes]

    def decision_function(self, images: Iterable[ImageLike], boxes: Boxes | None = None) -> np.ndarray:
        """Each image's score for each class: (images, classes)."""
        return self._scores(images, boxes)

    def predict(self, images: Iterable[ImageLike], boxes: Boxes | None = None) -> list[Any]:
        """Each image's label, or its list of labels if the model gives several."""
        scores = self._scores(images, boxes)
        classes = self.classes
        if self._model.decoder.multilabel:
            return [[classes[place] for place in np.flatnonzero(row > 0)] for row in scores]
        return [classes[place] for place in scores.argmax(1)]

    def predict_proba(self, images: Iterable[ImageLike], boxes: Boxes | None = None) -> np.ndarray:
        """Each image's calibrated probability for each class: (images, classes)."""
        if self._model.calibration is None:
            raise OptionError("the model was trained without validation, so it has no probabilities; use `calibrate`")
        return self._model.probabilities(self._scores(images, boxes))


class Regressor(ImageModel):
    """Gives images their values. `images` and `boxes` are as for a `Classifier`."""

    def predict(self, images: Iterable[ImageLike], boxes: Boxes | None = None) -> list[float]:
        """Each image's value."""
        return self._scores(images, boxes)[:, 0].tolist()


def load(name: str) -> Classifier | Regressor:
    """The classifier or regressor in a file of `train-mkl`."""
    model, lineage, archive = read_model(name)
    kind = Classifier if model.decoder.classes else Regressor
    return kind(model, lineage, archive)


def _cell(name: str, place: int, value: Any) -> str | int | float:
    """A label, a value or a group, in Python's own type."""
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | int | float) or value == "" or value != value:
        raise DataError(f"`{name}` must be texts or numbers, but that of image {place} is {value!r}")
    return value


def _column(name: str, values: Iterable[Any], count: int) -> list[Any]:
    column = list(values)
    if len(column) != count:
        raise DataError(f"there are {count} images but {len(column)} `{name}`; give one for each image")
    return column


def _label_rows(name: str, targets: Iterable[Any], count: int, several: bool) -> list[tuple[int, Any]]:
    """An image's place and its target for each row of a label file. With `several`, an image has a row a label."""
    rows: list[tuple[int, Any]] = []
    for place, target in enumerate(_column(name, targets, count)):
        listed = list(target) if several and isinstance(target, _LISTS) else [target]
        rows += [(place, _cell(name, place, entry)) for entry in listed] or [(place, "")]
    return rows


def _refuse_separators(labels: Labels) -> None:
    """A label that holds a comma or the like would be taken for several."""
    whole = {label for found in labels.label_sets("label").values() for label in found}
    split = set(labels.cells("label")) - whole - {""}
    if split:
        raise DataError(f"{some(sorted(split))} would be read as several labels; give a list, or rename it")


def _train(
    kind: type[ImageModel],
    images: Iterable[ImageLike],
    targets: Iterable[Any],
    groups: Iterable[Any] | None,
    config: str,
    asked: Rendering,
    flags: Mapping[str, Any],
) -> Any:
    """Go through the command line's files, so that the model is the one that it would make."""
    from mklseg.files.config import read_config
    from mklseg.files.describing import new_describer, rendering_in_force
    from mklseg.files.sources import read_sources
    from mklseg.jobs.describe import write_features
    from mklseg.jobs.train import configured_options, train_on_sources

    items = image_list(images)
    if not items:
        raise DataError("there are no images to train on")
    rows = _label_rows("labels" if kind is Classifier else "values", targets, len(items), flags["task"] == "multilabel")
    columns = {"label": [str(target) for _, target in rows]}
    if groups is not None:
        groups = _column("groups", groups, len(items))
        columns["group"] = [str(_cell("groups", place, groups[place])) for place, _ in rows]
    labels = Labels.of("the training set", [str(place) for place, _ in rows], **columns)
    if flags["task"] == "multilabel":
        _refuse_separators(labels)
    python_labels = {str(label): label for _, label in rows if kind is Classifier and not isinstance(label, str)}

    with as_parameters(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = configured_options(read_config(config), flags)
        image_set = images_in_memory(items, rendering_in_force(config, asked), every_band=True)
        features_file = os.path.join(folder, "features.npz")
        write_features(new_describer(config), image_set, features_file)
        sources = [replace(source, name="the images") for source in read_sources([features_file])]
        trained = train_on_sources(sources, labels, options, "label")
        model_file = os.path.join(folder, "model.npz")
        write_model(model_file, trained.model, trained.lineage, {_LABELS: python_labels})
        return kind(*read_model(model_file))


def train_classifier(
    images: Iterable[ImageLike],
    labels: Iterable[Any],
    *,
    config: str = "default",
    groups: Iterable[Any] | None = None,
    bands: Sequence[int] | None = None,
    page: int | None = None,
    **options: Any,
) -> Classifier:
    """Learn classes from Pillow images, arrays or paths, with a text or a number for each, or a list of them.

    `config`, `bands` and `page` are as for `mklseg features`. Images with the same entry in `groups` stay in one fold.
    `options` are those of `train-mkl`, such as `C=10` or `penalty="l1"`; validation chooses what they leave open.
    """
    asked = Rendering(None if bands is None else tuple(map(int, bands)), page)
    labels = list(labels)
    task = "multilabel" if any(isinstance(label, _LISTS) for label in labels) else "classify"
    return _train(Classifier, images, labels, groups, config, asked, {"task": task, **options})


def train_regressor(
    images: Iterable[ImageLike],
    values: Iterable[float],
    *,
    config: str = "default",
    groups: Iterable[Any] | None = None,
    bands: Sequence[int] | None = None,
    page: int | None = None,
    **options: Any,
) -> Regressor:
    """Learn a number from Pillow images, arrays or paths. The other parameters are those of `train_classifier`."""
    asked = Rendering(None if bands is None else tuple(map(int, bands)), page)
    return _train(Regressor, images, values, groups, config, asked, {"task": "regress", **options})
