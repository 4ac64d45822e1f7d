"""SimpleMKL's five UCI sets: 20 splits of 70 and 30%, its kernel bank, l1, C = 100."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import Bench, spread, timed, versus
from benchmarks.peers import spg
from mklseg.files.config import read_config
from mklseg.files.labels import read_labels
from mklseg.files.sources import read_source
from mklseg.files.training_rows import target_of
from mklseg.kernels.forms import Bank
from mklseg.learning import fitting
from mklseg.learning.options import Options
from mklseg.learning.preparing import Prepared, Preparer
from mklseg.learning.targets import Target
from mklseg.learning.training import train

SETS = {
    "liver": ("bupa.data", "--label-column -1"),
    "pima": ("pima-indians-diabetes.csv", "--label-column -1"),
    "ionosphere": ("ionosphere.csv", "--label-column -1"),
    "wpbc": ("wpbc.data", "--drop 0 --label-column 1"),
    "sonar": ("sonar.csv", "--label-column -1"),
}
_SIMPLEX = Options(penalty="l1", C=100, normalize="trace")


def _rows(bench: Bench, name: str, split: int, part: str, bank: Bank) -> tuple[dict, Target]:
    source = read_source(str(bench.work / f"{name}.npz"))
    labels, target = target_of(read_labels(str(bench.work / f"{name}/{split:02}/{part}.tsv")), "classify", None)
    return {key: replace(c.take(source.rows(labels)), bank=bank) for key, c in source.channels.items()}, target


def _solver(prepared: Prepared, target: Target, options: Options) -> tuple[float, float]:
    seconds, found = timed(
        lambda: fitting.fit_path(options.checked(), prepared.data, prepared.names, target, [None]), 3
    )
    return seconds, next(iter(found[0].fits.values())).objective


def run(bench: Bench) -> Iterator[str]:
    bank = read_config("bank").bank
    for name, (file, layout) in SETS.items():
        bench(f"features {layout} -o {name}.npz", bench.data / "uci" / file)
        bench(f"labels {layout} -o {name}.tsv", bench.data / "uci" / file)
        bench(f"split {name}.tsv --train 0.7 --repeats 20 -o {name}")
        rates, kept = [], []
        for split in range(1, 21):
            model, (rows, truth) = (
                train(*_rows(bench, name, split, "train", bank), _SIMPLEX),
                _rows(bench, name, split, "test", bank),
            )
            rates.append(np.mean(model.scores(rows).argmax(1) == truth.values))
            kept.append(np.count_nonzero(model.report.weights))
        yield f"{name}: {spread(rates)}%, keeping {np.mean(kept):.1f} of {len(model.report.names)} kernels"
        if bench.spg:
            rows, target = _rows(bench, name, 1, "train", bank)
            prepared = Preparer(rows, "trace")("grams")
            spg.write_kernels(bench.work / "spg", prepared.data)
            theirs, value = spg.solve(bench.spg, bench.work / "spg", len(prepared.data), target.values == 1, 100)
            ours, objective = _solver(prepared, target, replace(_SIMPLEX, sigma=(1.0,)))
            yield versus(f"  at σ = 1, objectives {value:.2f} and our {objective:.2f}; SPG-GMKL's solver", ours, theirs)
    for widths in (18, 38, 79, 161):
        rows, target = _rows(bench, "sonar", 1, "train", Bank(tuple(np.geomspace(0.5, 20, widths)), (1, 2, 3)))
        seconds, model = timed(lambda rows=rows, target=target: train(rows, target, _SIMPLEX))
        count, state = len(model.report.names), "converged" if model.report.converged.all() else "DID NOT CONVERGE"
        yield f"sonar, {count} kernels built and used: {seconds:.2f} s, {1000 * seconds / count:.2f} ms each, {state}"
