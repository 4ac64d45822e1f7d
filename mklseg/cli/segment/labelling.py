"""`mklseg segment run --model`."""

from pathlib import Path

import numpy as np

from mklseg.files.images.loading import load_image
from mklseg.files.images.sets import ImageSet
from mklseg.files.masks import Classes
from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.records import read_record
from mklseg.grouping.trees import resized
from mklseg.recognition.pixels.parsing import SIZE, Parser
from mklseg.reports.pictures import grey, region_overlay
from mklseg.support.messages import progress
from mklseg.support.threads import imap


def label_images(
    image_set: ImageSet, stems: dict[str, Path], model: str, draw: tuple[str, ...]
) -> tuple[dict[str, list[str]], str]:
    """Write the class masks; return the list's columns, and what tells this model from others."""
    record = read_record(model, "parser")
    parser: Parser = record.value
    classes = Classes(parser.classes, parser.colours, np.empty(0, int))
    paths = {
        kind: {n: Path(f"{stem}{ending}.png") for n, stem in stems.items()}
        for kind, ending in (("path", ""), *((d, f".{d}") for d in draw))
    }
    check_replaceable((path for kind in paths.values() for path in kind.values()), image_set.paths)

    def one(name: str) -> None:
        labels, confidence = parser.label(image := load_image(image_set.paths[name], SIZE))
        write_png(paths["path"][name], classes.picture(resized(labels.astype(np.uint8), image_set.sizes[name])))
        if "confidence" in paths:
            write_png(paths["confidence"][name], grey(confidence).resize(image_set.sizes[name], 0))
        if "overlay" in paths:
            write_png(paths["overlay"][name], region_overlay(image, labels, classes.palette))

    list(progress(imap(one, stems), len(stems), "image"))
    columns = {kind: list(map(str, files.values())) for kind, files in paths.items()}
    return columns | {"seen": record.seen_column(image_set.hashes)}, record.made
