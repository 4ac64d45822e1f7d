"""`split`: draws training and test lists from a label file or a folder."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mklseg.files.streams import check_output, write_text
from mklseg.files.tables import tags
from mklseg.files.tables.headings import is_file_name
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.files.tables.reader import FROM_ZERO
from mklseg.files.text import number
from mklseg.jobs.labels import with_copies
from mklseg.learning.selection.splits import merge_groups
from mklseg.rows import splitting
from mklseg.rows.groups import USUAL, Grouping, is_copies
from mklseg.rows.splitting import NEITHER, TEST, TRAIN, Examples, Size
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.messages import note

_MARK = "mklseg split"
_FILES = ("train.tsv", "test.tsv")


@dataclass(frozen=True)
class Plan:
    """`train` and `test` are each a fraction, None for the rest, or a count: a class, or for boxes of images in all.

    With `folds`, each repeat is a cross-validation. The labels' own parts are kept unless `ignore_parts`.
    """

    train: Size = None
    test: Size = None
    folds: int | None = None
    repeats: int = 1
    seed: int = 0
    ignore_parts: bool = False

    def __post_init__(self) -> None:
        if self.folds and (self.train or self.test):
            raise OptionError("--folds sets the sizes itself; drop --train and --test")
        if isinstance(self.train, float) and isinstance(self.test, float) and self.train + self.test > 1 + 1e-9:
            raise OptionError("--train and --test add up to more than 1")


@dataclass(frozen=True)
class Split:
    """The rows to train on, and those to test on."""

    train: Labels
    test: Labels


def are_measurements(cells: list[str]) -> bool:
    """Whether these labels are numbers that seldom repeat, and so no classes to balance."""
    sizes = Counter(cells)
    return len(sizes) > len(cells) / 4 and min(sizes.values()) == 1 and None not in map(number, sizes)


def _classes_by_id(labels: Labels) -> tuple[dict[str, list[str]], bool]:
    """Each id's classes, and whether it can have several."""
    cells = labels.columns.get("label", [""] * len(labels))
    pairs = list(zip(labels.ids, cells, strict=True))
    has_boxes = "x0" in labels.columns
    if not has_boxes and tags.likely_list(cells):
        return labels.label_sets(), True
    classes: dict[str, list[str]] = {name: [] for name in labels.ids}
    if not are_measurements(cells):
        for name, cell in sorted(set(pairs)):
            if cell:
                classes[name].append(cell)
    return classes, has_boxes or len(classes) < len(labels)


def _examples(labels: Labels, classes: dict[str, list[str]], several: bool) -> tuple[Examples, np.ndarray]:
    """The distinct ids, sorted so that the order of the rows does not matter, and each row's place among them."""
    ids, first_rows, places = np.unique(labels.ids, return_index=True, return_inverse=True)
    row_groups = merge_groups(labels.ids, labels.columns.get("group", labels.ids))
    groups = merge_groups(row_groups[first_rows])
    return Examples([classes[name] for name in ids], groups, several), places


def _is_tested(labels: Labels) -> np.ndarray:
    """Which rows the user's own split tests on: its test part or, without one, its validation part."""
    parts = np.array(labels.parts or [""] * len(labels))
    tested = parts == ("test" if "test" in parts else "val")
    return tested if not tested.all() else ~tested


def _check_own_groups(labels: Labels, tested: np.ndarray) -> None:
    groups = np.array(labels.columns.get("group", [""] * len(labels)))
    shared = [group for group in np.intersect1d(groups[tested], groups[~tested]) if group and not is_copies(group)]
    if shared:
        raise DataError(
            f"the group {some(shared)} is in both its training and its test part; "
            "draw new parts with --ignore-parts, or keep these with --group-column none"
        )


def _without_parts(labels: Labels) -> Labels:
    if labels.parts is None:
        return labels
    return replace(labels, columns={name: cells for name, cells in labels.columns.items() if name != "part"})


def _split(labels: Labels, parts: np.ndarray) -> Split:
    return Split(labels.take(np.flatnonzero(parts == TRAIN)), labels.take(np.flatnonzero(parts == TEST)))


def _within_own_parts(labels: Labels, tested: np.ndarray, plan: Plan) -> Iterator[Split]:
    """The user's own split, or samples from its training and its test part."""
    _check_own_groups(labels, tested)
    if not (plan.train or plan.test):
        note("kept the split that the labels give; --ignore-parts draws new ones")
        yield _split(labels, np.where(tested, TEST, TRAIN))
        return
    trained = np.array(labels.parts) == "train" if plan.train and "train" in (labels.parts or ()) else ~tested
    classes, several = _classes_by_id(labels)
    for rng in _generators(plan):
        parts = np.full(len(labels), NEITHER)
        for part, size, pool in ((TRAIN, plan.train, trained), (TEST, plan.test, tested)):
            rows = np.flatnonzero(pool)
            examples, places = _examples(labels.take(rows), classes, several)
            parts[rows[splitting.sample(examples, size, rng)[places]]] = part
        yield _split(labels, parts)


def _generators(plan: Plan) -> list[np.random.Generator]:
    return [np.random.default_rng([plan.seed, repeat]) for repeat in range(plan.repeats)]


def _drawn(labels: Labels, plan: Plan) -> Iterator[Split]:
    examples, places = _examples(labels, *_classes_by_id(labels))
    for rng in _generators(plan):
        if plan.folds:
            draws = splitting.folds(examples, plan.folds, rng)
        else:
            draws = [splitting.two_parts(examples, plan.train, plan.test, rng)]
        for parts in draws:
            yield _split(labels, parts[places])


def draw_splits(labels: Labels, plan: Plan) -> list[Split]:
    """The splits of a plan. Rows that share an id or a group stay together, and the user's test part never trains."""
    tested = _is_tested(labels)
    if "x0" not in labels.columns:
        labels.without_repeats()
    with about(labels.name):
        if plan.ignore_parts or not tested.any():
            return list(_drawn(_without_parts(labels), plan))
        if plan.folds:
            return list(_drawn(_without_parts(labels.for_training()), plan))
        return list(_within_own_parts(labels, tested, plan))


def _is_ours(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.readline().startswith(f"# {_MARK}".encode())


def _contents(splits: list[Split], folder: str, seed: int, from_zero: bool) -> dict[Path, str]:
    files = {}
    for index, split in enumerate(splits, 1):
        provenance = [f"{_MARK}, seed {seed}; {len(set(split.train.ids))} training rows"]
        if from_zero:
            provenance.append(FROM_ZERO)
        for name, part in zip(_FILES, (split.train, split.test), strict=True):
            files[Path(folder, f"{index:02}", name)] = part.text(provenance)
    return files


def write_splits(source: str, folder: str, plan: Plan, grouping: Grouping = USUAL, images: str | None = None) -> None:
    """Write `01/train.tsv`, `01/test.tsv` and so on into the folder. A file that would not change is not touched.

    Copies are sought among the folder of `images`, or among the `source` if that is a folder.
    """
    labels = read_labels(source)
    if labels.plain and all(map(is_file_name, labels.columns["label"])):
        labels = labels.as_list()
    labels = labels.grouped(grouping)
    if images or Path(source).is_dir():
        labels = with_copies(labels, images or source)
    from_zero = "0" in labels.ids or (FROM_ZERO in labels.provenance and labels.ids[0].isdecimal())
    files = _contents(draw_splits(labels, plan), folder, plan.seed, from_zero)
    for path in files:
        check_output(str(path), [source])
        if path.exists() and not _is_ours(path):
            raise DataError(f"{path}: was not written by `mklseg split`; move it, or choose another folder")
    for path, content in files.items():
        if not path.exists() or path.read_bytes() != content.encode():
            write_text(str(path), content)
    there = [path for name in _FILES for path in Path(folder).glob(f"[0-9][0-9]*/{name}")]
    if stale := sorted({path.parent.name for path in there if path not in files}):
        warnings.warn(f"{folder}: still holds the earlier splits {some(stale)}", stacklevel=2)
