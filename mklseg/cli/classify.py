"""`mklseg classify`."""

import click

from mklseg.cli import options
from mklseg.files.tables.roles import Layout
from mklseg.jobs.predict import Extras, Reading, write_predictions
from mklseg.learning.gallery import MOST_NEAREST


@click.command()
@click.argument("inputs", metavar="KERNELS...|FEATURES...|IMAGES...", nargs=-1, required=True)
@click.option("--model", "model_file", required=True, metavar="FILE", help="From `experiment` or `train-mkl`.")
@options.only
@options.crop
@click.option("--top", "--top-k", "top", default=1, type=click.IntRange(1), help="Also write label2, score2 and so on.")
@click.option("--probabilities", "calibrated", is_flag=True, help="Add probabilities, and a column for each class.")
@click.option("--nearest", type=click.IntRange(1, MOST_NEAREST), metavar="K", help="Add the K nearest training images.")
@click.option("--label-next", type=click.IntRange(1), metavar="N", help="Write only the N images most worth labelling.")
@options.skip_bad
@options.table_layout
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    model_file: str,
    only: str | None,
    crop: str | None,
    top: int,
    calibrated: bool,
    nearest: int | None,
    label_next: int | None,
    skip_bad: bool,
    layout: Layout,
    output: str,
) -> None:
    """Apply a model. Writes `id label score`, or `id value`, and whether training has `seen` the row.

    An image also gets `familiar`, which is `no` if it is unlike the training images, and the `novelty` behind that.

    \b
    Examples:
      mklseg classify kernels.npz --model model.npz --only test.tsv
      mklseg classify new-photos/ --model model.npz --top 3 --probabilities
      mklseg classify unlabelled/ --model model.npz --label-next 20 --nearest 3
    """
    extras = Extras(top, calibrated, nearest or 0, label_next or 0)
    write_predictions(inputs, model_file, output, Reading(only, crop, skip_bad, layout), extras)
