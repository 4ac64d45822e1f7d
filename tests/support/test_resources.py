import pytest

from mklseg.support import resources
from mklseg.support.errors import DataError


@pytest.fixture(autouse=True)
def everything_spills(monkeypatch):
    monkeypatch.setattr(resources, "_folder", None)
    monkeypatch.setattr(resources, "spills", lambda size: True)


def test_work_goes_on_after_the_last_outputs_folder_is_removed(tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    resources.spill_into(folder)
    folder.rmdir()
    resources.require("training", "use fewer rows", disk=1)
    assert resources.zeros((3, 3), float).sum() == 0


def test_a_relative_folder_stays_where_it_was(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path)
    resources.spill_into((tmp_path / "out").relative_to(tmp_path))
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(DataError, match="of disk in") as refusal:
        resources.require("training", "use fewer rows", disk=1e30)
    assert str(tmp_path / "out") in str(refusal.value)
