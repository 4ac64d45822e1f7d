"""Segmentations to score: the `id path` list that `segment run` prints, or a folder, joined with a folder of truth."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mklseg.files.annotations.outlines import outlined_ids
from mklseg.files.masks.finding import MASK_SUFFIXES, mask_folder, without_mark
from mklseg.files.stamps import Stamp, read_stamp
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.files.text import format_table
from mklseg.rows.ids import clean_id, without_extension
from mklseg.rows.join import find
from mklseg.rows.parts import folder_parts
from mklseg.support.errors import DataError, about, some
from mklseg.support.threads import each

SIDE_FILES = (".overlay", ".contours", ".eigenvectors", ".dendrogram", ".confidence", ".instances")
_TRUTHS = (".mat", *MASK_SUFFIXES)
_CHOSE = re.compile(r"mklseg chose (\d+) images")


def listing(columns: Mapping[str, Sequence[object]], chosen: int | None, marks: Sequence[str]) -> str:
    """`chosen` is the number of images that --only chose. It tells `evaluate` that the other truth is not wanted."""
    provenance = [] if chosen is None else [f"mklseg chose {chosen} images"]
    return format_table(list(columns), zip(*columns.values(), strict=True), [*provenance, *marks])


@dataclass(frozen=True)
class Listing:
    """A row for each image of the test, with its `id`, its result's `path` and its `seen` mark; and the stamps."""

    rows: Labels
    stamps: list[Stamp | None]

    @property
    def paths(self) -> list[Path]:
        """Each row's result."""
        return [Path(path) for path in self.rows.column("path")]

    def take(self, rows: Sequence[int]) -> "Listing":
        """Some of the images."""
        return Listing(self.rows.take(rows), [self.stamps[row] for row in rows])

    def confidence(self, row: int) -> Path | None:
        """The confidence map that the list names, or that the same run left beside the result."""
        if "confidence" in self.rows.columns:
            return Path(self.rows.columns["confidence"][row])
        own = self.stamps[row]
        path = Path(self.rows.columns["path"][row]).with_suffix(".confidence.png")
        stamp = read_stamp(path) if own and path.is_file() else None
        return path if stamp and own and stamp.run == own.run else None


def _files(folder: str, suffixes: tuple[str, ...]) -> dict[str, list[Path]]:
    """Files by their path under the folder, without its extension. Drawings and hidden files are passed over."""
    if not os.path.isdir(folder):
        raise DataError(f"{folder}: is not a folder")
    files = defaultdict(list)
    for path in sorted(Path(folder).rglob("*")):
        place = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in place.parts)
        if path.suffix.lower() in suffixes and not hidden and not path.stem.endswith(SIDE_FILES):
            files[clean_id(place.with_suffix("").as_posix())].append(path)
    return dict(files)


def _truth_names(truth: str, stems: Sequence[str]) -> list[str]:
    """The images that have a truth, or its test part's. A folder named as a result holds that image's annotators."""
    if outlined := outlined_ids(truth, stems):
        return sorted(name if name in stems else without_extension(name) for name in outlined)
    results = set(stems)
    names = set()
    for stem in _files(str(mask_folder(Path(truth))), _TRUTHS):
        folder = os.path.dirname(stem)
        owners = (stem, without_mark(stem), without_extension(stem), folder)
        names.add(next((owner for owner in owners if owner in results), stem))
    if not names:
        raise DataError(f"{truth}: holds no truth; we look for {' '.join(_TRUTHS)}")
    ordered = sorted(names)
    parts = folder_parts(ordered)
    return Labels.of(truth, ordered, part=parts).for_testing().ids if parts else ordered


def _places(wanted: Sequence[str], stems: Sequence[str], source: str) -> np.ndarray:
    with about(source):
        places = find(wanted, stems)
    if absent := [name for name, place in zip(wanted, places, strict=True) if place < 0]:
        raise DataError(f"{source}: has no result for {some(absent)}; make them, or narrow the truth with --only")
    return places


def _from_list(name: str, truth: str, only: Labels | None) -> Listing:
    rows = read_labels(name).unique()
    stems = [without_extension(image) for image in rows.ids]
    chosen = [int(match[1]) for match in map(_CHOSE.fullmatch, rows.provenance) if match]
    if only:
        rows = rows.take(_places([without_extension(image) for image in only.ids], stems, rows.name))
    elif not chosen:
        rows = rows.take(_places(_truth_names(truth, stems), stems, rows.name))
    elif chosen[0] != len(rows):
        raise DataError(f"{rows.name}: has {len(rows)} of its {chosen[0]} images; give all, or add --only")
    return Listing(rows, each(read_stamp, map(Path, rows.column("path"))))


def _check_one_run(folder: str, paths: Sequence[Path], stamps: Sequence[Stamp | None]) -> None:
    examples = {stamp.run: path.name for path, stamp in zip(paths, stamps, strict=True) if stamp}
    if len(examples) > 1:
        raise DataError(
            f"{folder}: mixes the results of {len(examples)} models or settings, such as {some(examples.values())}; "
            "give each run its own folder, or score the list that `segment run` prints"
        )


def _from_folder(folder: str, suffixes: tuple[str, ...], truth: str, only: Labels | None) -> Listing:
    files = _files(folder, suffixes)
    if not files:
        raise DataError(f"{folder}: holds no segmentation; we look for {' '.join(suffixes)}")
    stems = list(files)
    stems = [stems[place] for place in _places(only.ids if only else _truth_names(truth, stems), stems, folder)]
    for stem in stems:
        if len(files[stem]) > 1:
            raise DataError(
                f"{folder}: has several results for one image, {some(path.name for path in files[stem])}; "
                "remove the earlier one, or score the list that `segment run` prints"
            )
    paths = [files[stem][0] for stem in stems]
    stamps = each(read_stamp, paths)
    _check_one_run(folder, paths, stamps)
    ids = [
        stamp.id if stamp and without_extension(stamp.id) == stem else stem + path.suffix
        for stem, path, stamp in zip(stems, paths, stamps, strict=True)
    ]
    return Listing(Labels.of(folder, ids, path=[str(path) for path in paths]), stamps)


def read_listing(results: str, suffixes: tuple[str, ...], truth: str, only: Labels | None) -> Listing:
    """The test's results, sorted by id, from a list or from the files in a folder that have these suffixes."""
    is_folder = os.path.isdir(results)
    found = _from_folder(results, suffixes, truth, only) if is_folder else _from_list(results, truth, only)
    # A later run may have replaced the files that a list names, so their own marks come first.
    listed = found.rows.columns.get("seen", ["no"] * len(found.rows))
    stamped = [stamp.seen if stamp else "no" for stamp in found.stamps]
    marks = [mark if own == "no" else own for own, mark in zip(stamped, listed, strict=True)]
    found = replace(found, rows=replace(found.rows, columns=found.rows.columns | {"seen": marks}))
    return found.take(sorted(range(len(marks)), key=found.rows.ids.__getitem__))
