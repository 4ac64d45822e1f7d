"""`mklseg compile`."""

import click

from mklseg.cli import options
from mklseg.jobs.compile import compile_all


@click.command()
@options.threads
def command() -> None:
    """Compile every loop for this processor now, so that no later command has to.

    Run it when you build a container, or once on each kind of node. The variable NUMBA_CACHE_DIR moves the results.

    \b
    Examples:
      mklseg compile
      NUMBA_CACHE_DIR=/shared/loops mklseg compile
    """
    compiled = compile_all()
    click.echo(f"{compiled.count} loops are ready, under {compiled.folder}")
