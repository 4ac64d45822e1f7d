from collections import Counter

import numpy as np
import pytest

from mklseg.rows.splitting import NEITHER, TEST, TRAIN, Examples, two_parts


def scenes(rng, grouped):
    """200 images: most show `common`, a few `rare` or `odd` as well, and a tenth nothing."""
    labels = [["common"]] * 150 + [["common", "rare"]] * 24 + [["odd"]] * 6 + [[]] * 20
    return Examples(labels, rng.permutation(200) // 4 if grouped else np.arange(200), several=True)


@pytest.mark.parametrize("seed", range(5))
def test_a_count_for_boxes_is_in_all_and_balanced(seed):
    rng = np.random.default_rng(seed)
    examples = scenes(rng, grouped=False)
    parts = two_parts(examples, 20, 50, rng)
    assert Counter(parts.tolist()) == {TRAIN: 20, TEST: 50, NEITHER: 130}
    trained = Counter(label for row in np.flatnonzero(parts == TRAIN) for label in examples.labels[row] or [""])
    assert trained["rare"] >= 7 and trained["odd"] == 3 and trained[""] == 2


@pytest.mark.parametrize("sizes", [(20, None), (None, 40), (0.3, 40), (0.5, None)])
def test_no_group_of_scenes_is_divided(sizes):
    rng = np.random.default_rng(0)
    examples = scenes(rng, grouped=True)
    parts = two_parts(examples, *sizes, rng)
    assert {TRAIN, TEST} <= set(parts.tolist())
    assert all(len(set(parts[examples.groups == group])) == 1 for group in range(50))
