"""Reports, as a browser shows them."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mklseg.jobs.evaluate.boxes import score_boxes
from mklseg.jobs.report import write_report
from mklseg.metrics.boxes import Boxes
from mklseg.reports.report import Study
from mklseg.reports.runs import Results, Run
from mklseg.reports.sections.rows import Suspect

NAMES = ["<script>document.title='hit'</script>", "$x_{$", "=a_b & c|d"]
PROBE = """<script>onload = () => document.body.dataset.facts = encodeURIComponent(JSON.stringify({
title: document.title, text: document.body.innerText,
widths: [...document.images].map(image => image.naturalWidth),
overflow: document.documentElement.scrollWidth > innerWidth}))</script>"""


@pytest.fixture
def results(run, album):
    run.write("all.tsv", "id label", [(name, NAMES[(k // 8 + (k % 8 == 0)) % 3]) for k, (name, _) in enumerate(album)])
    run("split all.tsv --repeats 2 -o r")
    run("features photos -c fast -o f.npz")
    for split in ("r/01", "r/02"):
        for method, options in (("average", "--combine average"), ("default", "--weights per-class")):
            run(f"train-mkl f.npz --labels {split}/train.tsv --target label -C 10 {options} -o m.npz")
            run(f"classify f.npz --model m.npz --only {split}/test.tsv -o p.tsv")
            run(f"evaluate classes p.tsv --truth {split}/test.tsv --json -o {split}/{method}.json")
        run(f"inspect m.npz --json -o {split}/default.weights")


def shown(page):
    from urllib.parse import unquote

    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    assert not re.search(r'(src|href)="(?!data:)', page)
    Path("page.html").write_text(page + PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --user-data-dir=profile --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    dom = subprocess.run(
        [browser, *flags.split(), Path("page.html").resolve().as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    facts = json.loads(unquote(re.search(r'data-facts="([^"]*)"', dom)[1]))
    assert all(facts["widths"]) and not facts["overflow"]
    return facts


def test_names_stay_text_in_the_page(run, results):
    facts = shown(run("report r --images photos"))
    assert all(text in facts["text"] for text in ("mklseg report r --images photos", "24 images", "2 splits", "± is"))
    assert facts["title"] == "mklseg results" and len(facts["widths"]) >= 5
    assert all(
        text in facts["text"] for text in (*NAMES, "Confusion matrix", "mistakes", "Convergence", "Weights by class")
    )


def test_tables_escape_names(run, results):
    assert r"=a\_b \& c\|d" in run("report r --format markdown")
    run("report r -o t.tex")
    tables = Path("t.tex").read_text()
    assert r"\$x\_\{\$" in tables and "<" not in tables and r"\hline" not in tables
    assert tables.count(r"\toprule") == tables.count(r"\caption{") == tables.count(r"\end{table}") > 3


def test_detections_and_segmentations_are_drawn(run, shapes):
    run.write("found.tsv", "id label x0 y0 x1 y1 score", shapes[16:])
    run("evaluate boxes found.tsv --truth test.tsv --json -o r/boxes.json")
    run("evaluate regions masks --truth masks --only test.tsv --json -o r/regions.json")
    run("evaluate pixels masks --truth masks --only test.tsv --json -o r/pixels.json")
    shutil.rmtree("masks")
    charts, detections, triples = 2, 8, 2 * 6 * 3
    assert len(shown(run("report r --images scenes"))["widths"]) == charts + detections + triples


def test_results_in_memory_cover_every_split_and_method(run):
    square = np.array([[0.0, 0, 10, 10]])
    truth = Boxes(np.array([0]), np.array([0]), square)

    def detected(shift):
        return score_boxes(["a"], ["cell"], replace(truth, corners=square + shift, scores=np.ones(1)), truth)

    shifts = {"average": (9, 9), "default": (0, 9)}
    runs = [Run(method, str(k), detected(shift)) for method in shifts for k, shift in enumerate(shifts[method])]
    write_report("r.md", Results(runs), Study(), suspects=[Suspect("a", "cat", "dog", 0.9)])
    tables = Path("r.md").read_text()
    assert "By class: default" in tables and "| cell | 50.00% |" in tables and "| cell | 0.00 | 50.00 |" in tables
    assert "| a | cat | dog | 0.90 |" in tables
