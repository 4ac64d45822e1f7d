"""`labels`: the ids and labels of a folder of images or of a table, or the boxes in annotations."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mklseg.files import text
from mklseg.files.archive import is_archive
from mklseg.files.streams import check_output, reading, shown, write_text
from mklseg.files.tables import libsvm, tags
from mklseg.files.tables.features import is_text
from mklseg.files.tables.label_columns import label_columns, with_label_headings
from mklseg.files.tables.labels import Labels, ids_for, labels_from, labels_of_images, libsvm_labels, read_list
from mklseg.files.tables.reader import Table, parse_table
from mklseg.files.tables.roles import DETECT, Layout, Roles, find_roles
from mklseg.learning.selection.splits import merge_groups
from mklseg.rows.groups import NO_COLUMN, USUAL, Grouping, copies_group, linked_groups
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.hashes import digest
from mklseg.support.messages import note

_KEPT = ("id", "label", "value", "part", "group")  # of a table's columns, unless it holds boxes


def _chosen_images(folder: str, only: str | None = None) -> dict[str, Path]:
    from mklseg.files.images.finding import find_images

    images = find_images(folder)
    if only is None:
        return images
    ids = list(images)
    return {ids[place]: images[ids[place]] for place in read_list(only).find_in(ids, folder)}


def with_copies(labels: Labels, folder: str) -> Labels:
    """The labels, with each set of copies among their images in one group. They lie in `folder`."""
    from mklseg.files.images.sets import thumbnails_of
    from mklseg.rows.copies import copy_groups
    from mklseg.rows.copy_check import BY_THUMBNAILS

    if labels.grouping.column == NO_COLUMN:
        return labels
    images = _chosen_images(folder)
    offered = list(images)
    row_ids = [offered[place] for place in labels.find_in(offered, folder)]
    paths = {name: images[name] for name in row_ids}
    hashes = [digest(path.read_bytes()) for path in paths.values()]
    numbers = merge_groups(hashes, copy_groups(thumbnails_of(paths), BY_THUMBNAILS).tolist())
    _, firsts, sizes = np.unique(numbers, return_index=True, return_counts=True)
    if len(sizes) == len(paths):
        return labels
    note(f"copies of other images: {len(paths) - len(sizes)}; each set of copies is one group")
    names = [copies_group(hashes[first]) if size > 1 else "" for first, size in zip(firsts, sizes, strict=True)]
    by_id = {name: names[number] for name, number in zip(paths, numbers, strict=True)}
    copies = [by_id[name] for name in row_ids]
    return replace(
        labels, columns=labels.columns | {"group": linked_groups(labels.columns.get("group", copies), copies)}
    )


def _of_annotations(name: str, folder: str, images: dict[str, Path], required: bool) -> Labels:
    from mklseg.files.annotations.reading import read_annotations

    labels = read_annotations(name, _chosen_images(folder) if required else images, images)
    if absent := sorted(images.keys() - set(labels.ids)):
        if required:
            raise DataError(f"{name}: has no annotation for {some(absent)}; drop them from the list")
        note(f"left out {len(absent)} without an annotation: {some(absent)}")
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


def _is_bare_label_file(table: Table) -> bool:
    """Whether it is a label file without a header, and not features beside their labels."""
    if table.has_header or len(table.columns) > 2:
        return False
    if len(table.columns) == 1:
        return True
    ids = table.columns[0]
    return len(set(ids)) == len(ids) and (is_text(ids) or all(map(str.isdecimal, ids)))


def _of_text(content: str, name: str, layout: Layout) -> Labels:
    if libsvm.is_libsvm(content):
        return libsvm_labels(content, name)
    table = parse_table(content, layout.header)
    if layout.id_column is None and layout.label_column is None and _is_bare_label_file(table):
        table = with_label_headings(table)
    roles = find_roles(table, layout)
    columns = label_columns(table, roles)
    if columns.keys().isdisjoint({"label", "value", "x0"}):
        columns = label_columns(table, replace(roles, label=_only_text_column(table, roles, columns)))
    return Labels(name, columns, table.lines)


def _of_table(name: str, layout: Layout) -> Labels:
    with reading(name) as file:
        if is_archive(file):
            return labels_from(file, name)
        with about(shown(name)):
            return _of_text(text.decode(file), shown(name), layout)


def _with_ids(labels: Labels, ids: str | None) -> Labels:
    if ids is None:
        return labels
    return replace(labels, columns={"id": ids_for(ids, labels.name, len(labels), labels.positional)} | labels.columns)


def _row_a_label(labels: Labels) -> Labels:
    """Cells that list several labels, as repeated rows."""
    if tags.LIST_MARK not in (tags.likely_list(labels.columns.get("label", ())) or ""):
        return labels
    lists = [found or [""] for found in tags.split_lists(labels.columns["label"])]
    repeated = labels.take([row for row, found in enumerate(lists) for _ in found])
    return replace(repeated, columns=repeated.columns | {"label": [label for found in lists for label in found]})


def _label_file(table: Labels) -> Labels:
    """A table's labels without its features."""
    if "x0" in table.columns:
        return table
    columns = {"id": table.ids} | {name: table.columns[name] for name in _KEPT if name in table.columns}
    return _row_a_label(replace(table, columns=columns)).without_repeats()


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
        labels = _of_annotations(annotations, source, images, required=only is not None)
    else:
        labels = labels_of_images(source, list(images))
    return with_copies(labels.grouped(grouping), source)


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
        check_output(output, _chosen_images(source).values())
    write_text(output, list_labels(source, annotations, only, layout, grouping).text())
