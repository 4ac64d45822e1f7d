"""`mklseg labels`."""

import click

from mklseg.cli import options
from mklseg.files.tables.roles import Layout
from mklseg.jobs.labels import write_labels
from mklseg.rows.groups import Grouping


@click.command()
@click.argument("source", metavar="IMAGES|TABLE")
@click.option("--annotations", metavar="PATH", help="Boxes from an annotation tool; the format is detected.")
@options.only
@options.table_layout
@options.grouping
@options.threads
@options.output
def command(
    source: str, annotations: str | None, only: str | None, layout: Layout, grouping: Grouping, output: str
) -> None:
    """List the ids and labels of a folder per class or of a table, or the boxes in annotations.

    Copies of an image share a `group`, so that `split` keeps them together.

    \b
    Examples:
      mklseg labels photos/ > all.tsv
      mklseg labels scans/ --group-pattern '^(patient\\d+)_' > all.tsv
      mklseg labels JPEGImages/ --annotations Annotations/ --only trainval.txt > boxes.tsv
      mklseg labels sonar.csv --label-column -1 > all.tsv
    """
    write_labels(source, output, annotations, only, layout, grouping)
