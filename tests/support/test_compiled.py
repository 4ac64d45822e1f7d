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


def tripled(before="", cache="cache"):
    """The loop's result in a new process, and whether it came from the cache."""
    script = f"{before}\nfrom loop import triple\nprint(triple(7), bool(triple.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], os.path.abspath("home"))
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


def test_the_cache_outlasts_new_time_stamps_and_falls_back_on_the_home_folder(run):
    Path("loop.py").write_text(LOOP)
    Path("__pycache__").touch()  # so that not even root can make the folder
    assert tripled(cache="") == "21 False"
    assert list(Path("home").rglob("*.nbc"))
    os.utime("loop.py", (0, 0))
    assert tripled(cache="") == "21 True"


@pytest.mark.parametrize("change", ["del appdirs.user_cache_dir", "compiler.CompileResult._reduce = 0"])
def test_other_internals_only_cost_time(run, change):
    Path("loop.py").write_text(LOOP)
    assert tripled(f"from numba.core import compiler\nfrom numba.misc import appdirs\n{change}") == "21 False"
