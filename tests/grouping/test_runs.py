import numpy as np
import pytest
from skimage.measure import label

from mklseg.grouping.hierarchy import watershed
from mklseg.grouping.runs import Runs


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (23, 31), (700, 400)])
def test_the_parts_of_runs_equal_scikit_images(shape):
    labels = np.random.default_rng(0).integers(3, size=shape)
    runs = Runs.of(labels)
    assert np.array_equal(runs.painted(runs.labels), labels)
    assert np.array_equal(runs.painted(runs.parts()), label(labels, background=-1, connectivity=1) - 1)
    assert np.array_equal(runs.places(runs.labels == 1), np.flatnonzero(labels == 1))


@pytest.mark.parametrize("shape", [(1, 7), (7, 1), (11, 13)])
def test_the_watershed_equals_a_walk_downhill_over_plateaus(shape):
    relief = np.random.default_rng(0).integers(4, size=shape).astype(np.float32)

    def minimum(y, x):
        steps = [(y, x), (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)]
        _, row, column = min((relief[v, u], v, u) for v, u in steps if 0 <= v < shape[0] and 0 <= u < shape[1])
        return y * shape[1] + x if (row, column) == (y, x) else minimum(row, column)

    assert watershed(relief).ravel().tolist() == [minimum(y, x) for y, x in np.ndindex(shape)]
