"""Writes reports: from results in memory, or from the files of `evaluate` and `inspect`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import read_labels
from mklseg.reports.pages import FORMATS
from mklseg.reports.report import Study, build_report
from mklseg.reports.runs import Results, read_results
from mklseg.reports.sections.common import Images
from mklseg.reports.sections.rows import Suspect
from mklseg.support.errors import DataError, some

_SUFFIXES = {".md": "markdown", ".tex": "latex"}


def write_report(
    output: str,
    results: Results,
    study: Study,
    images: Images | None = None,
    suspects: Sequence[Suspect] = (),
    form: str | None = None,
) -> None:
    """Write the report of any kind of results, in the `form` that is given or that the output's extension names.

    `images` load the pictures; for an `ImageSet`, give `{name: partial(image_set.image, name) for name in …}`.
    """
    form = form or _SUFFIXES.get(Path(output).suffix.lower(), "html")
    write_text(output, FORMATS[form](build_report(results, study, images or {}, suspects)))


def _load(path: Path, side: int | None) -> Image.Image:
    return as_image(path, side=side)


def _read_suspects(name: str) -> list[Suspect]:
    table = read_labels(name)
    cells = zip(table.ids, table.column("label"), table.column("suggestion"), table.numbers("probability"), strict=True)
    return [Suspect(*row) for row in cells]


def report_files(
    names: Sequence[str],
    output: str,
    study: Study,
    images: str | None = None,
    suspects: str | None = None,
    form: str | None = None,
) -> None:
    """Report on these files or folders of results. The `images` are by default a folder of that name in the first."""
    results = read_results(names)
    beside = Path(names[0], "images")
    if images is None and beside.is_dir():
        images = str(beside)
    paths: Mapping[str, Path] = find_images(images) if images else {}
    check_output(output, [*results.files, *paths.values(), suspects])
    if not study.data:
        source = f"{len(paths):,} images in {Path(images).resolve()}" if images else f"results in {some(names)}"
        study = replace(study, data=source)
    loaders = {name: partial(_load, path) for name, path in paths.items()}
    try:
        write_report(output, results, study, loaders, _read_suspects(suspects) if suspects else (), form)
    except (LookupError, TypeError, AttributeError) as error:
        raise DataError(f"{some(names)}: a result is incomplete ({error!r}); write it again") from None
