"""The splits that an experiment trains and tests on."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from mklseg.files.tables.labels import Labels
from mklseg.jobs.experiment.data import Dataset, rows_of, without
from mklseg.jobs.split import Plan, Split, draw_splits
from mklseg.rows.splitting import Size
from mklseg.support.errors import DataError, OptionError, some

_FOLDS = 5
_REPEATS = 5  # where sizes are given


@dataclass(frozen=True)
class Protocol:
    """How to split. With several `train` sizes, each is a point of a learning curve. The rest is as in a `Plan`.

    Without sizes or `folds`, the labels' own parts are the one split, and labels without parts are cross-validated.
    """

    train: tuple[Size, ...] = ()
    test: Size = None
    folds: int | None = None
    repeats: int | None = None
    seed: int = 0
    ignore_parts: bool = False

    def __post_init__(self) -> None:
        if len(self.train) > 1 and not all(isinstance(size, int) for size in self.train):
            raise OptionError("--train: the sizes of a learning curve must be counts, such as 1,5,10")
        for size in self.train or (None,):
            Plan(size, self.test, self.folds)

    @property
    def has_sizes(self) -> bool:
        """Whether splits are drawn to size."""
        return any(self.train) or self.test is not None


@dataclass(frozen=True)
class Round:
    """One split under its `name`. `size` is its point on a learning curve, if there is one."""

    name: str
    train: Labels
    test: Labels
    size: int | None = None


@dataclass(frozen=True)
class Design:
    """The rounds, their protocol in words, and the classes that none of them both trains and tests."""

    rounds: list[Round]
    words: str
    unvalidated: list[str]


def _units(labels: Labels) -> dict[str, str]:
    """For each image, a name for what a split cannot divide: its group, or else itself."""
    groups = labels.columns.get("group", [""] * len(labels))
    return {name: f"group {group}" if group else name for name, group in zip(labels.ids, groups, strict=True)}


def _small_classes(labels: Labels, protocol: Protocol) -> set[str]:
    """The classes that cannot be on both sides of every split."""
    units = defaultdict(set)
    for label, unit in zip(labels.columns["label"], _units(labels).values(), strict=True):
        units[label].add(unit)
    counts = [size for size in protocol.train if isinstance(size, int)]
    if not any(protocol.train) and isinstance(protocol.test, int):
        counts = [protocol.test]
    sizes = Counter(labels.columns["label"])
    small = {label for label in sizes if len(units[label]) < 2 or sizes[label] <= max(counts, default=1)}
    if len(sizes) - len(small) < 2:
        remedy = "lower --train" if counts else "a class needs two images that are neither copies nor of one group"
        raise DataError(f"{labels.name}: too small to train and to test on: {some(sorted(small), 10)}; {remedy}")
    return small


def _with_small_classes(split: Split, labels: Labels, small: Collection[str], size: Size) -> Split:
    """Small classes train too, so that they can be mistaken for others, unless the test has their group."""
    units = _units(labels)
    tested = {units[name] for name in split.test.ids}
    trained = set(split.train.ids)
    taken: Counter[str] = Counter()
    for name, label in sorted(zip(labels.ids, labels.columns["label"], strict=True)):
        has_room = not isinstance(size, int) or taken[label] < size
        if label in small and has_room and units[name] not in tested:
            trained.add(name)
            taken[label] += 1
    return replace(split, train=rows_of(labels, trained))


def _splits(labels: Labels, plan: Plan, small: Collection[str]) -> list[Split]:
    others = labels
    if small:
        others = labels.take([row for row, label in enumerate(labels.columns["label"]) if label not in small])
    if plan.folds:
        count = len(set(_units(others).values()))
        if count < 2:
            raise DataError(f"{labels.name}: has one image, or one group, so none is left to test on; label another")
        plan = replace(plan, folds=min(plan.folds, count))
    splits = draw_splits(others, plan)
    return [_with_small_classes(split, labels, small, plan.train) for split in splits] if small else splits


def _unvalidated(classes: dict[str, list[str]], rounds: list[Round]) -> list[str]:
    def among(ids: Collection[str]) -> set[str]:
        return {label for name in set(ids) for label in classes[name]}

    validated = [among(own.train.ids) & among(own.test.ids) for own in rounds]
    return sorted(among(classes).difference(*validated))


def _words(plan: Plan, splits: int, own_parts: bool) -> str:
    if plan.folds:
        times = f", {plan.repeats} times" if plan.repeats > 1 else ""
        return f"{splits // plan.repeats}-fold cross-validation{times}"
    if not (plan.train or plan.test):
        return "the labels' own split"
    drawn = f"{splits} random splits" if splits > 1 else "1 random split"
    return f"{drawn} within the labels' own parts" if own_parts else drawn


def design(dataset: Dataset, labels: Labels, protocol: Protocol) -> Design:
    """Draw the rounds from the dataset's `labels`, in which copies share a group."""
    own_parts = len(set(labels.parts or ())) > 1 and not protocol.ignore_parts
    if own_parts and protocol.folds:
        labels = labels.for_training()
        own_parts = False
    if not own_parts:
        labels = without(labels, "part")
    small = _small_classes(labels, protocol) if dataset.task == "classify" and not own_parts else set()
    folds = None if own_parts or protocol.has_sizes else protocol.folds or _FOLDS
    repeats = protocol.repeats or (_REPEATS if protocol.has_sizes else 1)

    rounds = []
    sizes = sorted(set(protocol.train), key=lambda size: size or 0) or [None]
    for size in sizes:
        plan = Plan(size, protocol.test, folds, repeats, protocol.seed)
        splits = _splits(labels, plan, small)
        point = int(size) if size and len(sizes) > 1 else None
        prefix = f"train{point}-" if point else ""
        rounds += [Round(f"{prefix}{k:02}", split.train, split.test, point) for k, split in enumerate(splits, 1)]
    words = _words(plan, len(splits), own_parts) + (" of each size" if len(sizes) > 1 else "")
    return Design(rounds, words, _unvalidated(dataset.classes, rounds[-len(splits) :]))
