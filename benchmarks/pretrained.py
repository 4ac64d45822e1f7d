"""`-c pretrained` on Caltech-101, beside logistic regression on the class token."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import Bench, spread
from mklseg.files.labels import read_labels
from mklseg.files.sources import read_source


def run(bench: Bench) -> Iterator[str]:
    source, splits = read_source(str(bench.work / bench.features("pretrained"))), bench.splits(20)[:: bench.every]
    token, theirs = source.channels["token"].values, []
    for split in splits:
        train, test = (read_labels(str(bench.work / split / f"{part}.tsv")) for part in ("train", "test"))
        x = StandardScaler().fit(token[source.rows(train)]).transform(token)
        model = LogisticRegression(max_iter=500).fit(x[source.rows(train)], train.column("label"))
        theirs.append(model.score(x[source.rows(test)], test.column("label")))
    ours = [bench.score(bench.kernels("pretrained"), split, "--threads 2") for split in splits]
    yield f"{len(splits)} splits: ours {spread(ours)}%, first split {spread(ours[:1])}%"
    yield f"logistic regression {spread(theirs)}%; paired difference {spread(np.subtract(ours, theirs).tolist())}"
