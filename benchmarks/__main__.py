"""`python -m benchmarks`."""

import importlib
from pathlib import Path

import click

from benchmarks.common import Bench
from mklseg.threads import set_threads

USUAL = ["start", "chi2", "sift", "mkl", "threads", "cost"]
OTHERS = ["phow", "choice", "pretrained", "defaults", "uci", "pose"]
folder, program = click.Path(path_type=Path), click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(epilog=f"Without names: {' '.join(USUAL)}. Others: {' '.join(OTHERS)}.")
@click.argument("names", nargs=-1, type=click.Choice(USUAL + OTHERS), metavar="[NAME]...")
@click.option("--data", envvar="MKLSEG_DATA", default="data", type=folder, help="See data/README.md.")
@click.option("--work", default="runs/bench", type=folder, help="Keeps features and kernels between runs.")
@click.option("--spg", type=program, help="SPG-GMKL's svm-train program.")
@click.option("--every", default=1, help="Run slow peers on every Nth problem only, and scale their time.")
def main(names: tuple[str, ...], data: Path, work: Path, spg: Path | None, every: int) -> None:
    """Run benchmarks on one thread. Nothing else should be running."""
    set_threads(1)
    work.mkdir(parents=True, exist_ok=True)
    for name in names or USUAL:
        module = importlib.import_module(f"benchmarks.{name}")
        click.echo(f"\n{name}: {module.__doc__}")
        for line in module.run(Bench(data.resolve(), work.resolve(), spg and spg.resolve(), every)):
            click.echo(f"  {line}")


main()
