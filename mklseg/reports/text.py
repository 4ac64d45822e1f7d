"""Plain-text tables and JSON for the terminal."""

import json
import math
from collections.abc import Sequence
from typing import Any


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """Lines whose first column is set left, and whose others are set right."""
    cells = [["".join(c if c.isprintable() else "?" for c in str(cell)) for cell in row] for row in rows]
    widths = [max(len(row[k]) for row in cells if k < len(row)) for k in range(max(map(len, cells), default=0))]
    return [
        "  ".join(c.rjust(widths[k]) if k else c.ljust(widths[k]) for k, c in enumerate(row)).rstrip() for row in cells
    ]


def percent(rate: float | None) -> str:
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
