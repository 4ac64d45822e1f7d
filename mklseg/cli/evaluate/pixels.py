"""`mklseg evaluate pixels`."""

from pathlib import Path

import click
import numpy as np

from mklseg.cli import options
from mklseg.cli.evaluate import common
from mklseg.files.listings import read_listing
from mklseg.files.masks import classes_in, mask_path, read_classes
from mklseg.files.segmentations import read_numbers
from mklseg.files.streams import check_output
from mklseg.metrics.pixels import confusion, pixel_scores, ranked_precision
from mklseg.reports.text import aligned, percent
from mklseg.support.errors import DataError
from mklseg.support.threads import imap


@click.command()
@common.scoring
@click.option("--classes", "class_file", metavar="FILE", help="`label r g b ignore`.  [default: the truth's colours]")
@options.threads
def command(
    predictions: str, truth: str, only: str | None, allow_seen: bool, as_json: bool, output: str, class_file: str | None
) -> None:
    """Score class masks, given as the list from `segment run --model` or as a folder. Ignored classes do not count.

    Pixel AP ranks the pixels given to a class by `segment run --draw confidence`; without that, they all tie.

    \b
    Example:
      mklseg evaluate pixels out/ --truth masks/ --classes classes.tsv --only test.tsv
    """
    listed = read_listing(predictions, truth, only)
    masks, paths = {name: mask_path(truth, name) for name in listed.ids}, listed.column("path")
    check_output(output, [predictions, only, class_file, *masks.values(), *paths])
    seen, classes = common.check_seen(listed, allow_seen), read_classes(class_file) if class_file else classes_in(masks)
    count = len(classes.names)

    def one(row: int) -> tuple[np.ndarray, np.ndarray]:
        wanted = classes.read(masks[listed.ids[row]])
        found = classes.read(Path(paths[row]), (wanted.shape[1], len(wanted)), strict=bool(class_file))
        levels = read_numbers(Path(listed.columns["confidence"][row])) % 256 if "confidence" in listed.columns else 255
        keys = ((found.astype(int) * 256 + 255 - levels) * 2 + (found == wanted))[(wanted >= 0) & (found >= 0)]
        return confusion(wanted, found, count), np.bincount(keys, minlength=count * 512).reshape(count, 256, 2)

    table, ranked = np.zeros((count, count + 1), int), np.zeros((count, 256, 2), int)
    for part, ranks in imap(one, range(len(paths))):
        table += part
        ranked += ranks
    if not table.any():
        raise DataError(f"{truth}: every pixel is of an ignored class")
    accuracy, recalls, overlaps = pixel_scores(table)
    precisions = [
        ranked_precision(part[:, 1], part.sum(1), size) for part, size in zip(ranked, table.sum(1), strict=True)
    ]
    figures = np.column_stack([recalls, overlaps, precisions])
    means = dict(zip(("mean_class_accuracy", "mean_iou", "pixel_ap"), np.nanmean(figures, 0).tolist(), strict=True))
    rows = {name: row.tolist() for name, row in zip(classes.names, figures, strict=True) if np.isfinite(row[0])}
    per_class = {name: dict(zip(("accuracy", "iou", "ap"), row, strict=True)) for name, row in rows.items()}
    result = {
        "kind": "pixels",
        "images": len(paths),
        **seen,
        "accuracy": float(accuracy),
        **means,
        "per_class": per_class,
    }
    lines = aligned(
        [
            ["pixel accuracy", percent(accuracy)],
            *([key.replace("_", " "), percent(rate)] for key, rate in means.items()),
        ]
    )
    lines += aligned(
        [["", "accuracy", "IoU", "AP"], *([f"  {name}", *map(percent, row)] for name, row in rows.items())]
    )
    common.finish(result | {"examples": common.some_files(listed)}, lines, as_json, output)
