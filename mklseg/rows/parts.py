"""Parts: the names that people give to the training, validation and test rows of a split of their own."""

import re
from collections.abc import Sequence

_EVALUATION = "eval"  # the test part, unless there is one
PARTS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("eval", "evaluation", "holdout"), _EVALUATION),
}


def part_named(name: str) -> str | None:
    """The part that a name such as `Train`, `val2017`, `seg_test` or `TestImages` stands for."""
    words = [word.lower().removesuffix("set") for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)]
    parts = {PARTS[word] for word in words if word in PARTS}
    return parts.pop() if len(parts) == 1 else None


def settled_parts(parts: Sequence[str]) -> list[str]:
    """The parts of all of a set's rows as train, val and test."""
    evaluation = "val" if "test" in parts else "test"
    return [evaluation if part == _EVALUATION else part for part in parts]


def _nearest_part(name: str) -> str:
    parts = map(part_named, reversed(name.split("/")[:-1]))
    return next(filter(None, parts), "")


def folder_parts(ids: Sequence[str]) -> list[str] | None:
    """Each image's part, if they all lie in the folders of two parts or more."""
    parts = settled_parts([_nearest_part(name) for name in ids])
    return parts if all(parts) and len(set(parts)) > 1 else None
