"""`mklseg labels`."""

from collections import Counter
from pathlib import Path

import click

from mklseg.cli import options
from mklseg.files.images.loading import find_images
from mklseg.files.streams import check_output, reading, shown, write_text
from mklseg.files.tables.features import Layout, table_from
from mklseg.files.tables.labels import Labels, read_list
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.hashes import digest
from mklseg.support.messages import note


def _of_folder(folder: str, images: dict[str, Path]) -> dict[str, list[str]]:
    if loose := [name for name in images if "/" not in name]:
        raise DataError(f"{folder}: {some(loose)} must lie in a class's folder; move it, or leave it out with --only")
    columns = {"id": list(images), "label": [name.split("/")[0] for name in images]}
    hashes = [digest(path.read_bytes()) for path in images.values()]
    counts = Counter(hashes)
    if len(counts) < len(hashes):
        columns["group"] = [content if counts[content] > 1 else "" for content in hashes]
        note(f"{len(hashes) - len(counts)} images are copies of others; each set of copies is one group")
    return columns


def _of_annotations(name: str, ids: list[str], required: bool) -> Labels:
    from mklseg.files.annotations.formats import read_annotations

    labels = read_annotations(name, ids)
    if absent := sorted(set(ids) - set(labels.ids)):
        if required:
            raise DataError(f"{name}: has no annotation for {some(absent)}; drop them from the list")
        note(f"left out {len(absent)} images without an annotation: {some(absent)}")
    return labels


def _of_table(name: str, layout: Layout) -> dict[str, list[str]]:
    with reading(name) as file:
        table = table_from(file, name, layout)
    labels = table.labels
    if labels is None and len(table.text_columns) == 1:
        ((column, labels),) = table.text_columns.items()
        note(f"labels come from the only text column, {column!r}")
    if labels is None:
        raise DataError(f"{shown(name)}: has no column named `label`; choose one with --label-column (-1 is the last)")
    columns = {"id": table.ids or [str(row) for row in range(len(labels))], "label": labels}
    return columns | ({"group": table.groups} if table.groups else {})


@click.command()
@click.argument("source", metavar="IMAGES|TABLE")
@click.option(
    "--annotations", metavar="PATH", help="Boxes: a folder of VOC XML or Caltech .mat, COCO JSON, or UIUC truth."
)
@options.only
@options.table_layout
@options.output
def command(source: str, annotations: str | None, only: str | None, layout: Layout, output: str) -> None:
    """List the ids and labels of a folder per class or of a table, or the boxes in annotations.

    Identical image files share a `group`, so that `split` keeps them together.

    \b
    Examples:
      mklseg labels photos/ > all.tsv
      mklseg labels JPEGImages/ --annotations Annotations/ --only trainval.txt > boxes.tsv
      mklseg labels sonar.csv --label-column -1 > all.tsv
    """
    check_output(output, [source, only, annotations])
    wanted = read_list(only) if only else None
    if Path(source).is_dir():
        images = find_images(source)
        check_output(output, images.values())
        if wanted:
            pairs = list(images.items())
            images = dict(pairs[place] for place in wanted.find_in(list(images), source))
        if annotations:
            return write_text(output, _of_annotations(annotations, list(images), bool(wanted)).text())
        columns, wanted = _of_folder(source, images), None
    elif annotations:
        raise OptionError("--annotations needs the folder of images")
    else:
        columns = _of_table(source, layout)
    labels = Labels(shown(source), columns, list(range(1, len(columns["id"]) + 1))).unique()
    write_text(output, (labels.take(wanted.find_in(labels.ids, labels.name)) if wanted else labels).text())
