"""What the folders above images say: each one's class, and whether it is for training, validation or testing."""

from collections.abc import Sequence
from dataclasses import dataclass

from mklseg.rows.parts import part_named, settled_parts
from mklseg.support.errors import DataError, some
from mklseg.support.messages import note

_PLAIN_NAMES = ("images", "image", "imgs", "img", "jpegimages")  # a folder of this name is no class


@dataclass(frozen=True)
class FolderLabels:
    """A row for each image. `labels` is None for a flat folder, and `parts` (train, val or test) if there are none."""

    ids: list[str]
    labels: list[str] | None
    parts: list[str] | None


def _unwrapped(trails: list[list[str]]) -> list[list[str]]:
    """Each image's folders, without those that only wrap all the others."""
    while all(len(trail) > 1 and trail[0] == trails[0][0] for trail in trails) and not part_named(trails[0][0]):
        trails = [trail[1:] for trail in trails]
    return trails


def _part_level(trails: list[list[str]]) -> int | None:
    """How deep the folders of the parts lie: above the classes, or inside them."""
    for level in (0, 1):
        if all(len(trail) > level for trail in trails):
            names = {trail[level] for trail in trails}
            parts = {part_named(name) for name in names}
            if None not in parts and len(parts) == len(names):
                return level
    return None


def _refuse_mixture(trails: list[list[str]]) -> None:
    """Parts beside other folders would otherwise be taken for classes."""
    above_classes = {trail[0] for trail in trails if len(trail) > 1}
    parts = set(map(part_named, above_classes)) - {None}
    if "train" in parts and len(parts) > 1:
        names = sorted({trail[0] if trail else "." for trail in trails})
        raise DataError(
            f"holds {some(names, 8)}, but parts must be one folder each for train, val and test, with nothing "
            "beside them; move the rest, or leave it out with --only"
        )


def _below_part(trail: list[str], level: int) -> list[str]:
    """An image's folders without its part's, and without any that only repeat the part or say `images`."""
    rest = trail[:level] + trail[level + 1 :]
    if len(rest) > 1 and rest[0] == trail[level]:
        rest = rest[1:]
    return rest[1:] if rest and rest[0].lower() in _PLAIN_NAMES else rest


def folder_labels(ids: Sequence[str]) -> FolderLabels:
    """The classes and parts in the ids of images laid out as CLASS/…, PART/CLASS/…, CLASS/PART/…, PART/… or flat.

    A part without any classes beside others that have them, such as a contest's test images, is left out.
    Call inside `errors.about`.
    """
    trails = _unwrapped([name.split("/")[:-1] for name in ids])
    level = _part_level(trails)
    if level is None:
        _refuse_mixture(trails)
        parts = [""] * len(ids)
    else:
        parts = settled_parts([part_named(trail[level]) or "" for trail in trails])
        trails = [_below_part(trail, level) for trail in trails]
    if not any(trails):
        return FolderLabels(list(ids), None, None if level is None else parts)

    labelled = {part for part, trail in zip(parts, trails, strict=True) if trail}
    rows = [row for row, part in enumerate(parts) if part in labelled]
    loose = [ids[row] for row in rows if not trails[row]]
    if loose:
        raise DataError(f"{some(loose)} must lie in a class's folder; move it, or leave it out with --only")
    if len(rows) < len(ids):
        note(f"left out the {len(ids) - len(rows)} images of {some(sorted(set(parts) - labelled))}: it has no classes")
    labels = [trails[row][0] for row in rows]
    return FolderLabels([ids[row] for row in rows], labels, None if level is None else [parts[row] for row in rows])
