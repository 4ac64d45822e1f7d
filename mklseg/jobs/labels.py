"""`labels`: the ids and labels of a folder of images or of a table, or the boxes in annotations."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from mklseg.files import text
from mklseg.files.streams import check_output, reading, shown, write_text
from mklseg.files.tables import libsvm, tags
from mklseg.files.tables.features import is_text
from mklseg.files.tables.label_columns import label_columns
from mklseg.files.tables.labels import Labels, ids_for, libsvm_labels, read_list
from mklseg.files.tables.reader import Table, parse_table
from mklseg.files.tables.roles import DETECT, Layout, Roles, find_roles
from mklseg.rows.groups import USUAL, Grouping, copies_group
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.hashes import digest
from mklseg.support.messages import note

_KEPT = ("id", "label", "value", "part", "group")  # of a table's columns, unless it holds boxes


def _chosen_images(folder: str, only: str | None) -> dict[str, Path]:
    from mklseg.files.images.loading import find_images

    images = find_images(folder)
    if only is None:
        return images
    ids = list(images)
    return {ids[place]: images[ids[place]] for place in read_list(only).find_in(ids, folder)}


def _of_folder(folder: str, images: dict[str, Path]) -> Labels:
    if loose := [name for name in images if "/" not in name]:
        raise DataError(f"{folder}: {some(loose)} must lie in a class's folder; move it, or leave it out with --only")
    columns = {"label": [name.split("/")[0] for name in images]}
    hashes = [digest(path.read_bytes()) for path in images.values()]
    counts = Counter(hashes)
    if len(counts) < len(hashes):
        columns["group"] = [copies_group(content) if counts[content] > 1 else "" for content in hashes]
        note(f"{len(hashes) - len(counts)} images are copies of others; each set of copies is one group")
    return Labels.of(folder, list(images), **columns)


def _of_annotations(name: str, images: dict[str, Path], required: bool) -> Labels:
    from mklseg.files.annotations.formats import read_annotations

    labels = read_annotations(name, list(images))
    if absent := sorted(images.keys() - set(labels.ids)):
        if required:
            raise DataError(f"{name}: has no annotation for {some(absent)}; drop them from the list")
        note(f"left out {len(absent)} images without an annotation: {some(absent)}")
    return labels


def _only_text_column(table: Table, roles: Roles, used: dict[str, list[str]]) -> int:
    """The place of the labels in a table that has no heading for them."""
    unused = [k for k, name in enumerate(table.headings) if name.casefold() in used and k not in roles.reserved]
    others = [used[name] for name in _KEPT if name in used]
    texts = [k for k in unused if is_text(table.columns[k]) and list(table.columns[k]) not in others]
    texts = [k for k in texts if not text.MISSING.issuperset(map(str.casefold, table.columns[k]))]
    if len(texts) != 1:
        raise DataError("has no column named `label`; choose one with --label-column (-1 is the last)")
    note(f"labels come from the only text column, {table.headings[texts[0]]!r}")
    return texts[0]


def _of_table(name: str, layout: Layout) -> Labels:
    with reading(name) as file, about(shown(name)):
        content = text.decode(file)
        if libsvm.is_libsvm(content):
            return libsvm_labels(content, shown(name))
        table = parse_table(content, layout.header)
        roles = find_roles(table, layout)
        columns = label_columns(table, roles)
        if columns.keys().isdisjoint({"label", "value", "x0"}):
            columns = label_columns(table, replace(roles, label=_only_text_column(table, roles, columns)))
    return Labels(shown(name), columns, table.lines)


def _with_ids(labels: Labels, ids: str | None) -> Labels:
    if ids is None:
        return labels
    return replace(labels, columns={"id": ids_for(ids, labels.name, len(labels), labels.positional)} | labels.columns)


def _row_a_label(labels: Labels) -> Labels:
    """Cells that list several labels, as repeated rows."""
    if not any(tags.LIST_MARK in cell for cell in labels.columns.get("label", ())):
        return labels
    lists = [found or [""] for found in tags.split_lists(labels.columns["label"])]
    repeated = labels.take([row for row, found in enumerate(lists) for _ in found])
    return replace(repeated, columns=repeated.columns | {"label": [label for found in lists for label in found]})


def _label_file(table: Labels) -> Labels:
    """A table's labels without its features."""
    if "x0" in table.columns:
        return table
    columns = {"id": table.ids} | {name: table.columns[name] for name in _KEPT if name in table.columns}
    labels = _row_a_label(replace(table, columns=columns))
    pairs = zip(labels.ids, labels.columns.get("label", labels.ids), strict=True)
    return labels if len(set(pairs)) == len(labels) else labels.unique()


def list_labels(
    source: str,
    annotations: str | None = None,
    only: str | None = None,
    layout: Layout = DETECT,
    grouping: Grouping = USUAL,
) -> Labels:
    """The labels of a folder of images or of a table. With `annotations`, the boxes of the folder's images."""
    if not Path(source).is_dir():
        if annotations:
            raise OptionError("--annotations needs the folder of images")
        table = _with_ids(_of_table(source, layout), layout.ids)
        return _label_file(table.narrowed(only).grouped(grouping))
    images = _chosen_images(source, only)
    if annotations:
        return _of_annotations(annotations, images, required=only is not None).grouped(grouping)
    return _of_folder(source, images).grouped(grouping)


def write_labels(
    source: str,
    output: str,
    annotations: str | None = None,
    only: str | None = None,
    layout: Layout = DETECT,
    grouping: Grouping = USUAL,
) -> None:
    """Write what `list_labels` finds as a label file."""
    check_output(output, [source, only, annotations, layout.ids])
    if Path(source).is_dir() and Path(output).is_file():
        check_output(output, _chosen_images(source, None).values())
    write_text(output, list_labels(source, annotations, only, layout, grouping).text())
