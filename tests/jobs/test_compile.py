"""`mklseg compile`, and the list of loops that it works through. `make loops` brings that list up to date."""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from numba.core.sigutils import normalize_signature

import mklseg
from mklseg.cli import main
from mklseg.jobs import compile as job

PACKAGE = Path(mklseg.__file__).parent
LOOP = re.compile(r"^@(?:compiled|vectorised)\ndef (\w+)", re.MULTILINE)


def test_the_list_has_every_loop_and_no_other():
    defined = set()
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        defined |= {(module, name) for name in LOOP.findall(path.read_text("utf-8"))}
    assert {(module, name) for module, loops in job.listed_loops().items() for name, _ in loops} == defined


def test_each_listed_signature_fits_its_loop():
    for module, loops in job.listed_loops().items():
        for name, types in loops:
            loop = getattr(importlib.import_module(module), name)
            assert len(normalize_signature(types)[0]) == len(inspect.signature(loop.py_func).parameters), name


@pytest.fixture
def few_loops(run, monkeypatch):
    """Only one module's loops, which compile quickly."""
    loops = {name: own for name, own in job.listed_loops().items() if name == "mklseg.grouping.trees"}
    monkeypatch.setattr(job, "listed_loops", lambda: loops)


def test_what_was_compiled_ahead_is_loaded(few_loops, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    assert "loops are ready, under cache" in CliRunner().invoke(main, ["compile"]).output
    script = """
import numpy as np
from mklseg.grouping.trees import _hand_down
_hand_down(np.array([[0, 1]]), 2, np.arange(3))
print(bool(_hand_down.stats.cache_hits), bool(_hand_down.stats.cache_misses))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def test_a_cache_that_cannot_be_written_is_an_error(few_loops, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", "file")
    result = CliRunner().invoke(main, ["compile"])
    assert result.exit_code == 1 and "cannot be saved" in result.output
