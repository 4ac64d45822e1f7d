"""scikit-learn estimators over `mklseg.learning.training.train`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mklseg.kernels.channels import Channel
from mklseg.kernels.forms import Bank, Form
from mklseg.learning.options import Options
from mklseg.learning.selection.calibration import probabilities
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.support import settings

_parameters = dataclass(kw_only=True, eq=False, repr=False)


@_parameters
class _MKL(BaseEstimator):
    """`views` gives each channel's columns by name; by default all columns are one channel.

    `kernel` is a name, a `Form` or a `Bank`, or a dict of those by view. The other parameters are the options of
    `mklseg train-mkl`; `combine` and `penalty` also take your own objects. Fitting sets `weights_`, which has a row
    for each problem and a column for each of `weight_names_`.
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

    def _channels(self, x: np.ndarray) -> dict[str, Channel]:
        headings = np.array(getattr(self, "feature_names_in_", np.arange(x.shape[1])), str)
        channels = {}
        for name, columns in (self.views or {"x": slice(None)}).items():
            if not isinstance(columns, slice):
                columns = [list(headings).index(column) if isinstance(column, str) else column for column in columns]
            kernel = self.kernel[name] if isinstance(self.kernel, Mapping) else self.kernel
            if isinstance(kernel, str):
                kernel = settings.build(
                    Form, {"kernel": kernel, "scale": "none" if Form(kernel).measure.histograms else self.scale}
                )
            form, bank = (Form(), kernel) if isinstance(kernel, Bank) else (kernel, None)
            channels[name] = Channel(x[:, columns], form, columns=tuple(headings[columns].tolist()), bank=bank)
        return channels

    def _fit(self, x: np.ndarray, target: Target, **more: Any) -> Self:
        given = {
            key: value for key, value in self.get_params(deep=False).items() if key in settings.names(Options)
        } | more
        plain = {
            key: np.ravel(value).tolist() if np.ndim(value) else np.array(value).item()
            for key, value in given.items()
            if value is not None
        }
        seed = int(check_random_state(self.random_state).randint(1, 2**31))
        self.model_ = train(
            self._channels(x), target, settings.build(Options, plain | {"task": self._task, "seed": seed})
        )
        report = self.model_.report
        self.weights_, self.weight_names_, self.support_ = report.weights, report.names, self.model_.support
        if not report.converged.all():
            warnings.warn(
                f"the gap is still {report.gaps.max():.2g}; raise `iterations` or `gap`",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _scores(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.scores(self._channels(validate_data(self, x, dtype=np.float64, reset=False)))


@_parameters
class MKLClassifier(ClassifierMixin, _MKL):
    """Multiple kernel classification. With `calibrate=True` it has `predict_proba`."""

    C: float | None = None
    weights: str | None = None
    multiclass: str = "one-vs-all"
    class_weight: Any = None
    calibrate: bool = False
    _task: ClassVar[str] = "classify"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows of one group stay in one validation fold."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, values = np.unique(y, return_inverse=True)
        weights = self.class_weight
        if isinstance(weights, Mapping):
            weights = {str(name): float(weight) for name, weight in weights.items()}
        return self._fit(
            X,
            Target(values, tuple(map(str, self.classes_)), None if groups is None else np.asarray(groups)),
            class_weight=weights,
        )

    def _class_scores(self, x: Any) -> np.ndarray:
        scores = self._scores(x)
        if self.calibrate and self.model_.calibration is not None:  # so that labels and probabilities agree
            scores[:, -1] += self.model_.calibration[1] / self.model_.calibration[0]
        return scores

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._class_scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._class_scores(X).argmax(1)
        return self.classes_[best]

    @available_if(lambda self: self.calibrate)
    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        if self.model_.calibration is None:
            raise ValueError("no class had two rows to validate on, so there are no probabilities")
        return probabilities(scores, self.model_.calibration)


@_parameters
class MKLRegressor(RegressorMixin, _MKL):
    """Multiple kernel ε-regression."""

    C: float | None = None
    epsilon: float | None = None
    _task: ClassVar[str] = "regress"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows of one group stay in one validation fold."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, Target(y.astype(float), groups=None if groups is None else np.asarray(groups)))

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0]


@_parameters
class MKLNoveltyDetector(OutlierMixin, _MKL):
    """Multiple kernel one-class SVM. `predict` gives 1 for normal rows and −1 for novel ones."""

    nu: float = 0.1
    _task: ClassVar[str] = "novelty"

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, dtype=np.float64)
        self._fit(X, Target(np.zeros(len(X))))
        self.offset_ = -float(self.model_.predictor.biases[0])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0]

    def score_samples(self, X: Any) -> np.ndarray:
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        return np.where(self.decision_function(X) >= 0, 1, -1)
