"""Inputs that need no labels: two of scikit-image's photographs, and points on two lines."""

import numpy as np

from mklseg.files.photographs import photographs
from mklseg.files.text import format_table
from mklseg.recipes.examples.writing import Files


def files() -> Files:
    """coffee.png (Rachel Michetti, CC0), coins.png (Brooklyn Museum, no known restrictions) and points.tsv."""
    found = photographs()
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 40)
    y = np.where(np.arange(40) % 2, 0.5 * x, 20 - x) + rng.normal(0, 0.1, 40)
    return {
        "coffee.png": found["coffee"].reduce(2),
        "coins.png": found["coins"],
        "points.tsv": format_table(["x", "y"], np.column_stack([x, y]).round(2).tolist()),
    }
