"""A trained model, and its predictions for new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.features.mirror import reflect
from mklseg.kernels.channels import Channel, scaled
from mklseg.kernels.pairwise import DOT, pairwise
from mklseg.learning.combinations import Sum
from mklseg.learning.predictor import Predictor
from mklseg.learning.preparing import Inputs
from mklseg.learning.targets import Decoder

_BLOCK = 2**25  # kernel values held at a time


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

    def _plane(self, name: str, channel: Channel) -> tuple[np.ndarray, np.ndarray] | None:
        """The weight vectors of a linear channel, if they are fewer than its support vectors."""
        places = [k for k, kernel in enumerate(self.inputs.kernels) if kernel.channel == name]
        if type(self.predictor.combination) is not Sum or len(places) != 1 or channel.values.dtype != np.float16:
            return None
        kernel = self.inputs.kernels[places[0]]
        if kernel.form.kernel != "linear" or kernel.form.variables or len(self.predictor.biases) >= len(self.support):
            return None
        factors = kernel.factor * self.predictor.weights[self.predictor.kernels, places[0]]
        mixing = self.predictor.mixing(factors, len(self.support)).toarray().astype(np.float32)
        planes = pairwise(DOT, mixing, channel.values.T)
        if kernel.mirror and channel.mirror is not None:
            planes += kernel.mirror * reflect(planes, channel.mirror)
        peaks = np.abs(planes).max(1) + np.float32(1e-30)
        return (planes / peaks[:, None]).astype(np.float16), peaks

    def with_features(self, name: str, support: Channel) -> "Model":
        """This model, able to work from a channel's features, given those of the support vectors."""
        channel = scaled({name: support}, self.inputs.scalings)[name]
        if plane := self._plane(name, channel):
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
