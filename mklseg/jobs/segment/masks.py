"""Writes class masks, and what goes beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mklseg.files.masks.classes import Classes
from mklseg.files.outputs import write_png
from mklseg.files.stamps import Stamp
from mklseg.files.streams import write_text
from mklseg.grouping.scene import shrunk
from mklseg.jobs.segment.batch import Batch, check_drawings, side_files
from mklseg.jobs.segment.measure import Measured, count_columns, objects_table, write_instances
from mklseg.recognition.pixels.objects import Objects
from mklseg.reports.pictures import class_overlay
from mklseg.support.errors import OptionError

_OVERLAY_SIZE = 2000  # overlays have at most this many pixels, squared


@dataclass(frozen=True)
class Extras:
    """What to write beside the class masks: pictures, and with `objects` instance masks and that table of them."""

    draw: Sequence[str] = ()
    objects: str | None = None
    split: bool = True

    def __post_init__(self) -> None:
        check_drawings(self.draw, ("overlay", "confidence"))
        if not self.split and not self.objects:
            raise OptionError("--no-split is for --objects")
        if self.objects == "-":
            raise OptionError("--objects needs a file; standard output has the list of masks")

    def endings(self, instances: bool = False) -> dict[str, str]:
        """Of each image's files, by kind. `instances` asks for instance masks even without the table."""
        return {"path": ".png"} | side_files([*self.draw, "instances"] if self.objects or instances else self.draw)


def write_masks(
    files: Mapping[str, Path],
    image: Image.Image,
    labels: np.ndarray,
    objects: Objects | None,
    stamp: Stamp,
    extras: Extras,
) -> Measured:
    """Write one image's class mask, (height, width), any overlay and any objects. Those are measured if asked for."""
    classes = stamp.classes
    assert classes
    write_png(files["path"], classes.picture(labels), stamp.texts())
    if "overlay" in files:
        write_png(files["overlay"], class_overlay(shrunk(image, _OVERLAY_SIZE), labels, classes.names, classes.palette))
    if objects:
        write_instances(files["instances"], objects, stamp)
    return Measured.of(objects) if objects and extras.objects else Measured([], [], [])


def mask_listing(
    batch: Batch,
    measured: Sequence[Measured],
    classes: Classes,
    extras: Extras,
    seen: Sequence[str],
    run: str,
    provenance: Sequence[str] = (),
) -> str:
    """Write the table of objects if it is asked for, and return the list of files, which then has the counts."""
    columns: dict[str, Sequence[object]] = {kind: batch.column(kind) for kind in batch.endings}
    if extras.objects:
        by_id = dict(zip(batch.files, measured, strict=True))
        write_text(extras.objects, objects_table(by_id, classes.names))
        columns |= count_columns(by_id, classes)
    return batch.listing(columns | {"seen": seen}, run, provenance)
