"""The classifier comparison of Moghaddam and Yang (2002), on 21×12 thumbnails of any labelled images."""

import warnings
from collections.abc import Callable
from typing import Any

import click
import numpy as np
from sklearn import discriminant_analysis, linear_model, neighbors
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline

from mklseg.cli import Command, options
from mklseg.estimators import MKLClassifier
from mklseg.files.describing import new_describer
from mklseg.files.images.sets import open_images
from mklseg.files.seen import fold_groups
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.learning.selection import splits
from mklseg.metrics.classes import class_scores
from mklseg.reports.text import aligned, percent, to_json
from mklseg.rows.join import find
from mklseg.support.errors import DataError, some

Maker = Callable[[int, int], Any]  # an estimator, from the size of the smallest training class and the seed


class RadialUnits(TransformerMixin, BaseEstimator):
    """An RBF network's hidden layer: Gaussians at k-means centres, as wide as the mean distance to them."""

    def __init__(self, count: int = 20, seed: int = 0) -> None:
        self.count = count
        self.seed = seed

    def fit(self, x: np.ndarray, y: Any = None) -> "RadialUnits":
        """Find the centres among the rows of x."""
        self.centres_ = KMeans(min(self.count, max(len(x) // 3, 1)), n_init=1, random_state=self.seed).fit(x)
        self.width_ = np.mean(self.centres_.transform(x) ** 2) or 1.0
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        """The units' responses: (rows, centres)."""
        return np.exp(-(self.centres_.transform(x) ** 2) / self.width_)


def _svm(kernel: str, seed: int) -> Any:
    return MKLClassifier(kernel=kernel, combine="average", machine="svm", scale="none", random_state=seed)


def _network(units: int, seed: int) -> Any:
    return make_pipeline(RadialUnits(units, seed), linear_model.RidgeClassifier(1e-3))


def _quadratic(smallest: int, seed: int) -> Any:
    """Each class's covariance needs more rows than dimensions."""
    return make_pipeline(
        PCA(min(max(smallest // 4, 1), 50), random_state=seed),
        discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.01),
    )


CLASSIFIERS: dict[str, Maker] = {
    "SVM, RBF kernel": lambda smallest, seed: _svm("rbf", seed),
    "SVM, cubic kernel": lambda smallest, seed: _svm("poly", seed),
    "ensemble of RBF networks": lambda smallest, seed: VotingClassifier(
        [(str(k), _network(20 + 5 * k, (seed + k) % 2**32)) for k in range(15)]
    ),
    "RBF network": lambda smallest, seed: _network(40, seed),
    "quadratic": _quadratic,
    "Fisher": lambda smallest, seed: discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "nearest neighbour": lambda smallest, seed: neighbors.KNeighborsClassifier(1),
    "linear": lambda smallest, seed: linear_model.RidgeClassifier(1e-3),
}


def _classes(ids: list[str], labels: Labels | None) -> np.ndarray:
    """Each image's label or, without a label file, its folder."""
    if labels is None:
        return np.array([name.split("/")[0] for name in ids])
    return np.array(labels.column("label"))[find(ids, labels.ids)]


def _errors(make: Maker, x: np.ndarray, y: np.ndarray, fold: np.ndarray, seed: int) -> dict[str, Any]:
    guesses = y.copy()
    for number in np.unique(fold):
        held = fold == number
        _, sizes = np.unique(y[~held], return_counts=True)
        guesses[held] = make(int(sizes.min()), seed).fit(x[~held], y[~held]).predict(x[held])
    scores = class_scores(y.tolist(), guesses.tolist())
    return {"overall": 1 - scores.accuracy, "per_class": {name: 1 - rate for name, rate in scores.per_class.items()}}


@click.command(cls=Command)
@click.argument("images")
@click.option("--labels", "label_file", metavar="FILE", help="[default: each image's folder]")
@click.option("--folds", default=5, type=click.IntRange(2))
@options.crop
@options.seed
@options.as_json
@options.output
def main(
    images: str, label_file: str | None, folds: int, crop: str | None, seed: int, as_json: bool, output: str
) -> None:
    """Print each classifier's cross-validated error rate, overall and for each class."""
    check_output(output, [label_file, crop])
    labels = read_labels(label_file).unique() if label_file else None
    image_set = open_images(images, label_file, crop)
    ids = image_set.ids
    y = _classes(ids, labels)
    names, sizes = np.unique(y, return_counts=True)
    least = max(folds, 4)
    if len(names) < 2 or sizes.min() < least:
        raise DataError(
            f"{label_file or images}: needs two classes, each of {least} images; "
            f"the smallest is {some([names[sizes.argmin()]])}"
        )
    described = new_describer("thumbnail").describe(image_set, ids, ["thumbnail"])
    x = np.array([row["thumbnail"] for row in described], float)
    groups = fold_groups(image_set.contents(), labels)
    fold = splits.folds(splits.codes(y), groups, folds, np.random.default_rng(seed))
    warnings.filterwarnings("ignore", module="sklearn")
    errors = {name: _errors(make, x, y, fold, seed) for name, make in CLASSIFIERS.items()}
    table = [["error rate", "overall", *names]]
    for name, found in errors.items():
        table.append([name, percent(found["overall"]), *map(percent, found["per_class"].values())])
    write_text(output, to_json({"errors": errors, "table": table}) if as_json else "\n".join(aligned(table)) + "\n")


if __name__ == "__main__":
    main()
