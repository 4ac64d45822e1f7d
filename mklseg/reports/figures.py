"""Charts, drawn with Matplotlib. Those for reports are SVG."""

import io
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from mklseg.reports.text import printable

if TYPE_CHECKING:
    from mklseg.grouping.trees import RegionTree

_STYLE: Any = {
    "text.parse_math": False,  # a `$` in a name stays text
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ef",
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "mklseg",  # the same bytes every time
}
_ACCENT = "#1f5fbf"
_MOST_NAMED = 20  # lines in a legend
_LOCK = threading.Lock()  # styles are global

Line = tuple[Sequence[float], Sequence[float]]


@contextmanager
def _chart(width: float, height: float) -> Iterator[Any]:
    """Axes of this size in inches. Matplotlib loads only now."""
    import matplotlib
    from matplotlib.figure import Figure

    with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield Figure((width, height), layout="constrained").subplots()


def _svg(axes: Any) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _short(name: str) -> str:
    return printable(name)[:40]


def _line_style(number: int) -> dict[str, Any]:
    """Ten colours, then the same ones dashed."""
    return {"color": f"C{number % 10}", "linestyle": "-" if number % 20 < 10 else "--"}


def _legend(axes: Any, lines: Sequence[Any], names: Sequence[str]) -> None:
    spaced = [f" {_short(name)}" for name in names]  # a legend hides names that start with an underscore
    axes.figure.legend(lines, spaced, loc="outside right upper", frameon=False, fontsize=9)


def dendrogram(tree: "RegionTree") -> Image.Image:
    """The last 60 clusters, each with its size."""
    from scipy.cluster import hierarchy

    tree = tree.pruned(60)
    buffer = io.BytesIO()
    with _chart(9, 4) as axes:
        if tree.count > 1:
            leaf_counts = tree.totals(np.ones((tree.count, 1)))[tree.count :]
            steps = np.column_stack([tree.merges, tree.heights, leaf_counts])
            sizes = [str(size) for size in np.bincount(tree.leaves.ravel())]
            hierarchy.dendrogram(steps, labels=sizes, ax=axes, link_color_func=lambda _: "C0", leaf_rotation=90)
        axes.set(xlabel="clusters, by size", ylabel="height of the merge")
        axes.figure.savefig(buffer, format="png", dpi=130)
    return Image.open(buffer).convert("RGB")


def strips(values: Mapping[str, Sequence[float]], intervals: Sequence[Sequence[float]], label: str) -> bytes:
    """A row for each method, with a dot for each split, a bar at the mean, and a band for its interval."""
    with _chart(8.5, 0.8 + 0.36 * len(values)) as axes:
        for row, (scores, interval) in enumerate(zip(values.values(), intervals, strict=True)):
            offsets = np.linspace(-0.2, 0.2, len(scores) + 2)[1:-1]
            axes.fill_between(interval, row - 0.3, row + 0.3, color=_ACCENT, alpha=0.13, linewidth=0)
            axes.plot(scores, row + offsets, "o", color=_ACCENT, alpha=0.7, markersize=4)
            axes.vlines(np.mean(scores), row - 0.3, row + 0.3, color="black")
        axes.set_yticks(range(len(values)), [_short(name) for name in values])
        axes.set(xlabel=label, ylim=(len(values) - 0.5, -0.5))
        axes.grid(axis="x")
        return _svg(axes)


def learning_curves(points: Mapping[str, np.ndarray], xlabel: str, ylabel: str) -> bytes:
    """A line for each method, through its points, (sizes, 4): the size, the mean, and the interval's ends."""
    with _chart(8.5, 4) as axes:
        lines = []
        for number, own in enumerate(points.values()):
            sizes, means, lows, highs = own.T
            lines += axes.plot(sizes, means, marker="o", markersize=4, **_line_style(number))
            axes.fill_between(sizes, lows, highs, color=lines[-1].get_color(), alpha=0.1, linewidth=0)
        _legend(axes, lines, list(points))
        axes.set(
            xlabel=xlabel, ylabel=ylabel, xticks=np.unique([size for own in points.values() for size in own[:, 0]])
        )
        axes.grid()
        return _svg(axes)


def heat_map(values: np.ndarray, rows: Sequence[str], columns: Sequence[str], label: str) -> bytes:
    """Shades for `values`, (rows, columns), whose name is `label`. Beyond 120 rows, their names are left out."""
    step = 0.3 if max(values.shape) <= 25 else 0.1
    width = min(3 + max(step * len(columns), 4), 10.5)
    with _chart(width, min(2 + step * len(rows), 12.5)) as axes:
        shades = axes.imshow(values, cmap="Blues", aspect="auto", interpolation="none")
        axes.figure.colorbar(shades, label=label, fraction=0.03)
        for axis, names, rotation in ((axes.yaxis, rows, 0), (axes.xaxis, columns, 90)):
            if len(names) <= 120:
                size = 9 if len(names) <= 25 else 6
                axis.set_ticks(range(len(names)), list(map(_short, names)), fontsize=size, rotation=rotation)
        return _svg(axes)


def curves(lines: Mapping[str, Line], **settings: Any) -> bytes:
    """Lines by name, each with its x and y values. `settings` go to the axes."""
    named = len(lines) <= _MOST_NAMED
    with _chart(8, 4.4) as axes:
        drawn = []
        for number, (x, y) in enumerate(lines.values()):
            marker = "o" if len(set(x)) < 3 else ""
            drawn += axes.plot(x, y, marker=marker, linewidth=1.6 if named else 0.5, **_line_style(number))
        if named:
            _legend(axes, drawn, list(lines))
        axes.set(**settings)
        axes.grid()
        return _svg(axes)


def scatter(points: np.ndarray) -> bytes:
    """Predicted against true values, (rows, 2), with the line on which they would be equal."""
    with _chart(5, 4.6) as axes:
        ends = [points.min(), points.max()]
        axes.plot(ends, ends, color="#8a93a3", linewidth=1)
        axes.plot(*points.T, "o", color=_ACCENT, alpha=0.45, markersize=4, markeredgewidth=0)
        axes.set(xlabel="true", ylabel="predicted")
        axes.grid()
        return _svg(axes)
