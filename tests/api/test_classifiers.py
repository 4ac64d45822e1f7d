"""Classifiers and regressors in Python, and their files on the command line."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mklseg.api.classifiers import load, train_classifier, train_regressor

QUICK = {"config": "thumbnail", "combine": "average", "C": 10}


def test_files_of_the_command_line_work_in_python(run, album):
    run("features photos -c fast -o f.npz")
    run("train-mkl f.npz --labels train.tsv --combine average -C 10 --calibrate -o m.npz")
    table = run.table("classify photos --model m.npz --only test.tsv --probabilities")
    paths = [Path("photos", name) for name in table["id"]]
    model = load("m.npz")
    forms = (str, Image.open, lambda path: np.asarray(Image.open(path)), lambda path: np.array(Image.open(path)) / 255)
    images = [forms[k % 4](path) for k, path in enumerate(paths)]
    assert model.predict(images) == table["label"]
    assert np.allclose(model.predict_proba(images).max(1), np.array(table["probability"], float), atol=1e-4)
    assert model.predict([]) == []
    model.save("again.npz")
    assert np.allclose(load("again.npz").decision_function(images[:2]), model.decision_function(images[:2]), atol=1e-4)


def test_models_from_python_work_on_the_command_line(run, album):
    numbers = {"brick": 10, "coffee": 2, "grass": 3}
    arrays = np.array([Image.open(Path("photos", name)) for name, _ in album])
    labels = np.array([numbers[label] for _, label in album])
    model = train_classifier(arrays[::2], labels[::2], **QUICK | {"config": "fast"})
    model.save(Path("m.npz"))
    assert model.predict(arrays[1::2]) == load("m.npz").predict(arrays[1::2]) == labels[1::2].tolist()
    table = run.table("classify photos --model m.npz")
    assert table["label"] == list(map(str, labels))
    assert "no" not in table["seen"][::2]
    with pytest.raises(ValueError, match="calibrate"):
        model.predict_proba(arrays[:1])


def test_several_labels_an_image(run, album):
    tags = {"brick": ["grey", "hard"], "coffee": [], "grass": ["grey"]}
    paths = [f"photos/{name}" for name, _ in album]
    labels = [tags[label] for _, label in album]
    model = train_classifier(paths[::2], labels[::2], **QUICK | {"config": "fast"})
    assert model.predict(paths[1::2]) == labels[1::2]


def test_a_regressor_keeps_the_range_and_the_bands(run):
    rng = np.random.default_rng(0)
    values = np.linspace(100, 900, 20)
    cubes = [rng.normal([500, 500, 500, 500, value], 20, (16, 16, 5)).astype(np.uint16) for value in values]
    Path("c.toml").write_text('[channels.raw]\ndescriptor = "thumbnail"\nheight = 1\nwidth = 1\nstandardise = false\n')
    train_regressor(cubes[::2], values[::2], config="c.toml", combine="single").save("m.npz")
    model = load("m.npz")
    assert max(model.weights, key=model.weights.get) == "band5.raw"
    assert np.abs(model.predict(cubes[1:-1:2]) - values[1:-1:2]).max() < 50
    with pytest.raises(ValueError, match="has 3 bands"):
        model.predict([cubes[0][..., :3]])


def test_a_model_of_crops_takes_boxes(run, album):
    run.write("boxes.tsv", "id x0 y0 x1 y1", [(name, 10, 5, 90, 100) for name, _ in album])
    run("features photos -c thumbnail --crop boxes.tsv -o f.npz")
    run("train-mkl f.npz --labels train.tsv --combine average -C 10 -o m.npz")
    expected = float(run.table("classify photos --crop boxes.tsv --model m.npz")["score"][0])
    model = load("m.npz")
    assert model.decision_function(["photos/brick/0.png"], [(10, 5, 90, 100)]).max() == pytest.approx(expected, 1e-3)
    with pytest.raises(ValueError, match="`boxes`"):
        model.predict(["photos/brick/0.png"])


def test_mistakes_are_named(noise):
    images = [noise(20, 20, seed) for seed in range(4)]
    for arguments, options, words in (
        ((images, "aab"), {}, "4 images but 3"),
        ((images, ["a", None, "b", "b"]), {}, "image 1"),
        ((images, [["a, b"], [], ["c"], []]), {}, "several labels"),
        ((np.asarray(images[0]), "ab"), {}, "list of images"),
        ((images, "aabb"), {"penalti": "l1"}, "penalty"),
        ((images, "aabb"), {"bands": [0]}, "from 1"),
    ):
        with pytest.raises(ValueError, match=words):
            train_classifier(*arguments, **QUICK, **options)
