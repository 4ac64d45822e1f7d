"""Gu, Lim, Arbeláez and Malik's table: whole images classified by their bags of regions, cue by cue."""

import click
import numpy as np

from mklseg.cli import Command, options
from mklseg.features.picture import normalised
from mklseg.files.sources import read_source
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import read_labels
from mklseg.learning.options import Options
from mklseg.learning.selection import splits
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.metrics.classes import class_scores
from mklseg.recognition.regions.exemplars import class_likelihoods
from mklseg.reports.text import to_json
from mklseg.support.messages import note

CUES = ("contour", "edge", "colour", "texture")
ROWS = {cue: (cue,) for cue in CUES} | {"all regions": CUES, "geometric blur": ("geometric-blur",)}
ROWS |= {"contour + geometric blur": ("contour", "geometric-blur"), "all + geometric blur": (*CUES, "geometric-blur")}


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
    labels, bags, pairs = read_labels(label_file).unique(), read_source(features), read_source(kernels)
    (names, y), rows = np.unique(labels.column("label"), return_inverse=True), bags.rows(labels)
    groups, table = splits.merge_groups([bags.hashes[row] for row in rows]), [["cue"], *([name] for name in ROWS)]
    for count in map(int, options.listed([counts])):
        if count >= np.bincount(y).min():
            note(f"left out {count} training images a class: the smallest class has {np.bincount(y).min()}")
            continue
        parts = splits.draw(
            y, groups, np.repeat([[count], [15]], len(names), 1), True, np.random.default_rng([seed, 0])
        )
        trained, tested, truth = (
            pairs.rows(labels)[parts == 0],
            pairs.rows(labels)[parts == 1],
            names[y[parts == 1]].tolist(),
        )
        used, sets = np.append(rows[parts == 0], rows[parts == 1]), []
        for channel in (bags.channels[cue] for cue in CUES):
            sets.append(normalised(channel.values[used].reshape(len(used), channel.form.points, -1).astype(np.float32)))
        likelihoods = dict(zip([*CUES, "all regions"], class_likelihoods(sets, y[parts == 0]), strict=True))
        table[0] += [f"{count}, exemplars", f"{count}, train-mkl"]
        for row, (name, chosen) in zip(table[1:], ROWS.items(), strict=True):
            target = Target(y[parts == 0], tuple(names.tolist()))
            model = train({c: pairs.channels[c].take(trained, trained) for c in chosen}, target, Options(seed=seed))
            scores = model.scores(
                {c: pairs.channels[c].take(tested, trained[model.support]) for c in model.inputs.channels}
            )
            for found in (likelihoods.get(name), scores):
                rate = (
                    None if found is None else class_scores(truth, names[found.argmax(1)].tolist()).mean_class_accuracy
                )
                row.append("" if rate is None else f"{100 * rate:.1f}")
    write_text(output, to_json({"table": table}))


if __name__ == "__main__":
    main()
