"""A damaged archive is never read as if it were whole, and a redirection never costs a file."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from mklseg.files.archive import read_archive, write_archive
from mklseg.files.serialiser import HalfPrecision, deserialise, serialise
from mklseg.support.errors import DataError, OptionError
from mklseg.support.stored import stored

MKLSEG = f"'{sys.executable}' -m mklseg"


def contents(name):
    archive = read_archive(name)
    return archive.meta, {member: array.tolist() for member, array in archive.arrays.items()}


@pytest.mark.parametrize("compress", [False, True])
def test_no_flipped_bit_changes_what_is_read(run, compress):
    with write_archive("whole.npz", "features", {"note": 1}, compress) as writer:
        writer.update({"ids": ["a", "b"], "x": np.eye(2), "mirror/x": [1, 0]})
    whole = Path("whole.npz").read_bytes()
    rng = np.random.default_rng(0)
    refused = 0
    for place in range(len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        Path(f"{place}.npz").write_bytes(damaged)
        try:
            assert contents(f"{place}.npz") == contents("whole.npz")
        except DataError:
            refused += 1
    assert refused > len(whole) / 3


def test_renaming_a_class_and_its_attribute_keeps_files_readable(run):
    @stored("features.example", "size", weights="weights")
    @dataclass
    class Before:
        size: tuple
        weights: dict

    packed = serialise(Before((3, 4), {"a/b": HalfPrecision(np.array([1e-7, 3e-7], np.float32))}))
    with write_archive("m.npz", "model", {"tree": packed.tree}) as writer:
        writer.update(packed.arrays)

    @stored("features.example", "size", weights="coefficients")
    @dataclass
    class After:
        coefficients: dict
        size: tuple

    found = deserialise(read_archive("m.npz"))
    assert isinstance(found, After) and found.size == (3, 4)
    assert found.coefficients["a/b"] == pytest.approx([1e-7, 3e-7], rel=1e-3)


def test_only_marked_classes_are_stored_or_built(run):
    with pytest.raises(OptionError, match="cannot hold"):
        serialise(Path())
    with write_archive("m.npz", "model", {"tree": ["os.system", {"command": "true"}]}):
        pass
    with pytest.raises(DataError, match="damaged"):
        deserialise(read_archive("m.npz"))


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_appending_keeps_the_log(run, blobs, name):
    Path("log").write_text("earlier\n")
    subprocess.run(f"{MKLSEG} inspect train.tsv -o {name} >> log", shell=True, check=True)
    assert Path("log").read_text().startswith("earlier\nlabels")


def test_an_archive_can_be_appended_to_an_empty_file(run, blobs):
    subprocess.run(f"{MKLSEG} features a.csv >> f.npz", shell=True, check=True)
    assert np.load("f.npz")["a"] == pytest.approx(blobs[0][:, :3])


@pytest.mark.parametrize("line", ["kernels - -o f.npz < f.npz", "kernels f.npz >> f.npz"])
def test_a_redirected_input_is_not_replaced(run, blobs, line):
    run("features a.csv -o f.npz")
    before = Path("f.npz").read_bytes()
    done = subprocess.run(f"{MKLSEG} {line}", shell=True, capture_output=True, text=True)
    assert done.returncode == 2 and "also an input" in done.stderr
    assert Path("f.npz").read_bytes() == before
