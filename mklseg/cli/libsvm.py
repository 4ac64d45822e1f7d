"""`mklseg libsvm`."""

import click

from mklseg.cli import options
from mklseg.files.tables.roles import Layout
from mklseg.jobs.libsvm import write_libsvm


@click.command()
@click.argument("inputs", metavar="FEATURES...|KERNELS", nargs=-1, required=True)
@click.option("--labels", "label_file", required=True, metavar="FILE", help="The rows to write, and their labels.")
@click.option("--train", metavar="FILE", help="When writing test rows: the training list.  [default: --labels]")
@click.option("--precomputed", is_flag=True, help="Other people's matrices hold Gram matrices, not features.")
@click.option("--target", metavar="COLUMN", help="The labels' column.  [default: value, else label]")
@options.table_layout
@options.output
def command(
    inputs: tuple[str, ...],
    label_file: str,
    train: str | None,
    precomputed: bool,
    target: str | None,
    layout: Layout,
    output: str,
) -> None:
    """Write LIBSVM's text: features as sparse rows, or the mean of finished kernels for `svm-train -t 4`.

    \b
    Examples:
      mklseg libsvm features.npz --labels train.tsv -o train.txt
      mklseg kernels features.npz --fit-on train.tsv -o grams.npz
      mklseg libsvm grams.npz --labels test.tsv --train train.tsv -o test.txt
    """
    write_libsvm(inputs, label_file, output, train, precomputed, target, layout)
