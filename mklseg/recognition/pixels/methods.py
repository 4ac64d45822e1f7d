"""Trains a labeller by either method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mklseg.recognition.pixels.examples import Example, Tools, Trained
from mklseg.recognition.pixels.objects import Rims
from mklseg.recognition.pixels.parsing import train_parser
from mklseg.recognition.pixels.training import train_pixels
from mklseg.support.errors import DataError
from mklseg.support.threads import each

Method = Callable[[Sequence[Example], int, Tools, int], Trained]  # from examples, the number of classes, and a seed
METHODS: dict[str, Method] = {"pixels": train_pixels, "regions": train_parser}
_LEAST_CORE = 0.08  # as a share of the area of a small object


def _object_sizes(example: Example) -> list[tuple[int, int]]:
    """Each object's class and area."""
    from scipy import ndimage

    if example.mask is None or example.instances is None:
        return []
    mask = example.mask()
    instances = example.instances()
    sizes = []
    for number, window in enumerate(ndimage.find_objects(instances), 1):
        labels = mask[window][instances[window] == number] if window else np.empty(0, int)
        if (labels >= 0).any():
            sizes.append((int(np.bincount(labels[labels >= 0]).argmax()), len(labels)))
    return sizes


def _marked_mask(example: Example, rims: Rims, count: int) -> np.ndarray:
    assert example.mask and example.instances
    return rims.marked(example.mask(), example.instances(), count)


def train_with_rims(
    method: Method, examples: Sequence[Example], count: int, tools: Tools, seed: int
) -> tuple[Trained, Rims]:
    """Also learn where the examples' instances end. The held-out figures count rims with their classes."""
    sizes = [size for own in each(_object_sizes, examples) for size in own]
    if not sizes:
        raise DataError("the instance masks show no object of any class")
    labels, areas = np.array(sizes).T
    rims = Rims(tuple(np.unique(labels).tolist()), int(_LEAST_CORE * np.percentile(areas, 20)) + 1)
    marked = [replace(one, mask=partial(_marked_mask, one, rims, count)) if one.instances else one for one in examples]
    trained = method(marked, count + len(rims.classes), tools, seed)
    tables = {}
    for group, table in trained.tables.items():
        joined = rims.joined(rims.joined(table[:, :-1]).T).T
        tables[group] = np.pad(joined, ((0, 0), (0, 1)))
    return replace(trained, tables=tables), rims
