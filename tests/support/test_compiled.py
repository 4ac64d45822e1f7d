"""Whatever happens to the cache of compiled loops, or to Numba's internals, the results stay right."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LOOP = """
from mklseg.support.compiled import compiled

@compiled
def triple(x):
    return 3 * x
"""


def tripled(before=""):
    """The loop's result in a new process, and whether it came from the cache."""
    script = f"{before}\nfrom loop import triple\nprint(triple(7), bool(triple.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": os.path.abspath("cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()


def test_a_damaged_or_stale_entry_is_compiled_again(run):
    Path("loop.py").write_text(LOOP)
    assert tripled() == "21 False"
    (entry,) = Path("cache").rglob("*.nbc")
    flipped = bytearray(entry.read_bytes())
    flipped[len(flipped) // 3] ^= 1
    for damaged in (b"", flipped):
        entry.write_bytes(damaged)
        assert tripled() == "21 False"
    assert tripled() == "21 True"
    Path("loop.py").write_text(LOOP.replace("3 * x", "30 * x"))
    assert tripled() == "210 False"


@pytest.mark.parametrize("change", ["del caching.CompileResultCacheImpl", "caching.CompileResultCacheImpl.reduce = 0"])
def test_other_internals_only_cost_time(run, change):
    Path("loop.py").write_text(LOOP)
    assert tripled(f"from numba.core import caching\n{change}") == "21 False"
