"""The manual's commands run, its links lead somewhere, and every command explains itself."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest

from mklseg.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]
FILES = {"kernels": "blobs", "regress": "blobs", "segment": "shapes", "detect": "shapes"}
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.stem)
def test_the_commands_run(run, page, request):
    made = request.getfixturevalue(FILES.get(page.stem, "album"))
    if page.stem == "kernels":
        np.savez("grams.npz", ids=[f"r{row}" for row in range(90)], linear=made[0] @ made[0].T)
    run.write("points.tsv", "x y", [(k, 2 * k + k % 2) for k in range(20)])
    done = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", blocks(page, "sh")], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


def test_the_python_runs(run, capsys):
    exec(blocks(ROOT / "docs/python.md", "python"), {})
    assert float(capsys.readouterr().out.split()[0]) > 0.9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / target).exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()


def commands(group=main, path=()):
    yield " ".join(path)
    for name in group.list_commands(None) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(None, name), (*path, name))


@pytest.mark.parametrize("path", list(commands()))
def test_every_help_has_an_example(run, path):
    assert re.search(r"Examples?:\n +mklseg ", run(f"{path} --help"))


@pytest.mark.parametrize(
    ("words", "wanted"),
    [("seg", "plain,segment"), ("segment run --method nc", "plain,ncut"), ("classify x --model m", "file,m")],
)
def test_the_shell_completes(words, wanted):
    asked = {
        "_MKLSEG_COMPLETE": "bash_complete",
        "COMP_WORDS": f"mklseg {words}",
        "COMP_CWORD": str(len(words.split())),
    }
    assert subprocess.check_output(["mklseg"], env=ENVIRONMENT | asked, text=True).strip() == wanted
