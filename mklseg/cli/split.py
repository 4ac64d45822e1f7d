"""`mklseg split`."""

from typing import Any

import click

from mklseg.cli import options
from mklseg.files.text import number
from mklseg.jobs.split import Plan, write_splits
from mklseg.rows.groups import Grouping
from mklseg.rows.splitting import Size


def size(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Size:
    """Parse the size of a part."""
    if text is None or text == "rest":
        return None
    if text.isdecimal() and int(text) >= 1:
        return int(text)
    fraction = number(text) or 0
    if not 0 < fraction < 1:
        raise click.BadParameter("give a count, a fraction below 1, or `rest`")
    return fraction


@click.command()
@click.argument("source", metavar="LABELS|IMAGES")
@click.option(
    "--train",
    metavar="SIZE",
    callback=size,
    help="A count a class (for boxes or several labels, of images in all), a fraction, or `rest`.  [default: 0.5]",
)
@click.option("--test", metavar="SIZE", callback=size, help="The same.  [default: rest]")
@click.option("--folds", type=click.IntRange(2), help="Write this many cross-validation folds instead.")
@click.option("--repeats", default=1, type=click.IntRange(1), help="How many times to draw.")
@click.option("--ignore-parts", is_flag=True, help="Draw from all rows, though they are marked train, val and test.")
@click.option("--images", metavar="DIR", help="The label file's images; copies among them then stay together.")
@options.grouping
@options.seed
@options.threads
@click.option("-o", "--output", required=True, metavar="DIR", help="Gets 01/train.tsv, 01/test.tsv and so on.")
def command(source: str, images: str | None, grouping: Grouping, output: str, **plan: Any) -> None:
    """Draw training and test lists, balanced by class. Rows that share an id or a group stay together.

    Where the rows are marked train, val and test already, that split is kept, and sizes draw within its parts.

    \b
    Examples:
      mklseg split all.tsv --train 15 --test 15 --repeats 20 -o splits/
      mklseg split scans/ --folds 5 --group-pattern '^(patient\\d+)_' -o folds/
    """
    write_splits(source, output, Plan(**plan), grouping, images)
