"""Trains a pixel labeller from a folder of images and their masks."""

from dataclasses import dataclass
from functools import partial

from mklseg.files.config import config_path
from mklseg.files.describing import new_describer
from mklseg.files.images.loading import find_images
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import open_images
from mklseg.files.masks import Classes, classes_in, mask_path, read_classes
from mklseg.files.records import write_record
from mklseg.files.segmentations import contour_weights
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import Labels, read_labels, read_list
from mklseg.recognition.pixels.examples import Example
from mklseg.recognition.pixels.parsing import train_parser
from mklseg.support.errors import DataError, OptionError, about, unknown
from mklseg.support.messages import note
from mklseg.support.threads import each


@dataclass(frozen=True)
class Sources:
    """Where the training data lie. `labels` lists the classes that images without a mask show."""

    images: str
    masks: str
    classes: str | None = None
    only: str | None = None
    labels: str | None = None
    rendering: Rendering = AUTOMATIC


def _classes_shown(labels: Labels, classes: Classes) -> dict[str, list[int]]:
    """Each image's classes, from a row for each."""
    shown: dict[str, list[int]] = {}
    for name, label, line in zip(labels.ids, labels.column("label"), labels.lines, strict=True):
        if label not in classes.names:
            raise DataError(f"{labels.name}: line {line}: {unknown('class', label, classes.names)}")
        shown.setdefault(name, []).append(classes.names.index(label))
    return shown


def train(sources: Sources, output: str, config: str = "parse", seed: int = 0) -> None:
    """Train, and write the labeller to `output`."""
    check_output(output, [sources.classes, sources.only, sources.labels, config_path(config)], binary=True)
    weak = read_labels(sources.labels) if sources.labels else None
    unmasked = set(weak.ids if weak else ())
    if sources.only:
        masked = read_list(sources.only).ids
    else:
        masked = [name for name in find_images(sources.images) if name not in unmasked]
    if not masked:
        raise OptionError("--labels lists every image, so none has a mask; name those that have one with --only")
    listed = Labels.of(sources.only or sources.images, list(dict.fromkeys([*masked, *sorted(unmasked)])))
    images = open_images(sources.images, listed, rendering=sources.rendering)
    paths = {name: mask_path(sources.masks, name) for name in list(images.paths)[: len(masked)]}
    check_output(output, [*images.paths.values(), *paths.values()])
    classes = read_classes(sources.classes) if sources.classes else classes_in(paths)
    shown = _classes_shown(weak, classes) if weak else {}
    examples = []
    contents = list(images.hashes.values())
    for name, size in images.sizes.items():
        mask = partial(classes.read, paths[name], size) if name in paths else None
        group = contents.index(images.hashes[name])
        examples.append(Example(partial(images.image, name), size, group, mask, shown.get(name, ())))
    each(lambda example: example.mask and example.mask().size, examples)  # a bad mask is refused before training
    extractor = new_describer("parse" if config == "default" else config).extractor
    if not all(hasattr(recipe.encoder, "sums") for recipe in extractor.recipes.values() if recipe.encoder):
        raise OptionError(f"{config}: the encoding `set` cannot be summed over regions; choose another")
    with about(sources.masks):
        parser = train_parser(examples, classes.names, classes.colours, extractor, contour_weights(), seed)
    weights = dict(zip(parser.model.report.names, parser.model.report.weights[0].tolist(), strict=True))
    facts = {"classes": classes.names, "training_images": len(examples), "weights": weights}
    write_record(output, "parser", parser, images.hashes, facts, images.rendering)
    note(f"learned {len(parser.known)} of {len(classes.names)} classes from {len(examples)} images")
