"""The `id path` lists that `segment run` prints, and their join with a folder of truth."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mklseg.files.segmentations import MASKS, RESULTS
from mklseg.files.tables.labels import Labels, read_labels, read_list
from mklseg.files.text import clean_id, format_table
from mklseg.support.errors import DataError, some

_EXTRAS = (".overlay", ".contours", ".eigenvectors", ".dendrogram", ".confidence")


def listing(columns: Mapping[str, Sequence[object]], chosen: int | None, marks: Sequence[str]) -> str:
    """`chosen` is the number of images that --only chose. It tells `evaluate` that the other truth is not wanted."""
    provenance = [f"mklseg chose {chosen} images"] * (chosen is not None) + list(marks)
    return format_table(list(columns), zip(*columns.values(), strict=True), provenance)


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _files(folder: str, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """Files by their path under the folder, without its extension; earlier suffixes win."""
    if not os.path.isdir(folder):
        raise DataError(f"{folder}: is not a folder")
    paths = [p for p in Path(folder).rglob("*") if p.suffix.lower() in suffixes and not p.name.startswith(".")]
    paths.sort(key=lambda path: (-suffixes.index(path.suffix.lower()), path))
    found = {clean_id(path.relative_to(folder).with_suffix("").as_posix()): path for path in paths}
    return {stem: path for stem, path in found.items() if not stem.endswith(_EXTRAS)}


def read_listing(results: str, truth: str, only: str | None) -> Labels:
    """One row for each image of the test. The results are a list or a folder."""
    if os.path.isdir(results):
        if not (files := _files(results, RESULTS)):
            raise DataError(f"{results}: holds no segmentation; we look for {' '.join(RESULTS)}")
        columns = {"id": [stem + path.suffix for stem, path in files.items()], "path": list(map(str, files.values()))}
        listed = Labels(results, columns, list(range(len(files))))
    else:
        listed = read_labels(results).unique()
    rows = {_stem(name): row for row, name in enumerate(listed.ids)}
    wanted = sorted(
        {
            stem if stem in rows or os.path.dirname(stem) not in rows else os.path.dirname(stem)
            for stem in _files(truth, (".mat", *MASKS))
        }
    )
    if only:
        wanted = [name if name in rows else _stem(name) for name in read_list(only).ids]
    elif chosen := [found for line in listed.provenance if (found := re.fullmatch(r"mklseg chose (\d+) images", line))]:
        if int(chosen[0][1]) != len(listed):
            raise DataError(f"{listed.name}: has {len(listed)} of its {chosen[0][1]} images; give all, or add --only")
        wanted = list(rows)
    if not wanted:
        raise DataError(f"{truth}: holds no truth; we look for .mat {' '.join(MASKS)}")
    if absent := [stem for stem in wanted if stem not in rows]:
        raise DataError(f"{listed.name}: has no result for {some(absent)}; make them, or narrow the truth with --only")
    return listed.take([rows[stem] for stem in wanted])
