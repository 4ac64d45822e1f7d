"""Gu, Lim, Arbeláez and Malik's table: whole images classified by their bags of regions, cue by cue."""

from collections.abc import Sequence

import click
import numpy as np

from mklseg.cli import Command, options
from mklseg.features.mirror import reflect
from mklseg.files.sources import Source, read_source
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import read_labels
from mklseg.learning.options import training_options
from mklseg.learning.selection import splits
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.metrics.classes import class_scores
from mklseg.recognition.regions.bags import BagSettings
from mklseg.recognition.regions.categories import DescriptorSets, Matcher, class_likelihoods
from mklseg.reports.text import to_json
from mklseg.support.boxes import mirrored
from mklseg.support.messages import note

CUES = ("contour", "edge", "colour", "texture")
ROWS = {
    **{cue: (cue,) for cue in CUES},
    "all regions": CUES,
    "geometric blur": ("geometric-blur",),
    "contour + geometric blur": ("contour", "geometric-blur"),
    "all + geometric blur": (*CUES, "geometric-blur"),
}
# For exemplars, "regions" are matched by all four cues at once, in these shares.
_CUE_SHARES = (0.36, 0.36, 0.1, 0.18)
_EXEMPLAR_ROWS = {
    **{cue: (cue,) for cue in CUES},
    "all regions": ("regions",),
    "geometric blur": ("points",),
    "contour + geometric blur": ("contour", "points"),
    "all + geometric blur": ("regions", "points"),
}
_TESTED = 15  # images of a class


def _sets(bags: Source, name: str, rows: np.ndarray) -> np.ndarray:
    """A channel's rows as (images, descriptors, width)."""
    channel = bags.channels[name]
    return channel.values[rows].reshape(len(rows), channel.form.points, -1).astype(np.float32)


def _region_matcher(bags: Source, shares: dict[str, float], rows: np.ndarray, trained: int) -> Matcher:
    """Matches regions, either way round, by these shares of their cues' χ² distances, and by their boxes."""
    cues = [_sets(bags, cue, rows) for cue in shares]
    histograms = np.dstack([share * cue[..., :-4] ** 2 for share, cue in zip(shares.values(), cues, strict=True)])
    boxes = np.ascontiguousarray(cues[0][..., -4:])
    width = float(boxes[0, 0, 2])  # the first region is the whole image
    mirror_images = DescriptorSets(
        np.ascontiguousarray(reflect(histograms[:trained], BagSettings().mirror(list(shares)))),
        np.ascontiguousarray(mirrored(boxes[:trained], width), np.float32),
    )
    return Matcher(DescriptorSets(histograms, boxes), trained, mirror_images)


def _matcher(bags: Source, name: str, rows: np.ndarray, trained: int) -> Matcher:
    """For "points", "regions" or one cue."""
    if name == "points":
        points = _sets(bags, "blur-points", rows)
        return Matcher(DescriptorSets(points[..., :0].copy(), points), trained)
    shares = dict(zip(CUES, _CUE_SHARES, strict=True)) if name == "regions" else {name: 1.0}
    return _region_matcher(bags, shares, rows, trained)


def _exemplar_scores(
    bags: Source, wanted: Sequence[str], trained: np.ndarray, tested: np.ndarray, target: Target
) -> dict[str, np.ndarray]:
    """Gu's likelihoods, (tested, classes), for the `wanted` rows of the table."""
    combinations = {row: _EXEMPLAR_ROWS[row] for row in wanted}
    names = {name for combination in combinations.values() for name in combination}
    matchers = {name: _matcher(bags, name, np.append(trained, tested), len(trained)) for name in names}
    return class_likelihoods(matchers, combinations, target.values)


def _mkl_scores(
    kernels: Source, wanted: Sequence[str], trained: np.ndarray, tested: np.ndarray, target: Target, seed: int
) -> dict[str, np.ndarray]:
    """The scores of `train-mkl` on the matching kernels, (tested, classes), for the `wanted` rows of the table."""
    scores = {}
    for row in wanted:
        channels = {name: kernels.channels[name].take(trained, trained) for name in ROWS[row]}
        model = train(channels, target, training_options(seed=seed))
        support = trained[model.support]
        new_rows = {name: kernels.channels[name].take(tested, support) for name in model.inputs.channels}
        scores[row] = model.scores(new_rows)
    return scores


def _column(title: str, scores: dict[str, np.ndarray], truth: np.ndarray, names: np.ndarray) -> list[str]:
    """The mean class accuracy of each row of the table, under a title."""
    cells = [title]
    for values in scores.values():
        result = class_scores(names[truth].tolist(), names[values.argmax(1)].tolist())
        cells.append(f"{100 * result.mean_class_accuracy:.1f}")
    return cells


@click.command(cls=Command)
@click.argument("features")
@click.argument("kernels", required=False)
@click.option("--labels", "label_file", required=True, metavar="FILE")
@click.option("--train", "counts", default="5,15,30", help="Training images a class; 15 others test.")
@click.option("--row", "rows", multiple=True, type=click.Choice(list(ROWS)), default=list(ROWS), help="Only these.")
@options.seed
@options.threads
@options.output
def main(
    features: str, kernels: str | None, label_file: str, counts: str, rows: Sequence[str], seed: int, output: str
) -> None:
    """Write the table as JSON, for `mklseg report`.

    FEATURES and KERNELS come from `-c regions`. Without KERNELS, the table has only the exemplars' columns.
    """
    wanted = [row for row in ROWS if row in rows]
    check_output(output, [features, kernels, label_file])
    labels = read_labels(label_file).unique()
    names, classes = np.unique(labels.column("label"), return_inverse=True)
    bags = read_source(features)
    bag_rows = bags.rows(labels)
    pairs = read_source(kernels) if kernels else None
    groups = splits.merge_groups([bags.hashes[row] for row in bag_rows])
    smallest = np.bincount(classes).min()

    columns = [["cue", *wanted]]
    for count in map(int, options.listed([counts])):
        if count >= smallest:
            note(f"left out {count} training images a class: the smallest class has {smallest}")
            continue
        sizes = np.repeat([[count], [_TESTED]], len(names), 1)
        parts = splits.draw(classes, groups, sizes, True, np.random.default_rng([seed, 0]))
        trained = parts == 0
        tested = parts == 1
        target = Target(classes[trained], tuple(names.tolist()))
        by_exemplars = _exemplar_scores(bags, wanted, bag_rows[trained], bag_rows[tested], target)
        columns.append(_column(f"{count}, exemplars", by_exemplars, classes[tested], names))
        if pairs:
            pair_rows = pairs.rows(labels)
            by_mkl = _mkl_scores(pairs, wanted, pair_rows[trained], pair_rows[tested], target, seed)
            columns.append(_column(f"{count}, train-mkl", by_mkl, classes[tested], names))
    write_text(output, to_json({"table": [list(row) for row in zip(*columns, strict=True)]}))


if __name__ == "__main__":
    main()
