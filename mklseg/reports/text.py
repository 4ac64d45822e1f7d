"""Plain-text tables and JSON for the terminal."""

import json
import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any


def printable(value: object) -> str:
    """The value as text, with a question mark for each control character."""
    return "".join(char if char.isprintable() else "?" for char in str(value))


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """Lines whose first column is set left, and whose others are set right."""
    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*table, fillvalue="")]
    lines = []
    for first, *others in table:
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        lines.append("  ".join(cells).rstrip())
    return lines


def percent(rate: float | None) -> str:
    """A rate in per cent; empty if there is none."""
    return "" if rate is None else f"{100 * rate:.2f}%"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """Strict JSON: a number that is not defined becomes null."""
    return json.dumps(_finite(value), indent=1, ensure_ascii=False) + "\n"
