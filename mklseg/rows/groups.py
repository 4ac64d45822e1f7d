"""Groups: rows that must stay on one side of every split, such as the images of one patient."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mklseg.learning.selection.splits import merge_groups
from mklseg.support.errors import DataError, OptionError, some

NO_COLUMN = "none"
_COPIES = "copies-"  # starts the name of a group that holds nothing but copies of one image


@dataclass(frozen=True)
class Grouping:
    """Where the groups come from. With neither field, a column with one of the usual headings gives them.

    `column` is a heading, or "none". `pattern` is a regular expression that is sought in each file name, or in the
    whole id if it holds a slash; what its parentheses match, or else all that it matches, names the group.
    """

    column: str | None = None
    pattern: str | None = None

    def __post_init__(self) -> None:
        if self.column and self.pattern:
            raise OptionError("give --group-column or --group-pattern, not both")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise OptionError(f"--group-pattern: {self.pattern!r} is no regular expression ({error})") from None

    def of_ids(self, ids: Sequence[str]) -> list[str]:
        """Each id's group by the pattern; empty where the pattern does not match."""
        pattern = re.compile(self.pattern or "")
        texts = ids if "/" in pattern.pattern else [name.rpartition("/")[2] for name in ids]
        return [_matched(pattern.search(text)) for text in texts]

    def of_every_id(self, ids: Sequence[str]) -> list[str]:
        """Each id's group by the pattern, which must match them all."""
        groups = self.of_ids(ids)
        if unmatched := [name for name, group in zip(ids, groups, strict=True) if not group]:
            raise DataError(f"--group-pattern {self.pattern!r} finds nothing in {some(unmatched)}; mend the pattern")
        return groups


USUAL = Grouping()


def _matched(match: re.Match[str] | None) -> str:
    if match is None:
        return ""
    return "-".join(filter(None, match.groups())) or match[0]


def copies_group(content_hash: str) -> str:
    """The name of a group of copies, from the hash of one of them."""
    return _COPIES + content_hash


def is_copies(group: str) -> bool:
    """Whether we made this group for copies. Any other is the user's."""
    return group.startswith(_COPIES)


def linked_groups(*columns: Sequence[str]) -> list[str]:
    """One group name a row, where rows that share a name in any column are one group. Empty names link nothing.

    A group takes its name from the first column that has one for it.
    """
    numbers = merge_groups(*columns).tolist()
    names: dict[int, str] = {}
    for column in columns:
        for name, number in sorted(zip(column, numbers, strict=True)):
            if name:
                names.setdefault(number, name)
    return [names.get(number, "") for number in numbers]
