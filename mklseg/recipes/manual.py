"""Runs the manual's pages, and rewrites the output and the pictures that they show.

A page's `sh` blocks run as one script, and so do its `python` blocks. A block marked `output` holds what the block
before it printed; one marked `output end` holds only the last lines, as many as it has.
"""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import click

from mklseg.cli import Command
from mklseg.files.streams import write_text, writing
from mklseg.recipes.illustrations import ILLUSTRATIONS
from mklseg.support.errors import DataError

_BLOCK = re.compile(r"^```(?P<kind>sh|python|output|output end)\n(?P<body>.*?)^```", re.DOTALL | re.MULTILINE)
_MARK = "--- the end of a block ---"
_INTERPRETERS = {
    "sh": (["bash", "-eo", "pipefail", "-c"], f"echo '{_MARK}'\n"),
    "python": ([sys.executable, "-u", "-c"], f"print('{_MARK}')\n"),
}
_FIRST_RUN_NOTE = "compiling "
_JPEG_QUALITY = 80


@dataclass(frozen=True)
class Output:
    """The lines that a page shows at `span` of its text, and those that its commands printed just now."""

    span: tuple[int, int]
    shown: list[str]
    printed: list[str]
    only_end: bool


def is_runnable(page: Path) -> bool:
    """Whether a page has blocks to run."""
    return _BLOCK.search(page.read_text(encoding="utf-8")) is not None


def run_page(page: Path, folder: Path) -> list[Output]:
    """Run a page in `folder`, and pair each output that it shows with what was printed."""
    blocks = list(_BLOCK.finditer(page.read_text(encoding="utf-8")))
    language = blocks[0]["kind"]
    interpreter, print_mark = _INTERPRETERS[language]
    script = "".join(block["body"] + print_mark for block in blocks if block["kind"] == language)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [*interpreter, script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    if done.returncode:
        raise DataError(f"{page}: a command failed:\n{done.stdout[-2000:]}")
    pieces = iter(done.stdout.split(f"{_MARK}\n"))
    outputs = []
    for block in blocks:
        if block["kind"] in _INTERPRETERS:
            printed = [line for line in next(pieces).splitlines() if not line.startswith(_FIRST_RUN_NOTE)]
        else:
            outputs.append(Output(block.span("body"), block["body"].splitlines(), printed, block["kind"] != "output"))
    return outputs


def _aligned(lines: list[str]) -> list[str]:
    """Set tab-separated lines in columns."""
    aligned = []
    for _, table in groupby(lines, key=lambda line: line.count("\t")):
        rows = [line.split("\t") for line in table]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligned += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return aligned


def _rewrite_outputs(page: Path, outputs: list[Output]) -> None:
    text = page.read_text(encoding="utf-8")
    for output in reversed(outputs):
        lines = output.printed[-len(output.shown) :] if output.only_end else output.printed
        start, end = output.span
        text = text[:start] + "".join(f"{line}\n" for line in _aligned(lines)) + text[end:]
    write_text(str(page), text)


@click.command(cls=Command)
@click.argument("pages", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(pages: tuple[Path, ...]) -> None:
    """Bring PAGES, or all pages that show output, up to date. Run this at the top of a clone, with Chromium at hand."""
    for page in pages or (Path("README.md"), *sorted(Path("docs").rglob("*.md"))):
        if "```output" not in page.read_text(encoding="utf-8"):
            continue
        click.echo(page, err=True)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            _rewrite_outputs(page, run_page(page, folder))
            for picture, draw in ILLUSTRATIONS.get(page.as_posix(), {}).items():
                with writing(f"docs/images/{picture}") as file:
                    draw(folder).save(file, "JPEG", quality=_JPEG_QUALITY, optimize=True)


if __name__ == "__main__":
    main()
