"""`mklseg detect run`."""

import click

from mklseg.cli import options
from mklseg.files.shards import Shard
from mklseg.jobs.detect.run import Outputs, Search, Selection, run

draw = click.option("--draw", metavar="DIR", help="Write each image with its accepted boxes.")


@click.command()
@click.argument("images")
@click.option("--model", required=True, metavar="FILE", help="From `mklseg detect train`.")
@click.option("--most", type=click.IntRange(1), help="Keep at most so many boxes of a class in an image.")
@click.option("--threshold", type=float, help="Drop scores below this; 0 stands for each class's own threshold.")
@click.option("--counts", metavar="FILE", help="Write the number of accepted boxes for each image and class.")
@click.option("--rescore/--no-rescore", default=True, help="Use the model's second stage.")
@click.option("--track", is_flag=True, help="The images are frames in order: try only poses near the last one.")
@click.option("--write-masks", metavar="DIR", help="Write each detection's mask; the model needs --masks.")
@draw
@click.option(
    "--coco",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Write COCO results, numbered as in these annotations.",
)
@options.only
@options.shard
@options.skip_bad
@options.threads
@options.output
def command(
    images: str,
    model: str,
    most: int | None,
    threshold: float | None,
    counts: str | None,
    rescore: bool,
    track: bool,
    write_masks: str | None,
    draw: str | None,
    coco: str | None,
    only: str | None,
    shard: Shard,
    skip_bad: bool,
    output: str,
) -> None:
    """Write `id label x0 y0 x1 y1 score`, then any poses, parts and masks, and whether the box is `accepted`.

    An image without a box gets its id alone.

    \b
    Examples:
      mklseg detect run photos/ --model cars.npz --threshold 0 --draw out/ --counts counts.tsv
      mklseg detect run photos/ --model cars.npz --coco instances.json -o results.json
    """
    selection = Selection(images, only, shard, skip_bad)
    run(model, selection, Search(most, threshold, rescore, track), Outputs(output, coco, draw, write_masks, counts))
