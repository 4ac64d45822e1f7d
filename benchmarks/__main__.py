"""`python -m benchmarks`."""

import importlib
import json
from dataclasses import asdict
from pathlib import Path

import click

from benchmarks.common import Bench
from benchmarks.figures import Figure, table
from mklseg.support.hashes import digest
from mklseg.support.threads import set_threads

SPEED = ["start", "chi2", "sift", "mkl", "threads", "cost", "choice", "grouping", "search"]
NAMES = {
    path.stem: f"{kind}.{path.stem}"
    for kind in ("speed", "accuracy")
    for path in sorted(Path(__file__).with_name(kind).glob("[a-z]*.py"))
}
folder = click.Path(path_type=Path)
program = click.Path(exists=True, dir_okay=False, path_type=Path)


def _usual_work() -> Path:
    """A folder for this very code, so that no figure rests on another version's outputs."""
    root = Path(__file__).parents[1]
    files = [path for part in ("mklseg", "configs", "benchmarks") for path in sorted((root / part).rglob("*"))]
    contents = [path.read_bytes() for path in files if path.suffix in (".py", ".toml", ".npz")]
    return Path("runs/bench", digest(b"".join([*contents, (root / "Makefile").read_bytes()])))


@click.command(epilog=f"Names: {' '.join(NAMES)}. Without any: {' '.join(SPEED)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(NAMES)), metavar="[NAME]...")
@click.option("--data", envvar="MKLSEG_DATA", default="data", type=folder, help="See data/README.md.")
@click.option("--work", default=_usual_work, type=folder, help="Keeps features, kernels and figures between runs.")
@click.option("--spg", type=program, help="SPG-GMKL's svm-train program.")
@click.option("--ess", type=program, help="Lampert's ESS, as a shared library.")
@click.option("--dlib", type=program, help="A Python that has dlib, NumPy and Pillow.")
@click.option("--every", default=1, help="Run slow peers on every Nth problem only, and scale their time.")
@click.option("--missing", is_flag=True, help="Run every benchmark that has no figures yet, and print all as Markdown.")
def main(names: tuple[str, ...], data: Path, work: Path, every: int, missing: bool, **peers: Path | None) -> None:
    """Run benchmarks on one thread, and keep their figures."""
    wanted = [name for name in NAMES if not (work / f"{name}.figures").exists()] if missing else names or SPEED
    set_threads(1)
    work.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        data.resolve(), work.resolve(), every, **{key: path and path.absolute() for key, path in peers.items()}
    )
    for name in wanted:
        module = importlib.import_module(f"benchmarks.{NAMES[name]}")
        figures = []
        click.echo(f"\n{name}: {module.__doc__}")
        for figure in module.run(bench):
            click.echo("  " + "  |  ".join(filter(None, figure.cells())))
            figures.append(asdict(figure))
        (work / f"{name}.figures").write_text(json.dumps(figures))
    if missing:
        stored = {name: json.loads((work / f"{name}.figures").read_text()) for name in NAMES}
        click.echo(table({name: [Figure(**row) for row in rows] for name, rows in stored.items()}))


main()
