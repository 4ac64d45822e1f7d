import pytest

from mklseg.rows.join import find
from mklseg.support.errors import DataError


@pytest.mark.parametrize(
    ("wanted", "offered", "places"),
    [
        (["b.jpg", "a.jpg", "z.jpg"], ["a.jpg", "b.jpg"], [1, 0, -1]),
        (["b", "a.1"], ["a.1.jpg", "b.png"], [1, 0]),
        (["b.png", "a.jpg"], ["a", "b"], [1, 0]),
        (["b.png"], ["cats/a.png", "dogs/b.png"], [1]),
        (["a.png"], ["a.jpg"], [-1]),
        (["train/a.png"], ["test/a.png", "a.png"], [-1]),
        (["dose_0.5"], ["dose_0"], [-1]),
    ],
)
def test_ids_meet_across_spellings(wanted, offered, places):
    assert find(wanted, offered).tolist() == places


@pytest.mark.parametrize(
    ("wanted", "offered"),
    [(["a"], ["a.jpg", "a.png"]), (["a.png"], ["x/a.png", "y/a.png"]), (["a.jpg", "a.png"], ["a"])],
)
def test_ambiguity_is_refused(wanted, offered):
    with pytest.raises(DataError, match="write it in full"):
        find(wanted, offered)
