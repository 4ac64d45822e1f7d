"""constellations on 100 faces and 100 images of clutter, from labels alone."""

from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate


def run(bench: Bench) -> Iterator[Figure]:
    images, train, test = (bench.data / "faces" / name for name in ("images", "train.tsv", "test.tsv"))
    for parts in (2, 3, 4, 5):
        seconds = bench.seconds(
            f"detect train --method constellation --positive face --parts {parts} -o parts.npz --labels", train, images
        )
        bench("detect run --model parts.npz -o parts.tsv --only", test, images)
        scores = bench.json("evaluate values parts.tsv --positive face", "--truth", test)
        goal = (93.5, "Weber: 93.5") if parts == 4 else (None, "")
        yield rate(
            f"Faces, {parts} parts, right at equal error",
            1 - scores["equal_error"],
            *goal,
            f"ROC area {scores['roc_auc']:.3f}",
        )
        if parts == 4:
            features = bench.seconds("features -o face-features.npz --only", train, images)
            yield Figure(
                "Training four parts, over `features`", seconds / features, "{:.2f}×", most=5, note=f"{seconds:.1f} s"
            )
