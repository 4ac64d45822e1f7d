"""Charts, drawn with Matplotlib."""

import io
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mklseg.grouping.trees import RegionTree

_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_LOCK = threading.Lock()  # styles are global


@contextmanager
def chart(width: float, height: float) -> Iterator[Any]:
    """Axes, in a style under which a `$` in a name stays text."""
    with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield Figure((width, height), layout="constrained").subplots()


def rendered(axes: Any) -> Image.Image:
    """Call inside `chart`."""
    axes.figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return Image.open(buffer).convert("RGB")


def dendrogram(tree: RegionTree) -> Image.Image:
    """The last 60 clusters, each with its size."""
    from scipy.cluster import hierarchy

    tree = tree.pruned(60)
    with chart(9, 4) as axes:
        if tree.count > 1:
            steps = np.column_stack([tree.merges, tree.heights, tree.totals(np.ones((tree.count, 1)))[tree.count :]])
            sizes = list(map(str, np.bincount(tree.leaves.ravel())))
            hierarchy.dendrogram(steps, labels=sizes, ax=axes, link_color_func=lambda _: "C0", leaf_rotation=90)
        axes.set(xlabel="clusters, by size", ylabel="height of the merge")
        return rendered(axes)


def strips(values: Mapping[str, Sequence[float]], label: str) -> Image.Image:
    """A row for each method, with a dot for each split and a bar at the mean."""
    with chart(8, 0.9 + 0.27 * len(values)) as axes:
        for row, figures in enumerate(values.values()):
            axes.plot(figures, row + np.linspace(-0.15, 0.15, len(figures) + 2)[1:-1], "o", color="C0", alpha=0.5, ms=4)
            axes.plot([np.mean(figures)] * 2, [row - 0.3, row + 0.3], color="black")
        axes.set(yticks=range(len(values)), yticklabels=list(values), xlabel=label, ylim=(len(values) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
        return rendered(axes)


def heat_map(
    values: np.ndarray, rows: Sequence[str], columns: Sequence[str], labels: tuple[str, str, str]
) -> Image.Image:
    """`labels` name the rows, the columns and the values. Beyond 120 rows, their names are left out."""
    step = 0.3 if max(values.shape) <= 25 else 0.085
    with chart(min(3 + max(step * len(columns), 4), 11.5), min(2 + step * len(rows), 10.5)) as axes:
        axes.figure.colorbar(
            axes.imshow(values, cmap="Blues", aspect="auto", interpolation="nearest"), label=labels[2], fraction=0.03
        )
        for axis, names in ((axes.yaxis, rows), (axes.xaxis, columns)):
            if len(names) <= 120:
                style = {"fontsize": 9 if len(names) <= 25 else 5.5, "rotation": 90 * (axis is axes.xaxis)}
                axis.set_ticks(range(len(names)), [name[:30] for name in names], **style)
        axes.set(ylabel=labels[0], xlabel=labels[1])
        return rendered(axes)


def curves(lines: Mapping[str, tuple[Sequence[float], Sequence[float]]], **settings: Any) -> Image.Image:
    with chart(6.5, 4) as axes:
        drawn = [
            axes.plot(*line, marker="o" * (len(line[0]) < 3), lw=1.5 if len(lines) <= 20 else 0.5)[0]
            for line in lines.values()
        ]
        if len(lines) <= 20:  # a legend hides names that start with an underscore
            axes.legend(drawn, [f" {name[:40]}" for name in lines], frameon=False, fontsize=8)
        axes.set(**settings)
        axes.grid(alpha=0.3)
        return rendered(axes)
