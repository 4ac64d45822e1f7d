"""SimpleMKL's five UCI sets: 20 splits of 70 and 30%, its kernel bank, l1, C = 100."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, rate, speed_up
from benchmarks.peers import spg
from mklseg.files.config import read_config
from mklseg.files.sources import read_source
from mklseg.files.tables.labels import read_labels
from mklseg.jobs.targets import target_of
from mklseg.kernels.forms import Bank
from mklseg.learning.options import training_options
from mklseg.learning.preparing import Prepared, Preparer, TrainingSet
from mklseg.learning.targets import Target
from mklseg.learning.training import train

SETS = {
    "liver": ("bupa.data", "--label-column -1"),
    "pima": ("pima-indians-diabetes.csv", "--label-column -1"),
    "ionosphere": ("ionosphere.csv", "--label-column -1"),
    "wpbc": ("wpbc.data", "--drop 0 --label-column 1"),
    "sonar": ("sonar.csv", "--label-column -1"),
}
PAPER = {
    "liver": (65.9, 2.3),
    "pima": (76.5, 2.6),
    "ionosphere": (91.5, 2.5),
    "wpbc": (76.7, 1.2),
    "sonar": (80.6, 5.1),
}
_SIMPLEX = training_options(penalty="l1", C=100, normalize="trace")


def _rows(bench: Bench, name: str, split: int, part: str, bank: Bank) -> tuple[dict, Target]:
    source = read_source(str(bench.work / f"{name}.npz"))
    labels, target = target_of(read_labels(str(bench.work / f"{name}/{split:02}/{part}.tsv")), "classify", None)
    return {key: replace(c.take(source.rows(labels)), bank=bank) for key, c in source.channels.items()}, target


def _beside_spg(bench: Bench, name: str, prepared: Prepared, target: Target) -> Figure:
    learn = _SIMPLEX.weighting.learner(TrainingSet(prepared, target), _SIMPLEX.selection)
    ours, found = timed(lambda: learn(_SIMPLEX.loss, _SIMPLEX.solver), 3)
    fit = next(iter(found[0].fits.values()))
    # SPG-GMKL's weights add up to some s. At this s, and with C/s, its problem is ours and its objective J/s + s²/2.
    total = (np.abs(fit.solutions[0].beta).sum() - fit.objective) ** (1 / 3)
    spg.write_kernels(bench.work / "spg", prepared.data)
    theirs, value = spg.solve(bench.spg, bench.work / "spg", len(prepared.data), target.values == 1, 100 / total)
    objective = (value - total**2 / 2) * total
    if np.isnan(theirs):
        return Figure(f"{name}, the solver on split 1", ours, "{:.2f} s", beside="SPG-GMKL aborted")
    note = f"objectives {objective:.1f} and our {fit.objective:.1f}"
    return speed_up(f"{name}, the solver on split 1", ours, "SPG-GMKL", theirs, 10, note)


def run(bench: Bench) -> Iterator[Figure]:
    bank = read_config("bank").bank
    for name, (file, layout) in SETS.items():
        bench(f"features {layout} -o {name}.npz", bench.data / "uci" / file)
        bench(f"labels {layout} -o {name}.tsv", bench.data / "uci" / file)
        bench(f"split {name}.tsv --train 0.7 --repeats 20 -o {name}")
        rates = []
        kept = []
        for split in range(1, 21):
            model = train(*_rows(bench, name, split, "train", bank), _SIMPLEX)
            rows, truth = _rows(bench, name, split, "test", bank)
            rates.append(np.mean(model.scores(rows).argmax(1) == truth.values))
            kept.append(np.count_nonzero(model.report.weights))
        mean, deviation = PAPER[name]
        note = f"keeps {np.mean(kept):.0f} of {len(model.report.names)} kernels"
        yield rate(f"UCI {name}, 20 splits", rates, mean - deviation, f"SimpleMKL: {mean} ± {deviation}", note)
        if bench.spg:
            rows, target = _rows(bench, name, 1, "train", bank)
            yield _beside_spg(bench, name, Preparer(rows, "trace")("grams"), target)
    for widths in (18, 79, 161):
        rows, target = _rows(bench, "sonar", 1, "train", Bank(tuple(np.geomspace(0.5, 20, widths)), (1, 2, 3)))
        seconds, model = timed(lambda rows=rows, target=target: train(rows, target, _SIMPLEX))
        count = len(model.report.names)
        state = "converged" if model.report.converged.all() else "DID NOT CONVERGE"
        yield Figure(
            f"sonar, {count} kernels built and weighed",
            seconds,
            "{:.2f} s",
            note=f"{1000 * seconds / count:.2f} ms each, {state}",
        )
