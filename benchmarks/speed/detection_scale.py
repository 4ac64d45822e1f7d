"""how the default detector's time grows with the classes, and with the image up to 48 megapixels."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate

_HEADER = "id\tlabel\tx0\ty0\tx1\ty1"
_PITCH = 56


def _classes(bench: Bench) -> Iterator[Figure]:
    folder = bench.data / "zoo/voc"
    header, *rows = (line.split("\t") for line in (folder / "train.tsv").read_text().splitlines())
    people = [row for row in rows if row[1] == "person"]
    others = sorted({row[0] for row in rows} - {row[0] for row in people})
    (bench.work / "people.tsv").write_text("\n".join([*map("\t".join, [header, *people]), *others, ""]))
    seconds = []
    for labels in (folder / "train.tsv", "people.tsv"):
        training = bench.seconds("detect train -o voc.npz --labels", labels, folder / "images")
        running = bench.seconds("detect run --model voc.npz -o voc.tsv --only", folder / "test.tsv", folder / "images")
        seconds.append(training + running)
    note = f"{seconds[0]:.0f} s against {seconds[1]:.0f} s, to train and run"
    yield Figure("Twenty classes of `voc` over one", seconds[0] / seconds[1], "{:.2f}×", most=2, note=note)


def _draw(bench: Bench, name: str, images: int, size: tuple[int, int], objects: int) -> None:
    """Discs of about 33 pixels on noise, and their label file."""
    rng = np.random.default_rng(objects)
    columns, rows = (length // _PITCH for length in size)
    (bench.work / name).mkdir(exist_ok=True)
    lines = [_HEADER]
    for number in range(images):
        image = Image.fromarray(rng.integers(100, 140, (size[1], size[0], 3), np.uint8))
        for place in rng.choice(columns * rows, objects, replace=False):
            corner = _PITCH * np.array([place % columns, place // columns]) + rng.integers(2, 16, 2)
            box = np.append(corner, corner + rng.integers(30, 36)).tolist()
            ImageDraw.Draw(image).ellipse(box, (230, 220, 40), "black", 3)
            lines.append("\t".join([f"{number}.jpg", "disc", *map(str, box)]))
        image.save(bench.work / name / f"{number}.jpg", quality=90)
    (bench.work / f"{name}.tsv").write_text("\n".join(lines) + "\n")


def _area(bench: Bench) -> Iterator[Figure]:
    _draw(bench, "discs", 8, (168, 168), 2)
    _draw(bench, "large", 1, (4000, 3000), 1000)
    _draw(bench, "huge", 1, (8000, 6000), 4000)
    bench("detect train discs --labels discs.tsv -o discs.npz")
    large = bench.seconds("detect run large --model discs.npz -o found.tsv")
    huge = bench.seconds("detect run huge --model discs.npz -o found.tsv")
    scores = bench.json("evaluate boxes found.tsv --truth huge.tsv")
    yield rate(
        "4,000 discs in 48 megapixels, AP at 0.5", scores["map"], 99, note=f"count error {scores['count_error']:g}"
    )
    yield Figure("Its time over that of 12 megapixels", huge / large, "{:.2f}×", most=5, note=f"{huge:.0f} s")


def run(bench: Bench) -> Iterator[Figure]:
    yield from _classes(bench)
    yield from _area(bench)
