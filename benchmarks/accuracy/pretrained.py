"""`-c pretrained` on Caltech-101, beside logistic regression on the class token."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from mklseg.files.sources import read_source
from mklseg.files.tables.labels import read_labels


def run(bench: Bench) -> Iterator[Figure]:
    source, splits = read_source(str(bench.work / bench.features("pretrained"))), bench.splits(20)
    token, theirs = source.channels["token"].values, []
    for split in splits:
        train, test = (read_labels(str(bench.work / split / f"{part}.tsv")) for part in ("train", "test"))
        x = StandardScaler().fit(token[source.rows(train)]).transform(token)
        model = LogisticRegression(max_iter=500).fit(x[source.rows(train)], train.column("label"))
        theirs.append(model.score(x[source.rows(test)], test.column("label")))
    ours = [bench.score(bench.kernels("pretrained"), split) for split in splits]
    beside = f"logistic regression on the class token: {100 * np.mean(theirs):.2f}%"
    yield rate(
        f"Caltech-101, `-c pretrained`, {len(splits)} splits", ours, 96, beside, f"split 1: {100 * ours[0]:.2f}%"
    )
