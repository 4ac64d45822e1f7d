import numpy as np
import pytest

from mklseg.files.archive import read_archive, write_archive
from mklseg.files.sources import read_source
from mklseg.files.tables.labels import read_labels
from mklseg.support.errors import DataError


def test_an_archive_is_plain_aligned_and_mapped(tmp_path):
    path, values = str(tmp_path / "a.npz"), np.arange(12, dtype=np.float32).reshape(3, 4)
    with write_archive(path, "features", {"note": "é"}) as writer:
        writer.update({"ids": ["a", "é b"], "größe": values})
    archive = read_archive(path)
    assert (np.load(path)["größe"] == values).all() and (archive["größe"] == values).all()
    assert archive["größe"].ctypes.data % 64 == 0 and not archive["größe"].flags.owndata
    assert archive.meta == {"kind": "features", "version": 2, "note": "é"}


def test_damaged_archives_are_refused(tmp_path):
    path = tmp_path / "a.npz"
    with write_archive(str(path), "features", {}) as writer:
        writer.add("x", np.zeros(100))
    whole = path.read_bytes()
    for content in [whole * 2, *(whole[:end] for end in range(0, len(whole) - 1, 37))]:
        path.write_bytes(content)
        with pytest.raises(DataError, match=r"a\.npz"):
            read_archive(str(path))
    np.savez(path, x=np.array([{}]))
    with pytest.raises(DataError, match="Python objects"):
        read_archive(str(path))


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "a.npz").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_archive(str(path), "features", {}) as writer:
        writer.add("x", np.zeros(100))
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


@pytest.mark.parametrize(
    "content",
    [
        "id\tlabel\na b/é.jpg\tNA\nc.jpg\t007\n",
        "\ufeffID,Label\r\na b\\é.jpg,NA\r\n\r\n./c.jpg,007",
        'My birds\n\nid;label;\n"a b/e\u0301.jpg";NA;\n;;\nc.jpg; 007 ;\n',
        "# made by hand\nlabel|file\nNA|a b/é.jpg\n007|c.jpg\n",
        "a b/é.jpg,NA\nc.jpg,007\n",
    ],
)
def test_label_files_as_people_save_them(tmp_path, content):
    (path := tmp_path / "l.csv").write_bytes(content.encode())
    labels = read_labels(str(path))
    assert (labels.ids, labels.column("label")) == (["a b/é.jpg", "c.jpg"], ["NA", "007"])


@pytest.mark.parametrize(
    "content", ["id,x,y,label\na,1.5,?,1\nb,2,3,0\n", "Title\nID;x;note;y;Label\na;1,5;hi;;1\n\nb;2;ho;3;0\n"]
)
def test_tables_as_people_save_them(tmp_path, content):
    (path := tmp_path / "t.csv").write_text(content)
    source = read_source(str(path))
    assert source.ids == ["a", "b"]
    np.testing.assert_array_equal(source.channels["t"].values, [[1.5, np.nan], [2, 3]])
