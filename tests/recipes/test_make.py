"""The Makefile and the recipes behind it."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from click.testing import CliRunner

from mklseg.recipes import classifiers

MAKEFILE = Path(__file__).parents[2] / "Makefile"


def make(*arguments, code=0):
    """Run Make in the test's folder, with this interpreter's environment and no set-up."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("MAKE", "MFLAGS"))} | {
        "no_proxy": "127.0.0.1"
    }
    Path("pyproject.toml").touch()
    shutil.copy(MAKEFILE, "Makefile")
    Path("ready").touch()
    command = ["make", f"VENV={sys.prefix}", "READY=ready", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_demo_beats_chance_by_far(run):
    line = next(line for line in make("demo").splitlines() if line.startswith("mean class accuracy"))
    assert float(line.split()[-1].rstrip("%")) > 50


def test_make_schedules_the_experiment_that_the_command_runs(run, album):
    folder = shutil.move("photos", "Zoë's $photos (1)")
    Path("c.toml").write_text('[channels.a]\ndescriptor = "phog"\n')
    arguments = (f"DATA={folder}", "CONFIG=c.toml", "TRAIN=4", "TEST=4", "SPLITS=2", "METHODS=default single@a")
    arguments += ("OPTIONS=--penalty l1 -C 10", "SHARDS=2", "OUT=made")
    assert make("prepare", *arguments).splitlines()[::2] == [
        "features/1 features/2",
        "kernels/1 kernels/2",
        "split/1 split/2",
    ]
    assert "mean kernel weights" in make("-j2", "caltech101", *arguments)
    assert make("prepare", *arguments) == ""
    line = "experiment -c c.toml --train 4 --test 4 --repeats 2 --methods default,single@a -o direct"
    run(line, folder, "--options", "--penalty l1 -C 10")
    assert Path("made/summary.txt").read_text() == Path("direct/summary.txt").read_text()
    assert "nearest known one is 'average'" in make("experiment", *arguments, "METHODS=avrage", code=2)


@pytest.fixture
def server(run):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=os.getcwd())) as http:
        threading.Thread(target=http.serve_forever).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_the_download_is_checked(album, server):
    with tarfile.open(fileobj=(inner := io.BytesIO()), mode="w:gz") as tar:
        tar.add("photos", "101_ObjectCategories")
    with zipfile.ZipFile("c.zip", "w") as outer:
        outer.writestr("caltech-101/101_ObjectCategories.tar.gz", inner.getvalue())
    arguments = ("caltech101", "CONFIG=thumbnail", "SPLITS=1", "TRAIN=4", "TEST=4", "METHODS=nearest")
    assert "checksum" in make(*arguments, f"DOWNLOAD=--url {server}/c.zip", code=2)
    assert not list(Path("data/caltech101").iterdir())
    checksum = hashlib.sha256(Path("c.zip").read_bytes()).hexdigest()
    assert "mean class accuracy" in make(*arguments, f"DOWNLOAD=--url {server}/c.zip --sha256 {checksum}")


def test_ratings_from_parts_and_landmarks(run, album):
    run.write(
        "boxes.tsv",
        "id label x0 y0 x1 y1",
        [(name, part, x, 0, x + 70, 99) for name, _ in album for part, x in (("eye", 0), ("mouth", 70))],
    )
    run.write("marks.tsv", "id x", [(name, row + row % 2 / 4) for row, (name, _) in enumerate(album)])
    for name, start in (("train.tsv", 0), ("test.tsv", 1)):
        run.write(name, "id rating", [(album[row][0], row / 2) for row in range(start, 24, 2)])
    text = make(
        "ratings",
        "DATA=photos",
        "BOXES=boxes.tsv",
        "LANDMARKS=marks.tsv",
        "TRAIN_LIST=train.tsv",
        "TEST_LIST=test.tsv",
        "TARGET=rating",
    )
    assert float(next(line for line in text.splitlines() if line.startswith("correlation")).split()[1]) > 0.9


@pytest.mark.parametrize("target", ["ratings", "classifiers", "regions-table"])
def test_a_target_leaves_a_folder_of_the_users_alone(run, target):
    Path("mine").mkdir()
    Path("mine/report.html").write_text("my own")
    assert "choose another OUT" in make(target, "DATA=photos", "OUT=mine", "TRAIN_LIST=a", "TEST_LIST=b", code=2)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["my own"]


def test_the_classifier_comparison_on_faces(run, data):
    result = CliRunner().invoke(classifiers.main, [str(data / "faces/images"), "--json", "-o", "t.json"])
    assert result.exit_code == 0, result.output
    errors = {name: found["overall"] for name, found in json.loads(Path("t.json").read_text())["errors"].items()}
    assert len(errors) == 8 and errors["SVM, RBF kernel"] < min(errors["linear"], 0.2)
