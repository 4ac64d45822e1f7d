"""A trained model, and its predictions for new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from mklseg.features.mirror import reflect
from mklseg.kernels.channels import Channel, scaled
from mklseg.kernels.pairwise import DOT, pairwise
from mklseg.learning.combinations import Product, Sum
from mklseg.learning.predictor import Predictor
from mklseg.learning.preparing import Inputs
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


@stored("learning.model", "inputs predictor decoder support report settings trials calibration vectors planes")
@dataclass(frozen=True)
class Model:
    """`support` are the training rows that the predictor uses, and `vectors` their scaled features by channel.

    A channel in `planes` needs no support vectors: it has one half-precision weight vector for each output, and the
    factor that undoes its scaling. `settings` are the options in force, and `trials` what validation found.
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

    def trimmed(self) -> "Model":
        """This model without the training rows and the kernels that it never uses."""
        (predictor, rows), used = self.predictor.compact(), np.arange(len(self.inputs.kernels))
        if type(predictor.combination) in (Sum, Product) and predictor.weights.any():
            used = np.flatnonzero(predictor.weights.any(0))
            predictor = replace(predictor, weights=predictor.weights[:, used])
        inputs = self.inputs.keep(used, rows)
        vectors = {name: values[rows] for name, values in self.vectors.items() if name in inputs.channels}
        return replace(self, inputs=inputs, predictor=predictor, support=self.support[rows], vectors=vectors)

    def _plane(self, name: str, channel: Channel) -> tuple[np.ndarray, np.ndarray] | None:
        """The weight vectors of a linear channel, if they are fewer than its support vectors."""
        places = [k for k, kernel in enumerate(self.inputs.kernels) if kernel.channel == name]
        if type(self.predictor.combination) is not Sum or len(places) != 1 or channel.values.dtype != np.float16:
            return None
        kernel = self.inputs.kernels[places[0]]
        if kernel.form.kernel != "linear" or kernel.form.variables or len(self.predictor.biases) >= len(self.support):
            return None
        factors = kernel.factor * self.predictor.weights[self.predictor.kernels, places[0]]
        mixing = self.predictor.mixing(factors, len(self.support))
        dense = mixing if isinstance(mixing, np.ndarray) else mixing.toarray()
        planes = pairwise(DOT, dense.astype(np.float32), channel.values.T)
        if kernel.mirror and channel.mirror is not None:
            planes += kernel.mirror * reflect(planes, channel.mirror)
        peaks = np.abs(planes).max(1) + np.float32(1e-30)
        return (planes / peaks[:, None]).astype(np.float16), peaks

    def with_features(self, name: str, support: Channel) -> "Model":
        """This model, able to work from a channel's features, given those of the support vectors."""
        channel = scaled({name: support}, self.inputs.scalings)[name]
        if "shard" not in self.settings and (plane := self._plane(name, channel)):
            return replace(self, planes=self.planes | {name: plane})
        return replace(self, vectors=self.vectors | {name: channel.values})

    def outputs(self, channels: Mapping[str, Channel]) -> np.ndarray:
        """The predictor's outputs. Each channel is features, or is paired with the support vectors."""
        count = len(next(iter(channels.values())).values)
        direct = frozenset(name for name in self.planes if not channels[name].paired)
        step, parts = max(_BLOCK // (max(len(self.inputs.kernels), 1) * len(self.support)), 16), []
        for start in range(0, count, step):
            block = {name: channel.take(slice(start, start + step)) for name, channel in channels.items()}
            total = self.predictor(self.inputs.across(block, self.vectors, direct))
            for name in sorted(direct):
                values = scaled({name: block[name]}, self.inputs.scalings)[name].values
                total += pairwise(DOT, values, self.planes[name][0]) * self.planes[name][1]
            parts.append(total)
        return np.vstack(parts)

    def scores(self, channels: Mapping[str, Channel]) -> np.ndarray:
        """A score for each class, or the predicted value: (rows, classes or 1)."""
        return self.decoder.scores(self.outputs(channels))


def joined_models(shards: Sequence[Model]) -> Model:
    """One model from those that each solved a run of its binary problems."""
    first, parts, shared = shards[0], [shard.predictor for shard in shards], shards[0].report.problems == ["shared"]
    rows, coefficients, biases, weights = (
        np.concatenate([getattr(p, n) for p in parts]) for n in ("rows", "coefficients", "biases", "weights")
    )
    starts, machines = (
        np.append(0, np.cumsum(np.concatenate([np.diff(part.starts) for part in parts]))),
        np.arange(len(biases)),
    )
    predictor = Predictor(
        parts[0].combination,
        weights[: 1 if shared else None],
        starts,
        rows,
        coefficients,
        machines * (not shared),
        machines,
        biases,
    )
    columns = {
        entry.name: np.concatenate([getattr(s.report, entry.name) for s in shards]) for entry in fields(Report)[2:]
    }
    report = Report([name for shard in shards for name in shard.report.problems], first.report.names, **columns)
    if shared:
        report = replace(
            first.report, objectives=report.objectives.sum(keepdims=True), converged=np.array([report.converged.all()])
        )
    settings = {key: value for key, value in first.settings.items() if key != "shard"}
    return replace(first, predictor=predictor, report=report, settings=settings).trimmed()
