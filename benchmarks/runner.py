"""Finds the benchmarks, runs them and keeps their figures."""

import importlib
import json
import multiprocessing
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import click

from benchmarks.common import Bench
from benchmarks.figures import Figure, table
from mklseg.jobs.compile import compile_all
from mklseg.support.hashes import digest
from mklseg.support.threads import set_threads

SPEED = ["start", "chi2", "sift", "mkl", "threads", "cost", "choice", "grouping", "search"]
NAMES = {
    path.stem: f"{kind}.{path.stem}"
    for kind in ("speed", "accuracy")
    for path in sorted(Path(__file__).with_name(kind).glob("[a-z]*.py"))
}
# Benchmarks that share features or models share a folder, and run one after another.
FAMILIES = {
    "caltech-kernels": ("cost", "choice", "mkl", "phow", "pretrained", "best", "threads"),
    "zoo-classes": ("networks", "few_labels", "precision", "experiment", "experiment_time"),
    "zoo-pixels": ("pixels", "tiles"),
}
ALONE = ("start", "chi2", "sift", "mkl", "search", "threads")  # these go by the clock, so nothing runs beside them

folder = click.Path(path_type=Path)
program = click.Path(exists=True, dir_okay=False, path_type=Path)


def _usual_work() -> Path:
    """A folder for this very code, so that no figure rests on another version's outputs."""
    root = Path(__file__).parents[1]
    files = [path for part in ("mklseg", "configs", "benchmarks") for path in sorted((root / part).rglob("*"))]
    contents = [path.read_bytes() for path in files if path.suffix in (".py", ".toml", ".npz")]
    return Path("runs/bench", digest(b"".join([*contents, (root / "Makefile").read_bytes()])))


def _family(name: str) -> str:
    return next((family for family, members in FAMILIES.items() if name in members), name)


def _queues(names: Sequence[str]) -> Iterator[list[str]]:
    """The names in lists that may run side by side, the long ones first."""
    for members in FAMILIES.values():
        yield [name for name in members if name in names]
    yield from ([name] for name in names if not any(name in members for members in FAMILIES.values()))


def _run(bench: Bench, name: str) -> None:
    """Run one benchmark, keep its figures and print them."""
    start = time.perf_counter()
    own = replace(bench, work=bench.work / _family(name))
    own.work.mkdir(parents=True, exist_ok=True)
    module = importlib.import_module(f"benchmarks.{NAMES[name]}")
    figures = list(module.run(own))
    (bench.work / f"{name}.figures").write_text(json.dumps(list(map(asdict, figures))))
    lines = [f"\n{name} ({time.perf_counter() - start:.0f} s): {module.__doc__}"]
    lines += ["  " + "  |  ".join(filter(None, figure.cells())) for figure in figures]
    click.echo("\n".join(lines))


def _run_queue(bench: Bench, names: Sequence[str]) -> list[str]:
    """Run benchmarks in turn. Returns those that failed, since one failure should not cost the others' hours."""
    set_threads(1)
    failed = []
    for name in names:
        try:
            _run(bench, name)
        except Exception:
            click.echo(f"\n{name} failed:\n{traceback.format_exc()}", err=True)
            failed.append(name)
    return failed


@click.command(epilog=f"Names: {' '.join(NAMES)}. Without any: {' '.join(SPEED)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(NAMES)), metavar="[NAME]...")
@click.option("--data", envvar="MKLSEG_DATA", default="data", type=folder, help="See data/README.md.")
@click.option("--work", default=_usual_work, type=folder, help="Keeps features, kernels and figures between runs.")
@click.option("--spg", type=program, help="SPG-GMKL's svm-train program.")
@click.option("--ess", type=program, help="Lampert's ESS, as a shared library.")
@click.option("--dlib", type=program, help="A Python that has dlib, NumPy and Pillow.")
@click.option("--every", default=1, help="Run slow peers on every Nth problem only, and scale their time.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many benchmarks run at once; at most your cores.")
@click.option("--missing", is_flag=True, help="Run every benchmark that has no figures yet, and print all as Markdown.")
def main(names: Sequence[str], data: Path, work: Path, every: int, jobs: int, missing: bool, **peers: Path) -> None:
    """Run benchmarks, each on one thread, and keep their figures."""
    wanted = [name for name in NAMES if not (work / f"{name}.figures").exists()] if missing else names or SPEED
    given = {key: path.absolute() for key, path in peers.items() if path}
    run_queue = partial(_run_queue, Bench(data.resolve(), work.resolve(), every, **given))
    compile_all()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        queues = filter(None, _queues([name for name in wanted if name not in ALONE]))
        failed = [name for own in pool.map(run_queue, queues) for name in own]
    failed += run_queue([name for name in wanted if name in ALONE])
    if failed:
        raise click.ClickException(f"these failed: {', '.join(failed)}")
    if missing:
        stored = {name: json.loads((work / f"{name}.figures").read_text()) for name in NAMES}
        click.echo(table({name: [Figure(**row) for row in rows] for name, rows in stored.items()}))
