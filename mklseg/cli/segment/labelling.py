"""`mklseg segment run --model`."""

from pathlib import Path

import numpy as np

from mklseg.cli import options
from mklseg.files.albums import Album
from mklseg.files.images import load_image
from mklseg.files.masks import Classes
from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.records import read_record
from mklseg.grouping.trees import resized
from mklseg.plots.pictures import grey, region_overlay
from mklseg.recognition.parsing import SIZE, Parser
from mklseg.threads import imap


def label_images(
    album: Album, stems: dict[str, Path], model: str, draw: tuple[str, ...]
) -> tuple[dict[str, list[str]], str]:
    """Write the class masks; return the list's columns, and what tells this model from others."""
    record = read_record(model, "parser")
    parser: Parser = record.value
    classes = Classes(parser.classes, parser.colours, np.empty(0, int))
    paths = {
        kind: {n: Path(f"{stem}{ending}.png") for n, stem in stems.items()}
        for kind, ending in (("path", ""), *((d, f".{d}") for d in draw))
    }
    check_replaceable((path for kind in paths.values() for path in kind.values()), album.paths)

    def one(name: str) -> None:
        labels, confidence = parser.label(image := load_image(album.paths[name], SIZE))
        write_png(paths["path"][name], classes.picture(resized(labels.astype(np.uint8), album.sizes[name])))
        if "confidence" in paths:
            write_png(paths["confidence"][name], grey(confidence).resize(album.sizes[name], 0))
        if "overlay" in paths:
            write_png(paths["overlay"][name], region_overlay(image, labels, classes.palette))

    list(options.progress(imap(one, stems), len(stems), "image"))
    columns = {kind: list(map(str, files.values())) for kind, files in paths.items()}
    return columns | {"seen": record.seen_column(album.hashes)}, record.made
