"""`mklseg evaluate regions`."""

from pathlib import Path

import click

from mklseg.cli import options
from mklseg.cli.evaluate import common
from mklseg.files.listings import read_listing
from mklseg.files.segmentations import read_result, read_truth
from mklseg.files.streams import check_output
from mklseg.metrics.regions import Counts, image_counts, region_scores
from mklseg.reports.text import aligned
from mklseg.support.errors import DataError
from mklseg.support.messages import progress
from mklseg.support.threads import imap

_ROWS = {
    "boundary F": ("ods", "ois"),
    "covering": ("covering", "covering_ois", "covering_best"),
    "Rand index": ("pri", "pri_ois"),
    "variation of information": ("vi", "vi_ois"),
    "boundary AP": ("ap",),
}


@click.command()
@common.scoring
@click.option("--thresholds", default=99, type=click.IntRange(1, 1000), help="How many to cut a hierarchy at.")
@options.threads
def command(
    predictions: str, truth: str, only: str | None, allow_seen: bool, as_json: bool, output: str, thresholds: int
) -> None:
    """Score segmentations or hierarchies as the Berkeley benchmark does.

    PREDICTIONS is the list from `segment run`, or a folder of PNG, `ucm2` or `segs` files. The truth is a folder
    with a .mat or a PNG for each image, or with a folder of PNGs for each, one an annotator.

    \b
    Example:
      mklseg segment run photos/ -o out/ | mklseg evaluate regions - --truth groundTruth/
    """
    listed = read_listing(predictions, truth, only)
    paths = dict(zip(listed.ids, listed.column("path"), strict=True))
    check_output(output, [predictions, only, *paths.values()])
    seen = common.check_seen(listed, allow_seen)

    def count(name: str) -> Counts:
        wanted = read_truth(Path(truth), name)
        return image_counts(read_result(Path(paths[name]), wanted.regions[0].shape), wanted, thresholds)

    images = list(progress(imap(count, paths), len(paths), "image"))
    for path, image in zip(paths.values(), images, strict=True):
        if len(image.rand) != len(images[0].rand):
            raise DataError(
                f"{path}: has {len(image.rand)} levels, but others have {len(images[0].rand)}; give one kind"
            )
    scores = region_scores(images)
    table = [[name, *(f"{scores[key]:.4f}" for key in keys)] for name, keys in _ROWS.items()]
    result = {"kind": "regions", "images": len(images), **seen, **scores, "examples": common.some_files(listed)}
    common.finish(result, aligned([[f"{len(images)} images", "ODS", "OIS", "best"], *table]), as_json, output)
