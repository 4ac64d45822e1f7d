"""A trained model, and its predictions for new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from mklseg.features.mirror import reflect
from mklseg.kernels.channels import Channel, features_among, scaled
from mklseg.kernels.pairwise import DOT, pairwise
from mklseg.learning.combinations import Sum
from mklseg.learning.gallery import Gallery
from mklseg.learning.predictor import Machine, Predictor
from mklseg.learning.preparing import Inputs
from mklseg.learning.selection.calibration import label_probabilities, probabilities
from mklseg.learning.targets import Decoder
from mklseg.support.stored import stored

_BLOCK = 2**25  # kernel values held at a time


@stored("learning.report", "problems names weights objectives gaps convex converged iterations histories")
@dataclass(frozen=True)
class Report:
    """How each problem ended: the arrays have a row for each of `problems`, and `weights` a column for each name."""

    problems: list[str]
    names: list[str]
    weights: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    convex: np.ndarray
    converged: np.ndarray
    iterations: np.ndarray
    histories: np.ndarray  # the first objectives, then NaN


@stored("learning.out-of-fold", "rows folds scores truth")
@dataclass(frozen=True)
class OutOfFold:
    """What validation predicted for the training `rows` that it held out, each in one of the `folds`.

    `scores`, (rows, classes or 1), are on the scale of the model's own. `truth` holds the target's values.
    """

    rows: np.ndarray
    folds: np.ndarray
    scores: np.ndarray
    truth: np.ndarray


@stored(
    "learning.model",
    "inputs predictor decoder support report settings trials calibration vectors planes out_of_fold gallery",
)
@dataclass(frozen=True)
class Model:
    """`support` are the training rows that the predictor uses, and `vectors` their scaled features by channel.

    A channel in `planes` needs no support vectors: it has one half-precision weight vector for each output, and the
    factor that undoes its scaling. `settings` are the options in force, and `trials` what validation found.
    A model of images may have a `gallery` of them.
    """

    inputs: Inputs
    predictor: Predictor
    decoder: Decoder
    support: np.ndarray
    report: Report
    settings: dict[str, Any]
    trials: list[dict[str, Any]] = field(default_factory=list)
    calibration: np.ndarray | None = None
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    planes: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    out_of_fold: OutOfFold | None = None
    gallery: Gallery | None = None

    def trimmed(self) -> "Model":
        """This model without the training rows and the kernels that it never uses."""
        predictor, rows = self.predictor.compact()
        used = np.arange(len(self.inputs.kernels))
        if predictor.combination.separable and predictor.weights.any():
            used = np.flatnonzero(predictor.weights.any(0))
            predictor = replace(predictor, weights=predictor.weights[:, used])
        inputs = self.inputs.keep(used, rows)
        vectors = {name: values[rows] for name, values in self.vectors.items() if name in inputs.channels}
        return replace(self, inputs=inputs, predictor=predictor, support=self.support[rows], vectors=vectors)

    def renumbered(self, rows: np.ndarray) -> "Model":
        """This model, with its training row k known as rows[k]."""
        model = replace(self, support=rows[self.support])
        if self.out_of_fold is None:
            return model
        return replace(model, out_of_fold=replace(self.out_of_fold, rows=rows[self.out_of_fold.rows]))

    def _plane(self, name: str, channel: Channel) -> tuple[np.ndarray, np.ndarray] | None:
        """The weight vectors of a linear channel, if they are fewer than its support vectors."""
        predictor = self.predictor
        places = [k for k, kernel in enumerate(self.inputs.kernels) if kernel.channel == name]
        if type(predictor.combination) is not Sum or len(places) != 1 or channel.values.dtype != np.float16:
            return None
        kernel = self.inputs.kernels[places[0]]
        if kernel.form.kernel != "linear" or kernel.form.variables or len(predictor.biases) >= len(self.support):
            return None
        factors = kernel.factor * predictor.weights[predictor.kernels, places[0]]
        mixing = predictor.mixing(factors, len(self.support))
        dense = mixing if isinstance(mixing, np.ndarray) else mixing.toarray()
        planes = pairwise(DOT, dense.astype(np.float32), channel.values.T)
        if kernel.mirror and channel.mirror is not None:
            planes += kernel.mirror * reflect(planes, channel.mirror)
        peaks = np.abs(planes).max(1) + np.float32(1e-30)
        return (planes / peaks[:, None]).astype(np.float16), peaks

    def with_features(self, name: str, support: Channel) -> "Model":
        """This model, able to work from a channel's features, given those of the support vectors."""
        channel = scaled({name: support}, self.inputs.scalings)[name]
        plane = None if "shard" in self.settings else self._plane(name, channel)
        if plane:
            return replace(self, planes=self.planes | {name: plane})
        return replace(self, vectors=self.vectors | {name: channel.values})

    def _block_outputs(self, channels: Mapping[str, Channel]) -> np.ndarray:
        direct = frozenset(self.planes.keys() & features_among(channels).keys())
        total = self.predictor(self.inputs.across(channels, self.vectors, direct))
        for name in sorted(direct):
            planes, peaks = self.planes[name]
            values = scaled({name: channels[name]}, self.inputs.scalings)[name].values
            total += pairwise(DOT, values, planes) * peaks
        return total

    def outputs(self, channels: Mapping[str, Channel]) -> np.ndarray:
        """The predictor's outputs, (rows, outputs). Each channel is features, or is paired with the support vectors."""
        count = len(next(iter(channels.values())).values)
        values_a_row = max(len(self.inputs.kernels), 1) * len(self.support)
        step = max(_BLOCK // values_a_row, 16)
        parts = []
        for start in range(0, count, step):
            rows = slice(start, start + step)
            parts.append(self._block_outputs({name: channel.take(rows) for name, channel in channels.items()}))
        return np.vstack(parts)

    def scores(self, channels: Mapping[str, Channel]) -> np.ndarray:
        """A score for each class, or the predicted value: (rows, classes or 1)."""
        return self.decoder.scores(self.outputs(channels))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The probabilities, (rows, classes), that these scores stand for. The model must have a `calibration`."""
        assert self.calibration is not None, "the model was not validated"
        if self.decoder.multilabel:
            return label_probabilities(scores, self.calibration)
        return probabilities(scores, self.calibration)


def _joined_reports(reports: Sequence[Report]) -> Report:
    columns = {}
    for column in fields(Report):
        if column.name not in ("problems", "names"):
            columns[column.name] = np.concatenate([getattr(report, column.name) for report in reports])
    first = reports[0]
    if first.problems == ["shared"]:
        objective = columns["objectives"].sum(keepdims=True)
        return replace(first, objectives=objective, converged=np.array([columns["converged"].all()]))
    return Report([name for report in reports for name in report.problems], first.names, **columns)


def joined_models(shards: Sequence[Model]) -> Model:
    """One model from those that each solved a run of its binary problems."""
    first = shards[0]
    report = _joined_reports([shard.report for shard in shards])
    shared = report.problems == ["shared"]
    machines: list[Machine] = []
    for shard in shards:
        for machine in shard.predictor.machines():
            machines.append(replace(machine, kernel=0 if shared else len(machines), output=len(machines)))
    predictor = Predictor.of(first.predictor.combination, report.weights, machines)
    settings = {key: value for key, value in first.settings.items() if key != "shard"}
    return replace(first, predictor=predictor, report=report, settings=settings).trimmed()
