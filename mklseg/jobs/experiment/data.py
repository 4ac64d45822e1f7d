"""An experiment's images and labels, checked, and what the labels ask to learn."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mklseg.files.annotations.boxes import boxed_rows, check_inside
from mklseg.files.describing import rendering_in_force
from mklseg.files.images.finding import find_images
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.tables import headings, tags
from mklseg.files.tables.box_columns import CORNERS
from mklseg.files.tables.labels import Labels, labels_of_images, read_list
from mklseg.files.text import number
from mklseg.jobs.split import are_measurements
from mklseg.jobs.targets import target_of
from mklseg.rows.groups import Grouping
from mklseg.rows.parts import folder_parts
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.messages import note

if TYPE_CHECKING:
    from mklseg.files.masks.sets import MaskSet

ROW_TASKS = ("classify", "multilabel", "regress")
BOXES = "detect"
MASKS = "segment"

_ANSWERS = {
    "classify": ("label",),
    "multilabel": ("label",),
    "regress": ("value",),
    BOXES: ("label", *CORNERS, "difficult", "crowd"),
    MASKS: (),
}


@dataclass(frozen=True)
class Inputs:
    """Where the data lie, and how to read them. Without `labels` or `masks`, the images' folders are their classes.

    `target` is the column of `labels` to predict, and `task` one of `ROW_TASKS`; the labels tell either if it is None.
    """

    images: str
    labels: str | None = None
    masks: str | None = None
    classes: str | None = None
    only: str | None = None
    target: str | None = None
    task: str | None = None
    grouping: Grouping = field(default_factory=Grouping)
    rendering: Rendering = AUTOMATIC
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.masks and (self.labels or self.target or self.task):
            raise OptionError("--masks are the labels; drop --labels, --target and --task, or choose with --only")
        if self.classes and not self.masks:
            raise OptionError("--classes names the colours of masks; give --masks too")

    @property
    def roles(self) -> list[str]:
        """The columns that say which row this is, and on which side of a split it may lie."""
        return ["id", "part", "group", *([self.grouping.column.casefold()] if self.grouping.column else [])]


@dataclass(frozen=True)
class Dataset:
    """Checked images, and `labels` under their ids with only the columns that the `task` needs."""

    inputs: Inputs
    task: str
    labels: Labels
    image_set: ImageSet
    masks: "MaskSet | None" = None

    @property
    def classes(self) -> dict[str, list[str]]:
        """Each image's classes. Images have none where they have values or masks."""
        if self.task == "multilabel":
            return self.labels.label_sets()
        classes: dict[str, list[str]] = {name: [] for name in self.labels.ids}
        for name, label in zip(self.labels.ids, self.labels.columns.get("label", ()), strict=False):
            if label and label not in classes[name]:
                classes[name].append(label)
        return classes


def rows_of(labels: Labels, ids: Collection[str]) -> Labels:
    """The rows that have these ids."""
    return labels.take([row for row, name in enumerate(labels.ids) if name in ids])


def without(labels: Labels, column: str) -> Labels:
    """The labels without a column."""
    return replace(labels, columns={name: cells for name, cells in labels.columns.items() if name != column})


def _with_image_ids(labels: Labels, ids: list[str], source: str) -> Labels:
    """The labels under the images' own ids, where they left out a folder or an extension."""
    return replace(labels, columns=labels.columns | {"id": [ids[place] for place in labels.find_in(ids, source)]})


def _listed(inputs: Inputs, ids: list[str]) -> Labels:
    """The rows that the user gives: those of the label file, or else of the list or the folder."""
    only = _with_image_ids(read_list(inputs.only), ids, inputs.images) if inputs.only else None
    if inputs.labels:
        from mklseg.files.annotations.reading import read_boxes

        return _with_image_ids(read_boxes(inputs.labels, inputs.images).narrowed(inputs.only), ids, inputs.images)
    chosen = list(dict.fromkeys(only.ids)) if only else ids
    if inputs.masks:
        labels = _masked(inputs, chosen)
    else:
        labels = labels_of_images(inputs.images, chosen)
        if "label" not in labels.columns:
            raise DataError(f"{inputs.images}: has no folder for each class; give --labels FILE or --masks DIR")
    if only is None:
        return labels
    places = {name: row for row, name in enumerate(only.ids)}
    given = only.take([places[name] for name in labels.ids])
    roles = {name: cells for name, cells in given.columns.items() if name in inputs.roles}
    return replace(labels, columns=labels.columns | roles)


def _masked(inputs: Inputs, ids: list[str]) -> Labels:
    """The images that have a mask, with any parts that their folders give. Those that the user lists need one."""
    from mklseg.files.masks.sets import open_masks

    paths = find_images(inputs.images)
    masked = open_masks(inputs.masks or "", {name: paths[name] for name in ids}, required=bool(inputs.only)).ids
    if absent := sorted(set(ids) - set(masked)):
        note(f"left out {len(absent)} images without a mask: {some(absent)}")
    parts = folder_parts(masked)
    return Labels.of(inputs.images, masked, part=parts) if parts else Labels.of(inputs.images, masked)


def _target_column(labels: Labels, inputs: Inputs) -> str:
    if inputs.target:
        return inputs.target
    usual = ("value", "label") if inputs.task == "regress" else ("label", "value")
    taken = inputs.roles
    others = [name for name in labels.columns if name not in taken and headings.folded(name) not in headings.GROUP]
    for name in usual:
        if name in others:
            return name
    if len(others) != 1:
        raise DataError(f"{labels.name}: has no column `label` or `value`; name one of {some(others, 8)} with --target")
    return others[0]


def _task_of(labels: Labels, column: str) -> str:
    """What a column asks for: values if it holds measurements, several labels if it lists them, or else classes."""
    cells = labels.cells(column)
    numbers = [number(cell) for cell in set(cells) if cell]
    if numbers and None not in numbers:
        has_fractions = any(value % 1 for value in numbers if value)
        if column.casefold() == "value" or has_fractions or are_measurements([cell for cell in cells if cell]):
            return "regress"
    ids_repeat = len(set(zip(labels.ids, cells, strict=True))) > len(set(labels.ids))
    return "multilabel" if ids_repeat or tags.likely_list(cells) else "classify"


def _as_lists(labels: Labels, column: str) -> Labels:
    """A row an image, with a bar after each label, so that any choice of the rows is read in the same way."""
    sets = labels.label_sets(column)
    rows = labels.as_list()
    cells = ["".join(label + tags.LIST_MARK for label in sets[name]) for name in rows.ids]
    return replace(rows, columns=rows.columns | {"label": cells})


def _as_row_task(labels: Labels, inputs: Inputs) -> tuple[str, Labels]:
    """The task, and the labels with their target under its usual heading, once it is sure that it can be learned."""
    column = _target_column(labels, inputs)
    task = inputs.task or (_task_of(labels, column) if inputs.labels else "classify")
    _, target = target_of(without(labels, "part"), task, column)
    if not target.varies:
        raise DataError(f"{labels.name}: every image has the same {column}, so there is nothing to learn")
    cells = labels.cells(column)
    if labels.columns.get("group") == cells:  # a column such as `subject` may be the very thing to predict
        labels = without(labels, "group")
    if task == "multilabel":
        return task, _as_lists(labels, column)
    (heading,) = _ANSWERS[task]
    return task, replace(labels, columns=labels.columns | {heading: cells})


def read_dataset(inputs: Inputs, config: str) -> Dataset:
    """Read the labels, tell the task from them, and check the images and any boxes or masks."""
    labels = _listed(inputs, list(find_images(inputs.images))).grouped(inputs.grouping)
    if inputs.masks:
        task = MASKS
    elif "x0" in labels.columns and not (inputs.task or inputs.target):
        task = BOXES
    else:
        task, labels = _as_row_task(labels, inputs)
    kept = ("id", *_ANSWERS[task], *inputs.roles)
    labels = replace(labels, columns={name: labels.columns[name] for name in kept if name in labels.columns})

    rendering = rendering_in_force(config, inputs.rendering)
    in_order = Labels.of(labels.name, sorted(set(labels.ids)))
    image_set = open_images(
        inputs.images, in_order, skip_bad=inputs.skip_bad, rendering=rendering, every_band=task in ROW_TASKS
    )
    labels = rows_of(labels, image_set.hashes)
    if task == BOXES:
        check_inside(*boxed_rows(labels), image_set.sizes)
    if not inputs.masks:
        return Dataset(inputs, task, labels, image_set)
    from mklseg.files.masks.sets import open_masks

    return Dataset(inputs, task, labels, image_set, open_masks(inputs.masks, image_set.paths))
