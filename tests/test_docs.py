"""The manual's commands run and print what it shows, its links lead somewhere, and every command explains itself."""

import csv
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from mklseg.cli import main
from mklseg.recipes.examples.__main__ import main as write_examples
from mklseg.recipes.illustrations import ILLUSTRATIONS
from mklseg.recipes.manual import is_runnable, run_page

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs/examples"
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
NUMBER = re.compile(r"(?<![\w.#-])[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?![\w.])")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def is_near(shown, printed):
    """Whether two lines have the same words, and numbers that differ as they may between processors."""
    if NUMBER.sub("0", shown).split() != NUMBER.sub("0", printed).split():
        return False
    return all(
        float(ours) == pytest.approx(float(theirs), rel=0.1, abs=0.15 if "." in theirs else 2)
        for theirs, ours in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True)
    )


def follow(page):
    """Run a page in the current folder. A close call may fall the other way, so a quarter of the lines may differ."""
    outputs = run_page(page, Path.cwd())
    shown = [(line, output.printed) for output in outputs for line in output.shown if line]
    stale = [line for line, printed in shown if not any(is_near(line, other) for other in printed)]
    assert all(output.shown for output in outputs)
    assert len(stale) <= len(shown) / 4, f"run `python -m mklseg.recipes.manual {name_of(page)}`"


def rows_of(name):
    with open(name) as file:
        return list(csv.DictReader((line for line in file if not line.startswith("#")), delimiter="\t"))


@pytest.mark.parametrize(
    ("printed", "near"),
    [("dead\t91.0%\t12", True), ("dead 70.0% 11", False), ("dead 96.2% 20", False), ("live 96.2% 11", False)],
)
def test_lines_are_compared_by_their_words_and_numbers(printed, near):
    assert is_near("dead   96.2%  11", printed) == near


@pytest.mark.parametrize("page", [page for page in PAGES if is_runnable(page) and page.parent != EXAMPLES], ids=name_of)
def test_a_page_prints_what_it_shows(run, page):
    follow(page)


def test_the_land_example_finds_the_misfiled_tiles_and_the_cloud(run):
    follow(EXAMPLES / "classify.md")
    suspects = {row["id"]: row["suggestion"] for row in rows_of("out/suspects.tsv")[:2]}
    assert suspects == {"forest/river-04.png": "river", "fields/town-07.png": "town"}
    answers = run.table("classify land/new --model out/model.npz")
    familiar = dict(zip(answers["id"], answers["familiar"], strict=True))
    assert familiar["cloud.png"] == "no"
    assert sum(name == f"{label}.png" for name, label in zip(answers["id"], answers["label"], strict=True)) >= 4


def test_the_cell_example_counts_what_was_drawn(run):
    follow(EXAMPLES / "count.md")
    truth = Counter((row["id"], row["label"]) for row in rows_of("cells/test.tsv"))
    counts = {(row["id"], row["label"]): int(row["count"]) for row in rows_of("counts.tsv")}
    assert counts == pytest.approx(truth, abs=2)


def test_the_crack_example_beats_every_threshold_on_brightness(run):
    follow(EXAMPLES / "scribbles.md")

    def pictures(folder, mode):
        return np.stack([Image.open(f"{folder}/{number}.png").convert(mode) for number in (4, 5, 6)])

    cracked = pictures("cracks/truth", "P") == 2
    grey = pictures("cracks/images", "L")

    def iou(marked):
        return (marked & cracked).sum() / (marked | cracked).sum()

    ours = iou(pictures("labelled", "P") == 2)
    assert ours > 0.7
    assert ours > 0.1 + max(iou(grey < level) for level in range(256))


def test_an_example_replaces_no_file_of_the_users(run):
    runner = CliRunner()
    assert [runner.invoke(write_examples, ["leaves"]).exit_code for _ in range(2)] == [0, 0]
    Path("leaves/train.tsv").write_text("mine")
    assert runner.invoke(write_examples, ["leaves"]).exit_code == 1
    assert Path("leaves/train.tsv").read_text() == "mine"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        target, _, anchor = link.partition("#")
        yield (page.parent / target).resolve() if target else page, anchor


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def test_every_picture_is_shown_and_can_be_made_again():
    shown = {target for page in PAGES for target, _ in links(page) if target.suffix == ".jpg"}
    made = {ROOT / "docs/images" / name for pictures in ILLUSTRATIONS.values() for name in pictures}
    assert shown == made == set((ROOT / "docs/images").iterdir())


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
