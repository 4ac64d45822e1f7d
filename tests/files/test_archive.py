import zipfile

import numpy as np
import pytest

from mklseg.files.archive import read_archive, write_archive


@pytest.mark.parametrize("appended", [False, True])
def test_members_that_grow_by_turns_make_an_ordinary_npz(tmp_path, appended):
    rng = np.random.default_rng(0)
    arrays = {"größe": rng.random((5, 3)).astype(np.float16), "wide": rng.random((5, 4000))}
    path = tmp_path / "a.npz"
    with open(path, "ab") as stream:
        name = f"/dev/fd/{stream.fileno()}" if appended else str(path)
        with write_archive(name, "features", {}, seekable=True) as writer:
            writer.add("before", [1, 2])
            members = {key: writer.reserve(key, array.shape, array.dtype) for key, array in arrays.items()}
            for row in range(5):
                for key, member in members.items():
                    member.write(arrays[key][row].tobytes())
    with zipfile.ZipFile(path) as plain:
        assert plain.testzip() is None
    with np.load(path) as numpys:
        for reader in (numpys, read_archive(str(path))):
            assert reader["before"].tolist() == [1, 2]
            assert all(np.array_equal(reader[key], array) for key, array in arrays.items())
