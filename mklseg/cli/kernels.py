"""`mklseg kernels`."""

from typing import Any

import click

from mklseg.cli import options
from mklseg.files.shards import Shard
from mklseg.files.tables.roles import Layout
from mklseg.jobs.compare import Comparison, compare


@click.command()
@click.argument("inputs", metavar="FEATURES...", nargs=-1, required=True)
@click.option("-c", "--config", metavar="NAME|FILE", help="Kernels by channel, or a [bank] for tables.")
@click.option("--against", metavar="FEATURES", multiple=True, help="Compare with these rows, not with each other.")
@options.kernel_form
@click.option("--fit-on", metavar="LIST", help="Write finished Gram matrices, with γ and scaling from these rows.")
@click.option("--mirror/--no-mirror", default=True, help="Also compare with mirror images, for `train-mkl` to use.")
@options.table_layout
@options.shard
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    config: str | None,
    against: tuple[str, ...],
    form: dict[str, Any],
    fit_on: str | None,
    mirror: bool,
    layout: Layout,
    shard: Shard,
    output: str,
) -> None:
    """Compare every row with every other, channel by channel.

    For chi2, exp(−γ Σ (x − y)²/(x + y)), and rbf, exp(−γ‖x − y‖²), the archive holds the distance; for linear, poly
    and sigmoid it holds x·y. `train-mkl` finishes them from its training rows. Intersection is Σ min(x, y), and
    hellinger is Σ √(xy). A table that needs scaling passes through as features.

    \b
    Examples:
      mklseg features photos/ | mklseg kernels - -o kernels.npz
      mklseg kernels new.npz --against features.npz -o new-kernels.npz
    """
    compare(inputs, output, Comparison(config, form, fit_on, mirror), against, layout, shard)
