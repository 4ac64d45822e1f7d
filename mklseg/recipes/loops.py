"""Rewrites the list of loops that `mklseg compile` works through, from a cache that the tests have filled."""

from pathlib import Path

import click

from mklseg.files.streams import write_text
from mklseg.jobs.compile import LOOPS
from mklseg.support.loop_cache import SUFFIX, heading_of

_PREFACE = "# What `mklseg compile` compiles: a module, a loop and its arguments' types. `make loops` writes this file."


@click.command()
@click.argument("cache", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(cache: Path) -> None:
    """List the package's loops that lie in the folder CACHE."""
    headings = {heading_of(entry) for entry in cache.rglob(f"*{SUFFIX}")}
    # Only another loop passes a literal, and compiling that loop covers it.
    lines = sorted(line for line in headings if line.startswith("mklseg.") and "Literal[" not in line)
    write_text(str(LOOPS), "\n".join([_PREFACE, *lines, ""]))


if __name__ == "__main__":
    main()
