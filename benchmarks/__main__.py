"""`python -m benchmarks`."""

import importlib
import json
from dataclasses import asdict
from pathlib import Path

import click

from benchmarks.common import Bench
from benchmarks.figures import Figure, table
from mklseg.support.threads import set_threads

SPEED = ["start", "chi2", "sift", "mkl", "threads", "cost", "choice", "grouping", "search"]
ACCURACY = [
    "caltech",
    "phow",
    "pretrained",
    "defaults",
    "lecture",
    "uci",
    "pose",
    "bsds",
    "cars",
    "detection",
    "msrc",
    "voting",
    "bags",
    "family",
    "constellation",
]
NAMES = {name: f"speed.{name}" for name in [*SPEED, "scale", "commands"]} | {
    name: f"accuracy.{name}" for name in ACCURACY
}
folder, program = click.Path(path_type=Path), click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(epilog=f"Names: {' '.join(NAMES)}. Without any: {' '.join(SPEED)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(NAMES)), metavar="[NAME]...")
@click.option("--data", envvar="MKLSEG_DATA", default="data", type=folder, help="See data/README.md.")
@click.option("--work", default="runs/bench", type=folder, help="Keeps features, kernels and figures between runs.")
@click.option("--spg", type=program, help="SPG-GMKL's svm-train program.")
@click.option("--ess", type=program, help="Lampert's ESS, as a shared library.")
@click.option("--dlib", type=program, help="A Python that has dlib, NumPy and Pillow.")
@click.option("--every", default=1, help="Run slow peers on every Nth problem only, and scale their time.")
@click.option("--list", "listed", is_flag=True, help="Print the names.")
@click.option("--table", "tabled", is_flag=True, help="Print every figure so far, as Markdown.")
def main(
    names: tuple[str, ...], data: Path, work: Path, every: int, listed: bool, tabled: bool, **peers: Path | None
) -> None:
    """Run benchmarks on one thread, and keep their figures."""
    if listed:
        return click.echo(" ".join(NAMES))
    if tabled:
        stored = {name: json.loads(path.read_text()) for name in NAMES if (path := work / f"{name}.figures").exists()}
        return click.echo(table({name: [Figure(**row) for row in rows] for name, rows in stored.items()}))
    set_threads(1)
    work.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        data.resolve(), work.resolve(), every, **{key: path and path.absolute() for key, path in peers.items()}
    )
    for name in names or SPEED:
        module, figures = importlib.import_module(f"benchmarks.{NAMES[name]}"), []
        click.echo(f"\n{name}: {module.__doc__}")
        for figure in module.run(bench):
            click.echo("  " + "  |  ".join(filter(None, figure.cells())))
            figures.append(asdict(figure))
        (work / f"{name}.figures").write_text(json.dumps(figures))


main()
