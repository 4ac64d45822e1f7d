"""Labels every pixel of some images with a trained model."""

from dataclasses import replace

import numpy as np

from mklseg.files.masks import Classes
from mklseg.files.outputs import write_png
from mklseg.files.records import read_record
from mklseg.grouping.trees import resized
from mklseg.jobs.segment.batch import Batch, Selection, check_drawings, side_files
from mklseg.reports.pictures import class_overlay, grey


def label_images(selection: Selection, model: str, folder: str, draw: tuple[str, ...] = ()) -> str:
    """Write each image's class mask under `folder`. Returns the list of files."""
    check_drawings(draw, ("overlay", "confidence"))
    record = read_record(model, "parser")
    parser = record.value
    classes = Classes(parser.classes, parser.colours, np.empty(0, int))
    batch = Batch(replace(selection, rendering=record.rendering), folder, {"path": ".png"} | side_files(draw))

    def write(name: str) -> None:
        files = batch.files[name]
        size = batch.images.sizes[name]
        image = batch.images.image(name, parser.settings.size)
        probabilities = parser.probabilities(image)
        labels = probabilities.argmax(2).astype(np.uint8)
        write_png(files["path"], classes.picture(resized(labels, size)))
        if "confidence" in files:
            write_png(files["confidence"], grey(resized(probabilities.max(2), size)))
        if "overlay" in files:
            write_png(files["overlay"], class_overlay(image, labels, classes.names, classes.palette))

    batch.map(write)
    columns = {name: batch.column(name) for name in draw}
    return batch.listing(columns | {"seen": record.seen_column(batch.images.hashes)}, record.made)
