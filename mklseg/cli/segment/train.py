"""`mklseg segment train`."""

from functools import partial

import click

from mklseg.cli import options
from mklseg.files.config import config_path
from mklseg.files.describing import new_describer
from mklseg.files.images.loading import find_images, load_image
from mklseg.files.images.sets import open_images
from mklseg.files.masks import Classes, classes_in, mask_path, read_classes
from mklseg.files.records import write_record
from mklseg.files.segmentations import contour_weights
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import Labels, read_labels, read_list
from mklseg.recognition.pixels.parsing import SIZE, Labelled, train_parser
from mklseg.support.errors import DataError, OptionError, about, unknown
from mklseg.support.messages import note
from mklseg.support.threads import each


def _shown(labels: Labels, classes: Classes) -> dict[str, list[int]]:
    """Each image's classes, from a row for each."""
    shown: dict[str, list[int]] = {}
    for name, label, line in zip(labels.ids, labels.column("label"), labels.lines, strict=True):
        if label not in classes.names:
            raise DataError(f"{labels.name}: line {line}: {unknown('class', label, classes.names)}")
        shown.setdefault(name, []).append(classes.names.index(label))
    return shown


@click.command()
@click.argument("images")
@click.option("--masks", required=True, metavar="DIR", help="A PNG or BMP for each image, named by its id.")
@click.option("--classes", "class_file", metavar="FILE", help="`label r g b ignore`.  [default: the masks' colours]")
@options.only
@click.option(
    "--labels", "label_file", metavar="FILE", help="Images without masks: `id label`, a row for each class shown."
)
@click.option("-c", "--config", default="parse", metavar="NAME|FILE", help="The channels; `pretrained` uses a network.")
@options.seed
@options.threads
@options.output
def command(
    images: str,
    masks: str,
    class_file: str | None,
    only: str | None,
    label_file: str | None,
    config: str,
    seed: int,
    output: str,
) -> None:
    """Learn to label every pixel, from the regions of many segmentations.

    \b
    Example:
      mklseg segment train photos/ --only train.tsv --masks masks/ --classes classes.tsv -o parser.npz
    """
    check_output(output, [class_file, only, label_file, config_path(config)], binary=True)
    weak, listed = read_labels(label_file) if label_file else None, read_list(only) if only else None
    unmasked = set(weak.ids if weak else ())
    if listed is None:
        ids = [name for name in find_images(images) if name not in unmasked]
        listed = Labels(images, {"id": ids}, list(range(len(ids))))
    if not len(listed):
        raise OptionError("--labels lists every image, so none has a mask; name those that have one with --only")
    image_set, others = open_images(images, listed), open_images(images, weak) if weak else None
    paths = {name: mask_path(masks, name) for name in image_set.paths}
    check_output(output, [*image_set.paths.values(), *paths.values()])
    classes = read_classes(class_file) if class_file else classes_in(paths)
    examples = [
        Labelled(
            partial(load_image, path, SIZE),
            partial(classes.read, paths[n], image_set.sizes[n]),
            group=image_set.hashes[n],
        )
        for n, path in image_set.paths.items()
    ]
    each(lambda example: example.mask and example.mask().size, examples)  # a bad mask is refused before training
    if weak and others:
        shown = _shown(weak, classes)
        examples += [
            Labelled(partial(load_image, p, SIZE), None, shown[n], others.hashes[n])
            for n, p in others.paths.items()
            if n not in paths
        ]
    extractor = new_describer("parse" if config == "default" else config).extractor
    if not all(hasattr(recipe.encoder, "sums") for recipe in extractor.recipes.values() if recipe.encoder):
        raise OptionError(f"{config}: the encoding `set` cannot be summed over regions; choose another")
    with about(masks):
        parser = train_parser(examples, classes.names, classes.colours, extractor, contour_weights(), seed)
    weights = dict(zip(parser.model.report.names, parser.model.report.weights[0].tolist(), strict=True))
    facts = {"classes": classes.names, "training_images": len(examples), "weights": weights}
    write_record(output, "parser", parser, image_set.hashes | (others.hashes if others else {}), facts)
    note(f"learned {len(parser.known)} of {len(classes.names)} classes from {len(examples)} images")
