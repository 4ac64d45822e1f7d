"""`mklseg fetch`."""

import click

from mklseg.jobs.fetch import fetch


@click.command()
@click.argument("names", metavar="CONFIG|MODEL...", nargs=-1, required=True)
def command(names: tuple[str, ...]) -> None:
    """Download the networks that configs or trained models need, so that later commands can run offline.

    They go to the Hugging Face cache, which the variable HF_HOME moves.

    \b
    Examples:
      mklseg fetch pretrained
      HF_HOME=/shared/hub mklseg fetch best model.npz
    """
    for network in fetch(names):
        click.echo(f"{network.model}\t{network.sha256}\t{network.folder}")
