"""Writes the manual's data sets, which are drawn from a seed or ship with our dependencies."""

import importlib
from pathlib import Path

import click

from mklseg.cli import Command
from mklseg.recipes.examples.writing import write_set

SETS = ("land", "cells", "cracks", "leaves", "wines", "samples")


@click.command(cls=Command)
@click.argument("names", nargs=-1, required=True, type=click.Choice(SETS))
def main(names: tuple[str, ...]) -> None:
    """Write each named data set into a folder of that name. Nothing is downloaded."""
    for name in names:
        module = importlib.import_module(f"mklseg.recipes.examples.{name}")
        write_set(Path(name), module.files())


if __name__ == "__main__":
    main()
