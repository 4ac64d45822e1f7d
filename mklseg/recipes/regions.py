"""Gu, Lim, Arbeláez and Malik's table: whole images classified by their bags of regions, cue by cue."""

import click
import numpy as np

from mklseg.cli import Command, options
from mklseg.features.picture import normalised
from mklseg.files.sources import Source, read_source
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import read_labels
from mklseg.learning.options import training_options
from mklseg.learning.selection import splits
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.metrics.classes import class_scores
from mklseg.recognition.regions.exemplars import class_likelihoods
from mklseg.reports.text import to_json
from mklseg.support.messages import note

CUES = ("contour", "edge", "colour", "texture")
ROWS = {
    **{cue: (cue,) for cue in CUES},
    "all regions": CUES,
    "geometric blur": ("geometric-blur",),
    "contour + geometric blur": ("contour", "geometric-blur"),
    "all + geometric blur": (*CUES, "geometric-blur"),
}
_TESTED = 15  # images of a class


def _exemplar_scores(bags: Source, trained: np.ndarray, tested: np.ndarray, target: Target) -> dict[str, np.ndarray]:
    """Gu's likelihoods, (tested, classes), for the rows of the table that have only regions."""
    rows = np.append(trained, tested)
    cues = []
    for cue in CUES:
        channel = bags.channels[cue]
        regions = channel.values[rows].reshape(len(rows), channel.form.points, -1)
        cues.append(normalised(regions.astype(np.float32)))
    return dict(zip([*CUES, "all regions"], class_likelihoods(cues, target.values), strict=True))


def _mkl_scores(
    kernels: Source, trained: np.ndarray, tested: np.ndarray, target: Target, seed: int
) -> dict[str, np.ndarray]:
    """The scores of `train-mkl` on the matching kernels, (tested, classes), for every row of the table."""
    scores = {}
    for row, names in ROWS.items():
        channels = {name: kernels.channels[name].take(trained, trained) for name in names}
        model = train(channels, target, training_options(seed=seed))
        support = trained[model.support]
        new_rows = {name: kernels.channels[name].take(tested, support) for name in model.inputs.channels}
        scores[row] = model.scores(new_rows)
    return scores


def _column(title: str, scores: dict[str, np.ndarray], truth: np.ndarray, names: np.ndarray) -> list[str]:
    """The mean class accuracy of each row of the table that has scores, under a title."""
    cells = dict.fromkeys(ROWS, "")
    for row, values in scores.items():
        result = class_scores(names[truth].tolist(), names[values.argmax(1)].tolist())
        cells[row] = f"{100 * result.mean_class_accuracy:.1f}"
    return [title, *cells.values()]


@click.command(cls=Command)
@click.argument("features")
@click.argument("kernels")
@click.option("--labels", "label_file", required=True, metavar="FILE")
@click.option("--train", "counts", default="5,15,30", help="Training images a class; 15 others test.")
@options.seed
@options.threads
@options.output
def main(features: str, kernels: str, label_file: str, counts: str, seed: int, output: str) -> None:
    """Write the table as JSON, for `mklseg report`. FEATURES and KERNELS come from `-c regions`."""
    check_output(output, [features, kernels, label_file])
    labels = read_labels(label_file).unique()
    names, classes = np.unique(labels.column("label"), return_inverse=True)
    bags = read_source(features)
    bag_rows = bags.rows(labels)
    pairs = read_source(kernels)
    pair_rows = pairs.rows(labels)
    groups = splits.merge_groups([bags.hashes[row] for row in bag_rows])
    smallest = np.bincount(classes).min()

    columns = [["cue", *ROWS]]
    for count in map(int, options.listed([counts])):
        if count >= smallest:
            note(f"left out {count} training images a class: the smallest class has {smallest}")
            continue
        sizes = np.repeat([[count], [_TESTED]], len(names), 1)
        parts = splits.draw(classes, groups, sizes, True, np.random.default_rng([seed, 0]))
        trained = parts == 0
        tested = parts == 1
        target = Target(classes[trained], tuple(names.tolist()))
        by_exemplars = _exemplar_scores(bags, bag_rows[trained], bag_rows[tested], target)
        by_mkl = _mkl_scores(pairs, pair_rows[trained], pair_rows[tested], target, seed)
        columns.append(_column(f"{count}, exemplars", by_exemplars, classes[tested], names))
        columns.append(_column(f"{count}, train-mkl", by_mkl, classes[tested], names))
    write_text(output, to_json({"table": [list(row) for row in zip(*columns, strict=True)]}))


if __name__ == "__main__":
    main()
