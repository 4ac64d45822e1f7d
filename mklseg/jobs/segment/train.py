"""Trains a pixel labeller from a folder of images and their masks or scribbles."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.files.config import config_path
from mklseg.files.describing import new_describer
from mklseg.files.images.finding import find_images
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.masks.classes import Classes
from mklseg.files.masks.sets import MaskSet, open_masks
from mklseg.files.records import write_record
from mklseg.files.seen import fold_groups, seen_in_training
from mklseg.files.segmentations import contour_weights
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import Labels, read_labels, read_list
from mklseg.metrics.pixels import PixelScores, pixel_scores
from mklseg.recognition.pixels.examples import Example, Tools, Trained
from mklseg.recognition.pixels.labeller import Labeller
from mklseg.recognition.pixels.methods import METHODS, train_with_rims
from mklseg.reports.text import aligned, percent
from mklseg.rows.groups import Grouping
from mklseg.rows.parts import folder_parts
from mklseg.rows.seen import Seen
from mklseg.support.blas import single_blas
from mklseg.support.compatibility import option
from mklseg.support.errors import DataError, OptionError, about, lookup, some, unknown
from mklseg.support.messages import note
from mklseg.support.threads import imap

USUAL_CONFIG = "parse"


@dataclass(frozen=True)
class Sources:
    """Where the training data lie. `labels` lists the classes that images without a mask show.

    With `scribbles`, 0 and black in the `masks` mean unlabelled, and images without a mask are passed over.
    """

    images: str
    masks: str
    classes: str | Classes | None = None
    only: str | None = None
    labels: str | None = None
    rendering: Rendering = AUTOMATIC
    scribbles: bool = False
    instances: str | None = None
    grouping: Grouping = field(default_factory=Grouping)


@dataclass(frozen=True)
class TrainingSet:
    """Checked examples, their classes, how their images are read, and the `files` that no output may replace."""

    name: str
    examples: list[Example]
    classes: Classes
    seen: Seen
    rendering: Rendering
    files: Sequence[Path] = ()


@dataclass(frozen=True)
class Training:
    """A labeller, and what its training found."""

    labeller: Labeller
    trained: Trained
    data: TrainingSet

    @property
    def held_out(self) -> PixelScores | None:
        """The scores on what was held out, if there was enough for that."""
        tables = list(self.trained.tables.values())
        return pixel_scores(np.sum(tables, 0)) if tables else None

    def facts(self) -> dict[str, Any]:
        """What `inspect` shows."""
        names = self.data.classes.names
        facts = {"classes": list(names), "training_images": len(self.data.examples), **self.trained.choices}
        if self.held_out:
            overlaps = zip(names, self.held_out.iou.tolist(), strict=True)
            facts["held_out_iou"] = {name: iou for name, iou in overlaps if np.isfinite(iou)}
        return facts | {"weights": self.trained.weights}

    def summary(self) -> str:
        """The choices, and each class's held-out scores."""
        choices = "; ".join(f"{name}: {choice}" for name, choice in self.trained.choices.items())
        count = len(self.data.examples)
        lines = [f"trained on {count} image{'s' * (count != 1)}; {choices}"]
        scores = self.held_out
        if scores:
            rows = [["held out in parts" if self.trained.in_parts else "held out", "IoU", "Dice"]]
            rows.append(["mean", percent(scores.mean_iou), percent(np.nanmean(scores.dice))])
            for name, iou, dice in zip(self.data.classes.names, scores.iou, scores.dice, strict=True):
                if np.isfinite(iou):
                    rows.append([f"  {name}", percent(iou), percent(dice)])
            lines += aligned(rows)
        return "\n".join(lines)


def _classes_shown(labels: Labels, ids: Sequence[str], classes: Classes) -> dict[str, list[int]]:
    """Each image's classes, from a row for each."""
    shown: dict[str, list[int]] = {}
    for place, label, line in zip(labels.find_in(ids, "the images"), labels.column("label"), labels.lines, strict=True):
        if label not in classes.names:
            raise DataError(f"{labels.name}: line {line}: {unknown('class', label, classes.names)}")
        shown.setdefault(ids[place], []).append(classes.names.index(label))
    return shown


@dataclass(frozen=True)
class Readers:
    """By id, what reads an image's mask and its instances; or else the classes that it `shows`."""

    name: str
    masks: Mapping[str, Callable[[], np.ndarray]]
    instances: Mapping[str, Callable[[], np.ndarray]]
    shows: Mapping[str, Sequence[int]] = field(default_factory=dict)


def training_set(images: ImageSet, readers: Readers, classes: Classes, labels: Labels) -> TrainingSet:
    """Join images with their masks, and read each of those once to check it. `labels` may give groups."""
    count = len(classes.names)
    areas = sum(imap(lambda read: np.bincount(read().ravel() + 1, minlength=count + 1)[1:], readers.masks.values()))
    if np.count_nonzero(areas) < 2:
        raise DataError(f"{readers.name}: the masks show fewer than two classes; label another, or ignore fewer")
    absent = [name for name, area in zip(classes.names, np.ravel(areas), strict=True) if not area]
    if absent:
        warnings.warn(f"no mask shows {some(absent)}, so no pixel will get that class", stacklevel=2)
    contents = images.contents()
    examples = [
        Example(
            load=partial(images.image, name),
            size=images.sizes[name],
            group=group,
            mask=readers.masks.get(name),
            classes=readers.shows.get(name, ()),
            instances=readers.instances.get(name),
        )
        for name, group in zip(images.ids, fold_groups(contents, labels).tolist(), strict=True)
    ]
    return TrainingSet(readers.name, examples, classes, seen_in_training(contents, labels), images.rendering)


def _outside_test_part(folder: str, ids: list[str]) -> list[str]:
    """The images of a folder, less those in its own test part."""
    parts = folder_parts(ids)
    return Labels.of(folder, ids, part=parts).for_training().ids if parts else ids


def _masks_of(sources: Sources, listed: Labels | None, weak: Labels | None) -> tuple[MaskSet, list[str]]:
    """The masks, and the ids of all training images."""
    paths = find_images(sources.images)
    everyone = list(paths)
    unmasked = dict.fromkeys(everyone[place] for place in weak.find_in(everyone, sources.images)) if weak else {}
    if listed:
        masked = [everyone[place] for place in listed.as_list().find_in(everyone, sources.images)]
    else:
        masked = [name for name in _outside_test_part(sources.images, everyone) if name not in unmasked]
    if not masked:
        raise OptionError("--labels lists every image, so none has a mask; name those that have one with --only")
    masks = open_masks(sources.masks, {name: paths[name] for name in masked}, required=not sources.scribbles)
    if not masks.ids:
        raise DataError(f"{sources.masks}: has strokes for none of the images; name each file after its image")
    return masks, list(dict.fromkeys([*masks.ids, *unmasked]))


def _classes(sources: Sources, masks: MaskSet) -> Classes:
    if isinstance(sources.classes, Classes):
        return sources.classes
    return masks.classes(sources.classes, sources.scribbles)


def read_training_set(sources: Sources) -> TrainingSet:
    """Read and check the lists, the masks and the images' headers."""
    listed = read_list(sources.only).for_training() if sources.only else None
    weak = read_labels(sources.labels).for_training() if sources.labels else None
    masks, ids = _masks_of(sources, listed, weak)
    chosen = Labels.of(sources.images, ids)
    images = open_images(sources.images, chosen, rendering=sources.rendering)
    classes = _classes(sources, masks)
    read = masks.reader(classes)
    instances = masks if masks.numbers_objects and not sources.scribbles else None
    if sources.instances:
        instances = open_masks(sources.instances, {name: images.paths[name] for name in masks.ids})
    sizes = {name: images.sizes[name] for name in masks.ids}
    readers = Readers(
        sources.masks,
        {name: partial(read, name, size) for name, size in sizes.items()},
        {name: partial(instances.instances, name, size) for name, size in sizes.items()} if instances else {},
        _classes_shown(weak, ids, classes) if weak else {},
    )
    data = training_set(images, readers, classes, (listed or chosen).grouped(sources.grouping))
    return replace(data, files=[*images.paths.values(), *masks.paths, *(instances.paths if instances else ())])


def _tools(config: str, method: str) -> Tools:
    """The method `pixels` takes only the first network from a config that has any, and then the usual channels."""
    extractor = new_describer(USUAL_CONFIG if config == "default" else config).extractor
    backbones = [network.backbone for network in extractor.networks.values()]
    if backbones and method == "pixels":
        return Tools(contour_weights(), new_describer(USUAL_CONFIG).extractor, backbones[0])
    if not all(hasattr(recipe.encoder, "sums") for recipe in extractor.recipes.values() if recipe.encoder):
        raise OptionError(
            f"{option('config', config)}: the encoding `set` cannot be summed over regions; choose another"
        )
    return Tools(contour_weights(), extractor)


def fit(data: TrainingSet, config: str = USUAL_CONFIG, seed: int = 0, method: str = "pixels") -> Training:
    """Train on examples in memory."""
    arguments = (data.examples, len(data.classes.names), _tools(config, method), seed)
    train_by = lookup(METHODS, method, "method")
    rims = None
    with about(data.name), single_blas:  # BLAS's own threads round differently
        if any(example.instances for example in data.examples):
            trained, rims = train_with_rims(train_by, *arguments)
        else:
            trained = train_by(*arguments)
    return Training(Labeller(data.classes.to_json(), trained.model, rims), trained, data)


def train(sources: Sources, output: str, config: str = USUAL_CONFIG, seed: int = 0, method: str = "pixels") -> Training:
    """Train, and write the labeller to `output`."""
    class_file = sources.classes if isinstance(sources.classes, str) else None
    check_output(output, [class_file, sources.only, sources.labels, config_path(config)], binary=True)
    data = read_training_set(sources)
    check_output(output, data.files)
    training = fit(data, config, seed, method)
    write_record(output, "parser", training.labeller, data.seen, training.facts(), data.rendering)
    note(training.summary())
    return training
