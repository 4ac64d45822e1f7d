"""near copies in every data set: how many planted ones `labels` and `classify` find, and how many own images."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image
from mklseg.files.tables.labels import Labels, read_labels

Random = np.random.Generator
_EACH = 12  # copies of each kind in each set


def _cropped(image: Image.Image, rng: Random) -> Image.Image:
    cuts = rng.uniform(0, 0.08, 4) * np.tile(image.size, 2)
    return image.crop((round(cuts[0]), round(cuts[1]), round(image.width - cuts[2]), round(image.height - cuts[3])))


def _turned(image: Image.Image, rng: Random, most: float) -> Image.Image:
    return image.rotate(rng.uniform(-most, most), Image.Resampling.BILINEAR)


def _relit(image: Image.Image, rng: Random) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.25))


def _noisy(image: Image.Image, rng: Random, sigma: float) -> Image.Image:
    return Image.fromarray(rng.normal(np.asarray(image), sigma).clip(0, 255).astype(np.uint8))


def _augmented(image: Image.Image, rng: Random) -> Image.Image:
    moved = _cropped(_turned(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), rng, 5), rng)
    return _noisy(_relit(moved, rng), rng, 4)


# Each kind's alteration, and the quality of the JPEG that it is then saved as.
ALTERATIONS: dict[str, tuple[Callable[[Image.Image, Random], Image.Image], int]] = {
    "re-saved at quality 60": (lambda image, rng: image, 60),
    "halved": (lambda image, rng: image.resize((image.width // 2, image.height // 2)), 95),
    "mirrored or turned by quarters": (lambda image, rng: image.transpose(Image.Transpose(rng.integers(7))), 90),
    "cropped by up to 8% a side": (_cropped, 90),
    "turned by up to 15°": (lambda image, rng: _turned(image, rng, 15), 90),
    "brightened or darkened by up to 25%": (_relit, 90),
    "with noise of deviation 8": (lambda image, rng: _noisy(image, rng, 8), 90),
    "mirrored, turned by up to 5°, cropped, relit and noisy": (_augmented, 90),
}


def _plant(originals: list[Path], folder: Path) -> list[tuple[str, str, str]]:
    """Link the originals into the folder, and alter some, each once. Gives each copy's kind, id and original's id."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"own-{number}{path.suffix}" for number, path in enumerate(originals)]
    for name, path in zip(names, originals, strict=True):
        if not (folder / name).exists():
            (folder / name).symlink_to(path.resolve())
    rng = np.random.default_rng(1)
    planted = []
    for number, kind in zip(rng.permutation(len(originals)), list(ALTERATIONS) * _EACH, strict=False):
        alter, quality = ALTERATIONS[kind]
        alter(as_image(originals[number]), rng).save(folder / f"copy-{number}.jpg", quality=quality)
        planted.append((kind, f"copy-{number}.jpg", names[number]))
    return planted


def _groups(bench: Bench, folder: str) -> dict[str, str]:
    """Each image's group, from the images themselves."""
    bench(f"labels {folder} -o {folder}.tsv")
    labels = read_labels(str(bench.work / f"{folder}.tsv"))
    return dict(zip(labels.ids, labels.columns["group"], strict=True))


def _marks(bench: Bench, folder: str, training: list[str]) -> dict[str, str]:
    """Each image's `seen` mark, from the fingerprints in a model of these images."""
    labels = Labels.of(folder, training, label=["ab"[row % 2] for row in range(len(training))])
    (bench.work / f"{folder}-train.tsv").write_text(labels.text())
    bench(f"features {folder} -c thumbnail -o {folder}.npz")
    bench(f"train-mkl {folder}.npz --labels {folder}-train.tsv --combine average -C 1 -o {folder}-model.npz")
    bench(f"classify {folder}.npz --model {folder}-model.npz -o {folder}-seen.tsv")
    predicted = read_labels(str(bench.work / f"{folder}-seen.tsv"))
    return dict(zip(predicted.ids, predicted.columns["seen"], strict=True))


def run(bench: Bench) -> Iterator[Figure]:
    by_labels: dict[str, list[bool]] = {kind: [] for kind in ALTERATIONS}
    by_model: dict[str, list[bool]] = {kind: [] for kind in ALTERATIONS}
    by_set = []
    for images in sorted([*bench.data.glob("*/images"), *bench.data.glob("zoo/*/images")]):
        name = images.parent.name
        folder = f"copies/{name}"
        planted = _plant(list(find_images(str(images)).values()), bench.work / folder)
        groups = _groups(bench, folder)
        own = [image for image in groups if image.startswith("own-")]
        training = sorted({*own[::2], *(original for _, _, original in planted)})
        marks = _marks(bench, folder, training)
        grouped = [bool(groups[copy]) and groups[copy] == groups[original] for _, copy, original in planted]
        marked = [marks[copy] == "copy" for _, copy, _ in planted]
        for (kind, _, _), is_grouped, is_marked in zip(planted, grouped, marked, strict=True):
            by_labels[kind].append(is_grouped)
            by_model[kind].append(is_marked)

        sizes = Counter(groups[image] for image in own if groups[image])
        count = sum(size for size in sizes.values() if size > 1)
        note = f"of {len(own)}; the largest group has {max(sizes.values(), default=1)}"
        beside = f"{np.mean(grouped):.0%} of planted copies found"
        by_set.append(Figure(f"{name}: own images grouped with another", count, "{:.0f}", beside=beside, note=note))
        count = sum(marks[image] == "copy" for image in own)
        note = f"of {len(own) - len(training)} that it did not train on"
        beside = f"{np.mean(marked):.0%} of planted copies marked"
        by_set.append(Figure(f"{name}: own images that a model marks", count, "{:.0f}", beside=beside, note=note))
    for kind, hits in by_labels.items():
        yield rate(f"Copies found: {kind}", float(np.mean(hits)), note=f"of {len(hits)}")
    for kind, hits in by_model.items():
        yield rate(f"Copies that a model marks: {kind}", float(np.mean(hits)), note=f"of {len(hits)}")
    yield from by_set
