"""`mklseg report`."""

from pathlib import Path

import click

from mklseg.cli import options
from mklseg.files.images.loading import find_images
from mklseg.files.streams import check_output, write_text
from mklseg.reports.pages import FORMATS
from mklseg.reports.report import report
from mklseg.reports.results import read_results
from mklseg.support.errors import DataError, some

_SUFFIXES = {".md": "markdown", ".tex": "latex"}


@click.command()
@click.argument("names", metavar="RESULTS...", nargs=-1, required=True)
@click.option("--images", metavar="DIR", help="For thumbnails and overlays.  [default: RESULTS/images, if it exists]")
@click.option("--format", "kind", type=click.Choice(list(FORMATS)), help="[default: by -o's extension, else html]")
@click.option("--title", default="mklseg results", help="The page's heading.")
@options.output
def command(names: tuple[str, ...], images: str | None, kind: str | None, title: str, output: str) -> None:
    """Make one self-contained page, or its tables alone, from `evaluate --json` and `inspect MODEL --json`.

    RESULTS are such files, or folders of them, named as for `evaluate summary`.

    \b
    Examples:
      mklseg report runs/experiment -o report.html
      mklseg report runs/experiment -o tables.tex
    """
    results, beside = read_results(names), Path(names[0], "images")
    paths = find_images(images or str(beside)) if images or beside.is_dir() else {}
    check_output(output, [*results.files, *paths.values()])
    try:
        parts = list(report(results, paths))
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(f"{some(names)}: a result is incomplete ({error!r}); write it again") from None
    write_text(output, FORMATS[kind or _SUFFIXES.get(Path(output).suffix.lower(), "html")](title, parts))
