"""Writes a small file of each kind, and what it answers, for a new format version. Run it once, at that release:

    python tests/stored/store.py tests/stored/N

Every image is drawn here, and the network is a random one.
"""

import os
import runpy
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mklseg.cli import main
from mklseg.recognition.dense import design, proposals, refining
from mklseg.recognition.pixels import region_training, training

TESTS = Path(__file__).resolve().parents[1]
SIZE = (150, 120)

# Models of the rows of two tables.
TABLE_MODELS = {
    "model": "kernels.npz --features features.npz",
    "svm": "features.npz --machine svm --multiclass one-vs-one --penalty l1 -C 10 --calibrate",
    "product": "features.npz --combine product -C 10",
    "sum-of-products": "features.npz --combine sum-of-products -C 10",
    "bandwidths": "features.npz --combine bandwidths -C 10",
    "projection": "features.npz --combine projection -C 10",
    "probe": "features.npz --combine probe",
    "nearest": "features.npz --combine nearest",
    "landmarks": "features.npz --landmarks 8",
    "regressor": "features.npz --task regress",
    "novelty": "features.npz --task novelty",
}
IMAGE_MODELS = {
    "images": "image-kernels.npz --features image-features.npz",
    "images-product": "image-features.npz --channels c0,c2 --combine product -C 10",
}
NETWORK = '[channels.network]\ndescriptor = "network"\nmodel = "tiny"\nprecision = "float32"\n'
# A channel for each descriptor, and for each encoding.
CHANNELS = [
    *(f'descriptor = "{name}"\ngrids = [1]' for name in ("phog", "colour", "texture")),
    'descriptor = "hog"\ncells = 2',
    'descriptor = "gist"\ngrid = 2',
    'descriptor = "completed-patterns"\nradii = [1]',
    'descriptor = "thumbnail"',
    'descriptor = "regions"\npoints = 4',
    'descriptor = "sift"\nencoding = "words"\nwords = 8\ndimensions = 8\ngrids = [1]',
    'descriptor = "sift"\nencoding = "set"\npoints = 8\ndimensions = 8',
    'descriptor = "geometric-blur"\nencoding = "fisher"\nwords = 4\ndimensions = 8\ngrids = [1]',
    'descriptor = "self-similarity"\nencoding = "vlad"\nwords = 4\ndimensions = 8\ngrids = [1]',
    'descriptor = "colour-patches"\nencoding = "soft"\nwords = 8\ndimensions = 8\ngrids = [1]',
    'descriptor = "jet"\nencoding = "llc"\nwords = 8\ndimensions = 8\ngrids = [1]',
]
DETECTORS = {
    "dense": "--labels boxes.tsv",
    "dense-network": "--labels boxes.tsv -c network.toml",
    "structured": "--labels boxes.tsv --method structured -c box.toml",
    "all-boxes": "--labels boxes.tsv --method structured --all-boxes --no-rescore",
    "intersection": "--labels boxes.tsv --method intersection --no-rescore",
    "regions": "--labels boxes.tsv --method regions --masks masks --no-rescore",
    "multiplicative": "--labels boxes.tsv --method multiplicative --pose angle:360 --modes 4",
    "constellation": "--labels classes.tsv --method constellation --positive dart --parts 2",
}
LABELLERS = {
    "labeller": "--scribbles strokes",
    "labeller-network": "--masks masks --instances masks -c network.toml",
    "parser": "--masks masks --method regions -c parts.toml",
}


def mklseg(line):
    print("mklseg", line, file=sys.stderr)
    if main(line.split(), standalone_mode=False):
        sys.exit(1)


def keep_models_small():
    proposals._LANDMARKS = 50
    refining._MOVER_LANDMARKS = 50
    refining._SCORER_LANDMARKS = 50
    for channels in (design.PROPOSING, design.REFINING):
        channels.update({name: replace(channel, dimensions=6) for name, channel in channels.items()})
    training._descent = lambda count: training.Descent(rank=12, landmarks=24, steps=120)
    region_training._LANDMARKS = (40, 40)


def write_table(name, header, rows):
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in [header.split(), *rows]))


def scene(rng, angle):
    """A dart on clouds, and its mask. Without an angle there is no dart."""
    image = Image.fromarray(rng.integers(70, 150, (12, 15, 3), np.uint8)).resize(SIZE)
    mask = Image.new("L", SIZE)
    if angle is not None:
        outline = np.array([1, -0.7 + 0.8j, -0.3, -0.7 - 0.8j]) * np.exp(1j * np.radians(angle)) * rng.uniform(26, 32)
        outline += complex(*rng.uniform(40, (110, 80)))
        ImageDraw.Draw(mask).polygon([(z.real, z.imag) for z in outline], 255)
        image.paste((240, 200, 40), mask=mask)
    return image, mask


def write_inputs(rng):
    for folder in ("scenes", "masks", "strokes", "kept"):
        Path(folder).mkdir()
    boxes = []
    for k in range(16):
        angle = 180 * (k % 2) if k < 10 else None
        image, mask = scene(rng, angle)
        image.save(f"scenes/{k}.png")
        mask.save(f"masks/{k}.png")
        if angle is not None:
            strokes = np.zeros(SIZE[::-1], np.uint8)
            strokes[::15] = 1 + (np.asarray(mask)[::15] > 0)
            Image.fromarray(strokes).save(f"strokes/{k}.png")
            boxes.append((f"{k}.png", "dart", *mask.getbbox(), angle))
    scene(rng, 180)[0].save("scene.png")
    write_table("boxes.tsv", "id label x0 y0 x1 y1 angle", boxes)
    write_table("classes.tsv", "id label", [(f"{k}.png", "dart" if k < 10 else "clouds") for k in range(16)])

    classes = np.arange(18) % 3
    values = (rng.normal(size=(18, 4)) + 3 * np.eye(3, 4)[classes]).round(2)
    write_table("a.tsv", "id u v", [(f"r{k}", *row[:2]) for k, row in enumerate(values)])
    write_table("b.tsv", "id u v", [(f"r{k}", *row[2:]) for k, row in enumerate(values)])
    write_table("rows.tsv", "id label value", [(f"r{k}", "xyz"[classes[k]], values[k, 0]) for k in range(15)])

    channels = [f"[channels.c{k}]\n{text}\n" for k, text in enumerate(CHANNELS)]
    Path("all.toml").write_text("\n".join(["[image]\nsize = 64\n", *channels, NETWORK]))
    Path("network.toml").write_text(NETWORK)
    Path("box.toml").write_text('[image]\nsize = 32\n[channels.hog]\ndescriptor = "hog"\ncells = 3\n')
    Path("parts.toml").write_text(f"[image]\nsize = 128\n[channels.colour]\n{CHANNELS[-2]}\n")
    runpy.run_path(str(TESTS / "features/networks/conftest.py"))["write_tiny_dinov2"]("tiny")


def write_files():
    mklseg("features a.tsv b.tsv -o features.npz")
    mklseg("kernels features.npz -o kernels.npz")
    for name, options in TABLE_MODELS.items():
        mklseg(f"train-mkl {options} --labels rows.tsv -o {name}.npz")
        mklseg(f"classify features.npz --model {name}.npz -o kept/{name}.tsv")

    mklseg("features scenes -c all.toml --fit-on classes.tsv -o image-features.npz")
    mklseg("kernels image-features.npz -o image-kernels.npz")
    for name, options in IMAGE_MODELS.items():
        mklseg(f"train-mkl {options} --labels classes.tsv --mirror 1 -o {name}.npz")
        mklseg(f"classify scene.png --model {name}.npz -o kept/{name}.tsv")

    for name, options in DETECTORS.items():
        mklseg(f"detect train scenes {options} -o {name}.npz")
        mklseg(f"detect run scene.png --most 1 --model {name}.npz -o kept/{name}.tsv")
    for name, options in LABELLERS.items():
        mklseg(f"segment train scenes --only boxes.tsv {options} -o {name}.npz")
        mklseg(f"segment run scene.png --model {name}.npz -o {name}")
        shutil.move(f"{name}/scene.png", f"kept/{name}.png")
    mklseg("segment run scene.png -o trees")
    shutil.move("trees/scene.npz", "hierarchy.npz")
    for path in [*Path().glob("*.npz"), "scene.png", "tiny"]:
        shutil.move(path, "kept")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs(np.random.default_rng(0))
        keep_models_small()
        write_files()
        shutil.copytree("kept", target)
        os.chdir(target)
