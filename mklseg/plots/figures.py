"""Charts, drawn with Matplotlib."""

import io
import threading
import warnings
from collections.abc import Iterator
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
