"""`mklseg detect run`."""

import click

from mklseg.cli import options
from mklseg.files.shards import Shard
from mklseg.jobs.detect.run import Outputs, Search, Selection, run

most = click.option("--most", default=10, type=click.IntRange(1, 1000), help="Detections of each class in an image.")
draw = click.option("--draw", metavar="DIR", help="Write each image with its best box, and others that score above 0.")


@click.command()
@click.argument("images")
@click.option("--model", required=True, metavar="FILE", help="From `mklseg detect train`.")
@most
@click.option(
    "--threshold", type=float, help="Drop scores below this; 0 is the classifier's own border.  [default: none]"
)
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
    most: int,
    threshold: float | None,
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
    """Write `id label x0 y0 x1 y1 score`, then any poses, parts and masks. An image with none gets its id alone.

    \b
    Examples:
      mklseg detect run photos/ --model cars.npz --threshold 0 --draw out/
      mklseg detect run photos/ --model cars.npz --coco instances.json -o results.json
    """
    selection = Selection(images, only, shard, skip_bad)
    run(model, selection, Search(most, threshold, rescore, track), Outputs(output, coco, draw, write_masks))
