"""Labels every pixel of some images, with a stored model or with one that learns from their scribbles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from mklseg.files.masks.classes import Classes
from mklseg.files.outputs import write_png
from mklseg.files.records import Record, read_record
from mklseg.files.seen import seen_column
from mklseg.files.stamps import Stamp
from mklseg.files.streams import check_output
from mklseg.jobs.segment.batch import Batch, Selection
from mklseg.jobs.segment.masks import Extras, mask_listing, write_masks
from mklseg.jobs.segment.measure import Measured, object_classes
from mklseg.recognition.pixels.labeller import Labeller
from mklseg.recognition.pixels.model import PixelModel
from mklseg.support.compatibility import option
from mklseg.support.errors import OptionError
from mklseg.support.messages import note

_MUCH_LARGER = 3  # times the side of the training images


def read_labeller(name: str) -> Record:
    """The record of a labeller. Release 0.1.0 stored a bare parser."""
    record = read_record(name, "parser")
    if isinstance(record.value, Labeller):
        return record
    classes = Classes.of_colours(record.value.classes, record.value.colours)
    return replace(record, value=Labeller(classes.to_json(), record.value))


def zoomed(labeller: Labeller, zoom: float | None) -> Labeller:
    """The labeller for images in which things are `zoom` times as large as in training."""
    if zoom is None:
        return labeller
    if not isinstance(labeller.model, PixelModel) or labeller.model.resolution.side:
        raise OptionError(f"{option('zoom')} does not go with this model, which brings all images to one size")
    rims = labeller.rims and replace(labeller.rims, least_core=max(round(labeller.rims.least_core * zoom**2), 1))
    return replace(labeller, model=labeller.model.zoomed(zoom), rims=rims)


def _note_size(labeller: Labeller, sizes: Sequence[tuple[int, int]]) -> None:
    """Say how the largest image is treated, if it is shrunk or is far larger than a tile."""
    size = max(sizes, key=np.prod)
    width, height = labeller.model.working_size(size)
    if (width, height) != size:
        note(f"{size[0]}×{size[1]} pixels are labelled at {width}×{height}, as in training, and enlarged along edges")
    if isinstance(labeller.model, PixelModel) and max(width, height) > _MUCH_LARGER * labeller.model.tiling.side:
        note("large images are labelled in tiles; if their things are larger than in training, give --zoom")


def _label(batch: Batch, record: Record, extras: Extras, run: str) -> str:
    labeller: Labeller = record.value
    classes = Classes.from_json(labeller.classes)
    seen = seen_column(record.seen, batch.images.contents(), batch.only)
    marks = dict(zip(batch.files, seen.marks, strict=True))
    _note_size(labeller, list(batch.images.sizes.values()))

    def write(name: str) -> Measured:
        files = batch.files[name]
        image = batch.images.image(name)
        labelling = labeller.label(image)
        stamp = Stamp(name, run, marks[name], classes)
        if "confidence" in files:
            write_png(files["confidence"], Image.fromarray(labelling.confidence), stamp.texts())
        objects = labeller.objects(labelling, object_classes(classes), extras.split) if extras.objects else None
        return write_masks(files, image, labelling.labels, objects, stamp, extras)

    return mask_listing(batch, batch.map(write), classes, extras, seen.marks, run, seen.provenance)


def label_images(
    selection: Selection, model: str, folder: str, extras: Extras | None = None, zoom: float | None = None
) -> str:
    """Write each image's class mask under `folder`. Returns the list of files."""
    extras = extras or Extras()
    record = read_labeller(model)
    record = replace(record, value=zoomed(record.value, zoom))
    batch = Batch(replace(selection, rendering=record.rendering), folder, extras.endings())
    if extras.objects:
        check_output(extras.objects, [model, selection.only, *batch.images.paths.values()])
    return _label(batch, record, extras, f"{record.made} {zoom}" if zoom else record.made)


def label_from_scribbles(
    selection: Selection, scribbles: str, folder: str, extras: Extras, classes: str | None, config: str, seed: int
) -> str:
    """Learn from the strokes that some of the images have, and label all. Returns the list of files."""
    from mklseg.files.serialiser import serialise
    from mklseg.jobs.segment.train import Sources, fit, read_training_set
    from mklseg.support.hashes import digest

    sources = Sources(selection.images, scribbles, classes, rendering=selection.rendering, scribbles=True)
    data = read_training_set(sources)
    batch = Batch(replace(selection, rendering=data.rendering), folder, extras.endings(), [scribbles])
    if extras.objects:
        check_output(extras.objects, [classes, selection.only, *data.files, *batch.images.paths.values()])
    training = fit(data, config, seed)
    note(training.summary())
    run = digest(b"".join(array.tobytes() for array in serialise(training.labeller).arrays.values()))
    return _label(batch, Record(training.labeller, data.seen, run, data.rendering), extras, run)
