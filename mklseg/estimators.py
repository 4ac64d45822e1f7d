"""scikit-learn estimators over `mklseg.learning.training.train`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mklseg.kernels.channels import Channel, Features, Pairwise
from mklseg.kernels.forms import COMPUTED, Bank, Form
from mklseg.learning.options import FLAGS, training_options
from mklseg.learning.selection.splits import codes
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.support import settings
from mklseg.support.compatibility import as_parameters
from mklseg.support.errors import DataError, OptionError, unknown
from mklseg.support.hashes import digest
from mklseg.support.resources import require

_parameters = dataclass(kw_only=True, eq=False, repr=False)


@dataclass(frozen=True)
class _Sample:
    """The `rows` of the input that training uses, and their `weights` and `groups`."""

    rows: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None


def _checked_weights(sample_weight: Any, count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"`sample_weight` has the shape {weights.shape}, but there are {count} rows")
    if weights.min() < 0:
        raise ValueError("`sample_weight` must not be negative")
    if not weights.any():
        raise ValueError("`sample_weight` must hold at least one weight above zero")
    return weights


def _check_square(grams: np.ndarray) -> None:
    if grams.shape[0] != grams.shape[1]:
        raise ValueError(
            f"with kernel='precomputed', `fit` needs X of the shape (rows, rows, kernels), not {grams.shape}"
        )
    for k, gram in enumerate(np.moveaxis(np.atleast_3d(grams), 2, 0)):
        size = np.abs(gram).max()
        if np.abs(gram - gram.T).max() > 0.01 * size:
            raise ValueError(f"kernel {k} of X is not symmetric, so it does not compare the training rows")
        if size > 0 and np.abs(gram.diagonal()).max() <= 1e-3 * size:
            raise ValueError(f"kernel {k} of X has a zero diagonal, as distances do; give exp(-distances / their mean)")


@_parameters
class _MKL(BaseEstimator):
    """`views` gives each channel's columns by name; by default all columns are one channel.

    `kernel` is a name, a `Form` or a `Bank`, or a dict of those by view. With "precomputed", X is a stack of Gram
    matrices, (rows, training rows, kernels). The other parameters are the options of `mklseg train-mkl`; `combine`
    and `penalty` also take your own objects. Fitting sets `weights_`, which has a row for each problem and a column
    for each of `weight_names_`.
    """

    views: Mapping[str, Any] | None = None
    kernel: Any = "rbf"
    scale: str = "standard"
    combine: Any = None
    penalty: Any = None
    sigma: Any = None
    p: float | None = None
    ratio: float | None = None
    mean: Any = None
    covariance: Any = None
    log_det: float | None = None
    negative: bool = False
    terms: int = 2
    dimensions: int = 2
    normalize: str = "diagonal"
    folds: int = 5
    gap: float = 1e-3
    iterations: int = 1000
    solver: str = "fast"
    random_state: Any = 0
    _task: ClassVar[str]

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.three_d_array = self._precomputed
        tags.input_tags.allow_nan = not self._precomputed
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any, y: Any = "no_validation", reset: bool = True, **checks: Any) -> Any:
        """X, or X and y, as scikit-learn checks them. X may still be sparse."""
        if self._precomputed:
            checks |= {"dtype": [np.float64, np.float32], "allow_nd": True}
        else:
            checks |= {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        return validate_data(self, X, y, reset=reset, accept_sparse="csr", **checks)

    def _dense(self, x: Any) -> np.ndarray:
        if x.ndim > 3:
            raise ValueError(f"with kernel='precomputed', X must be (rows, training rows, kernels), not {x.shape}")
        if not sparse.issparse(x):
            return x
        require("a dense copy of X", "give fewer columns, or kernel='precomputed'", memory=32.0 * np.prod(x.shape))
        return x.toarray()

    def _columns(self, view: str, columns: Any, headings: list[str]) -> np.ndarray:
        """The places of a view's columns, which are given by name, place, slice or mask."""
        places = np.arange(len(headings))
        if not isinstance(columns, slice):
            columns = [columns] if np.isscalar(columns) else list(columns)
            for column in columns:
                if isinstance(column, str) and column not in headings:
                    raise OptionError(f"`views[{view!r}]`: {unknown('column', column, headings)}")
            columns = [headings.index(column) if isinstance(column, str) else column for column in columns]
        try:
            places = places[columns]
        except (IndexError, TypeError) as error:
            raise OptionError(f"`views[{view!r}]` does not fit the {len(headings)} columns of X: {error}") from None
        if not len(places):
            raise OptionError(f"`views[{view!r}]` has no column")
        return places

    def _kernel_of(self, view: str) -> Form | Bank:
        kernel = self.kernel
        if isinstance(kernel, Mapping):
            if view not in kernel:
                raise OptionError(f"`kernel` has no entry for the view {view!r}")
            kernel = kernel[view]
        if isinstance(kernel, Form | Bank):
            return kernel
        if kernel not in COMPUTED:
            raise OptionError(f"`kernel`: {unknown('kernel', kernel, [*COMPUTED, 'precomputed'])}")
        scale = "none" if Form(kernel).measure.histograms else self.scale
        return settings.build(Form, {"kernel": kernel, "scale": scale})

    def _features(self, x: np.ndarray) -> dict[str, Channel]:
        headings = [str(name) for name in getattr(self, "feature_names_in_", range(x.shape[1]))]
        channels: dict[str, Channel] = {}
        for view, columns in (self.views or {"x": slice(None)}).items():
            places = self._columns(view, columns, headings)
            features = Features(x[:, places], columns=tuple(headings[place] for place in places))
            kernel = self._kernel_of(view)
            channels[view] = (
                replace(features, bank=kernel) if isinstance(kernel, Bank) else replace(features, form=kernel)
            )
        return channels

    def _channels(self, x: np.ndarray, rows: np.ndarray | slice, trained: np.ndarray) -> dict[str, Channel]:
        """The channels of some `rows` of x. Precomputed kernels keep the columns of the `trained` rows."""
        if not self._precomputed:
            return self._features(x[rows])
        if self.views:
            raise OptionError("`views` does not go with kernel='precomputed'")
        grams = np.moveaxis(np.atleast_3d(x), 2, 0)
        return {str(k): Pairwise(gram, Form("gram")).take(rows, trained) for k, gram in enumerate(grams)}

    def _sample(self, x: np.ndarray, y: np.ndarray, groups: Any, sample_weight: Any) -> _Sample:
        """Drop the rows without weight. Repeated rows become one of more weight, so that no fold leaks."""
        weights = _checked_weights(sample_weight, len(x))
        if groups is not None:
            check_consistent_length(x, groups)
            groups = codes(groups)
        rows = np.flatnonzero(weights)
        weights = weights[rows]
        if self.solver != "libsvm":  # which cannot weigh rows
            first: dict[tuple[str, Any, Any], int] = {}
            keys = [(digest(x[row].tobytes()), y[row], None if groups is None else groups[row]) for row in rows]
            owners = [first.setdefault(key, row) for key, row in zip(keys, rows.tolist(), strict=True)]
            rows, places = np.unique(owners, return_inverse=True)
            weights = np.bincount(places, weights)
        return _Sample(rows, None if (weights == 1).all() else weights, None if groups is None else groups[rows])

    def _fit(self, x: np.ndarray, sample: _Sample, target: Target, **more: Any) -> Self:
        if self._precomputed:
            _check_square(x)
        flags = {name: value for name, value in self.get_params(deep=False).items() if name in FLAGS}
        seed = int(check_random_state(self.random_state).randint(1, 2**31))
        target = replace(target, groups=sample.groups, weights=sample.weights)
        with as_parameters():
            options = training_options(**flags | more, task=self._task, seed=seed)
            channels = self._channels(x, sample.rows, sample.rows)
            self.model_ = train(channels, target, options).renumbered(sample.rows)
        report = self.model_.report
        self._stacked = np.atleast_3d(x).shape[2]
        self.weights_ = report.weights
        self.weight_names_ = report.names
        self.support_ = self.model_.support
        if not report.converged.all():
            message = f"the gap is still {report.gaps.max():.2g}; raise `iterations` or `gap`"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        x = self._dense(self._checked(X, reset=False))
        if np.atleast_3d(x).shape[2] != self._stacked:
            raise DataError(f"X has {np.atleast_3d(x).shape[2]} kernels, but `fit` was given {self._stacked}")
        return self.model_.scores(self._channels(x, slice(None), self.support_))


@_parameters
class MKLClassifier(ClassifierMixin, _MKL):
    """Multiple kernel classification. With `calibrate=True` it has `predict_proba`.

    `class_weight="auto"` lets validation choose class weights for mean class accuracy.
    """

    C: float | None = None
    machine: str | None = None
    weights: str | None = None
    multiclass: str = "one-vs-all"
    class_weight: Any = None
    calibrate: bool = False
    _task: ClassVar[str] = "classify"

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Rows with equal `groups` stay in one validation fold. `sample_weight` multiplies each row's C."""
        x, y = self._checked(X, y)
        check_classification_targets(y)
        x = self._dense(x)
        sample = self._sample(x, y, groups, sample_weight)
        self.classes_, values = np.unique(y[sample.rows], return_inverse=True)
        target = Target(values, tuple(map(str, self.classes_)))
        return self._fit(x, sample, target, class_weight=self.class_weight or "none")

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, (rows, classes); for two classes, that of the second, (rows,)."""
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class: (rows,)."""
        best = self._scores(X).argmax(1)
        return self.classes_[best]

    @available_if(lambda self: self.calibrate)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability: (rows, classes)."""
        scores = self._scores(X)
        if self.model_.calibration is None:
            raise ValueError("no class had two rows to validate on, so there are no probabilities")
        return self.model_.probabilities(scores)


@_parameters
class MKLRegressor(RegressorMixin, _MKL):
    """Multiple kernel ε-regression."""

    C: float | None = None
    machine: str | None = None
    epsilon: float | None = None
    _task: ClassVar[str] = "regress"

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Rows with equal `groups` stay in one validation fold. `sample_weight` multiplies each row's C."""
        x, y = self._checked(X, y, y_numeric=True, ensure_min_samples=2)
        x = self._dense(x)
        sample = self._sample(x, y, groups, sample_weight)
        return self._fit(x, sample, Target(y[sample.rows].astype(float)))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's value: (rows,)."""
        return self._scores(X)[:, 0]


@_parameters
class MKLNoveltyDetector(OutlierMixin, _MKL):
    """Multiple kernel one-class SVM. About a share `nu` of new normal rows are called novel."""

    nu: float = 0.1
    _task: ClassVar[str] = "novelty"

    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Every row is taken as normal, and `y` is ignored. Rows with equal `groups` stay in one validation fold."""
        x = self._dense(self._checked(X))
        sample = self._sample(x, np.zeros(len(x)), groups, sample_weight)
        self._fit(x, sample, Target(np.zeros(len(sample.rows))))
        self.offset_ = -self.model_.decoder.scores(self.model_.predictor.biases[None]).item()
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """A score, (rows,), that is below 0 for novel rows."""
        return self._scores(X)[:, 0]

    def score_samples(self, X: Any) -> np.ndarray:
        """The score before `offset_` is taken from it: (rows,)."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """1 for normal rows and −1 for novel ones: (rows,)."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
