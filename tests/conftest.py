import json
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageDraw

from mklseg.cli import main
from mklseg.files.photographs import photographs


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets; see data/README.md."""
    if not os.environ.get("MKLSEG_DATA"):
        pytest.skip("set MKLSEG_DATA to the folder of real data sets")
    return Path(os.environ["MKLSEG_DATA"]).resolve()


@pytest.fixture(scope="session")
def photos():
    return photographs()


class Shell:
    """Runs mklseg in this process, in the test's own folder."""

    def __call__(self, line, *more, code=0):
        arguments = [*line.split(), *map(str, more)]
        writes = "-o" not in arguments and "--help" not in arguments
        result = CliRunner().invoke(main, arguments + ["-o", "out.txt"] * writes, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return Path("out.txt").read_text() if writes and code == 0 else result.output

    def json(self, line, *more):
        return json.loads(self(f"{line} --json", *more))

    def table(self, line, *more):
        header, *rows = (row.split("\t") for row in self(line, *more).splitlines())
        return {name: [row[k] for row in rows] for k, name in enumerate(header)}

    def write(self, name, header, rows):
        Path(name).write_text("\n".join("\t".join(map(str, row)) for row in [header.split(), *rows]) + "\n")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def album(run, photos):
    """photos/ with three classes of eight crops, and train.tsv and test.tsv that halve it."""
    rows = [(f"{name}/{k}.png", name) for name in ("brick", "coffee", "grass") for k in range(8)]
    for index, (image, name) in enumerate(rows):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        left = 30 * (index % 8)
        photos[name].crop((left, left, left + 150, left + 120)).save(Path("photos", image))
    run.write("train.tsv", "id label", rows[::2])
    run.write("test.tsv", "id label", rows[1::2])
    return rows


@pytest.fixture
def blobs(run):
    """Three classes in a.csv and b.csv, which share ids, with train.tsv and test.tsv."""
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    x = rng.normal(size=(90, 6)) + 2.5 * np.eye(3, 6)[y]
    ids = [f"r{row}" for row in range(90)]
    run.write("a.csv", "id u v w", [(name, *values[:3]) for name, values in zip(ids, x, strict=True)])
    run.write("b.csv", "id u v w", [(name, *values[3:]) for name, values in zip(ids, x, strict=True)])
    rows = [(name, "abc"[k], 3 * values[0] - values[1]) for name, k, values in zip(ids, y, x, strict=True)]
    run.write("train.tsv", "id label value", rows[:60])
    run.write("test.tsv", "id label value", rows[60:])
    return x, y


@pytest.fixture
def noise():
    return lambda width, height, seed=0: Image.fromarray(
        np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    )


@pytest.fixture
def shapes(run, photos):
    """scenes/ with a pointed shape on a photograph, masks/, and train.tsv and test.tsv with its box and angle."""
    rng, rows = np.random.default_rng(0), []
    for folder in ("scenes", "masks"):
        Path(folder).mkdir()
    for k in range(24):
        left, angle = int(rng.integers(300)), 90 * (k // 2 % 4)
        image, mask = (
            photos["gravel"].crop((left, left, left + 150, left + 120)).point(lambda v: 70 + v // 3),
            Image.new("L", (150, 120)),
        )
        outline = np.array([1, -0.7 + 0.8j, -0.3, -0.7 - 0.8j]) * np.exp(1j * np.radians(angle)) * rng.uniform(26, 32)
        ImageDraw.Draw(mask).polygon([(z.real, z.imag) for z in outline + complex(*rng.uniform(40, (110, 80)))], 255)
        image.paste((240, 200, 40), mask=mask)
        image.save(f"scenes/{k}.png"), mask.save(f"masks/{k}.png")
        rows.append((f"{k}.png", "dart", *mask.getbbox(), angle))
    run.write("train.tsv", "id label x0 y0 x1 y1 angle", rows[:16])
    run.write("test.tsv", "id label x0 y0 x1 y1 angle", rows[16:])
    return rows
