"""`-c pretrained` beside Transformers on PyTorch in float32: per image, and for one new image."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from benchmarks.common import Bench
from benchmarks.figures import Figure, speed_up
from mklseg.features.networks.backbone import Backbone
from mklseg.files.images.finding import find_images

_BATCH = 16


def _transformers_seconds(paths: list[Path]) -> float:
    """Processor time an image for decoding, preprocessing and the network; loading the model is free."""
    import torch
    import transformers

    torch.set_num_threads(1)
    folder = Backbone().checkpoint().weights[0].parent
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    start = time.process_time()
    with torch.inference_mode():
        for first in range(0, len(paths), _BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[first : first + _BATCH]]
            model(**processor(images=images, return_tensors="pt"))
    return (time.process_time() - start) / len(paths)


def _import_torch_seconds() -> float:
    before = sum(os.times()[2:4])
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return sum(os.times()[2:4]) - before


def run(bench: Bench) -> Iterator[Figure]:
    pets = bench.data / "zoo/pets"
    paths = list(find_images(str(pets / "images")).values())
    bench("features -c pretrained -o warm.npz", paths[0])
    ours = bench.seconds("features -c pretrained -o pets-pretrained.npz", pets / "images") / len(paths)
    theirs = _transformers_seconds(paths[: 3 * _BATCH])
    note = f"{len(paths)} images; our start-up counts, and theirs does not"
    yield speed_up("`features -c pretrained`, an image", ours, "Transformers", theirs, 4, note)

    bench("train-mkl pets-pretrained.npz -o pets.npz --labels", pets / "train.tsv")
    one = min(bench.seconds("classify --model pets.npz", paths[0]) for _ in range(3))
    start = min(_import_torch_seconds() for _ in range(3))
    beside = f"`import torch`: {start:.2f} s against our {one:.2f} s"
    yield Figure("One new image classified, over `import torch`", one / start, "{:.2f}×", most=1.5, beside=beside)
