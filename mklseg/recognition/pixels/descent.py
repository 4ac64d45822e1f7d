"""Fits pixel machines to the cross-entropy by stochastic descent (Adam with weight decay; Loshchilov, Hutter 2019).

One machine for each held-out fold and one for all pixels descend together, as a batch of matrix products.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mklseg.recognition.pixels.machine import Machine, gaussian_kernel, softmax
from mklseg.recognition.pixels.sampling import Pixels

_BATCH = 256
_NOISE_ROWS = 2048
_SPREAD_SAMPLE = 8000


@dataclass(frozen=True)
class Descent:
    """A machine's size, and how it is trained. `dropout` is the share of features that each step hides."""

    rank: int = 32
    landmarks: int = 96
    steps: int = 1000
    rate: float = 0.004
    decay: float = 1.0
    dropout: float = 0.3
    spread: float = 1.5  # the typical distance between two points at the start


class Parameters(NamedTuple):
    """The arrays of a batch of machines, each with the machines along its first axis."""

    projection: np.ndarray
    landmarks: np.ndarray
    coefficients: np.ndarray
    linear: np.ndarray
    bias: np.ndarray
    votes: np.ndarray


def _transposed(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(-1, -2)


def loss_gradient(parameters: Parameters, features: np.ndarray, votes: np.ndarray, truth: np.ndarray) -> Parameters:
    """The gradient of each machine's summed cross-entropy.

    `features` is (machines, n, depth), `votes` is (machines, n, classes, voters) and `truth` (machines, n, classes).
    """
    points = features @ parameters.projection
    kernel = gaussian_kernel(points, parameters.landmarks)
    scores = kernel @ parameters.coefficients + points @ parameters.linear + parameters.bias
    by_voter = votes.reshape(len(votes), truth[0].size, votes.shape[3])
    scores += (by_voter @ parameters.votes).reshape(scores.shape)
    excess = softmax(scores) - truth
    pull = 2 * (excess @ _transposed(parameters.coefficients)) * kernel
    by_point = pull @ parameters.landmarks - pull.sum(2)[..., None] * points + excess @ _transposed(parameters.linear)
    return Parameters(
        projection=_transposed(features) @ by_point,
        landmarks=_transposed(pull) @ points - pull.sum(1)[..., None] * parameters.landmarks,
        coefficients=_transposed(kernel) @ excess,
        linear=_transposed(points) @ excess,
        bias=excess.sum(1, keepdims=True),
        votes=_transposed(by_voter) @ excess.reshape(len(excess), -1, 1),
    )


class _Adam:
    """Moves one array in place."""

    def __init__(self, values: np.ndarray, pace: float, decay: float) -> None:
        self.values = values
        self.pace = pace
        self.decay = decay
        self.momentum = np.zeros_like(values)
        self.energy = np.zeros_like(values)

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self.momentum += 0.1 * (gradient - self.momentum)
        self.energy += 0.01 * (gradient * gradient - self.energy)
        self.values *= 1 - rate * self.decay
        self.values -= (rate * self.pace) * self.momentum / (np.sqrt(self.energy) + 1e-6)


class _Design:
    """The channels side by side: centred, each column of unit deviation, times its channel's gain."""

    def __init__(self, features: Mapping[str, np.ndarray], gains: Mapping[str, float]) -> None:
        self.names = list(gains)
        self.ends = np.cumsum([features[name].shape[1] for name in gains])
        self.values = np.hstack([features[name] for name in gains], dtype=np.float32)
        self.means = self.values.mean(0, float).astype(np.float32)
        self.values -= self.means
        deviations = np.split(
            np.sqrt(np.einsum("ij,ij->j", self.values, self.values) / len(self.values)), self.ends[:-1]
        )
        scales = [gain * column_scales(own) for gain, own in zip(gains.values(), deviations, strict=True)]
        self.scales = np.concatenate(scales).astype(np.float32)
        self.values *= self.scales

    def principal_axes(self, rank: int) -> np.ndarray:
        """A projection, (depth, rank), that half whitens and gives a mean deviation of 1."""
        sample = self.values[:: len(self.values) // _SPREAD_SAMPLE + 1]
        variances, axes = np.linalg.eigh((sample.T @ sample).astype(float) / len(sample))
        variances = np.maximum(variances[-rank:], 1e-2)
        return (axes[:, -rank:] / variances**0.25 / np.mean(variances**0.25)).astype(np.float32)

    def machine(self, parameters: Parameters, voters: Sequence[str]) -> Machine:
        """The machine of one set of parameters, for features as they come."""
        projection = self.scales[:, None] * parameters.projection
        return Machine(
            projections=dict(zip(self.names, np.split(projection, self.ends[:-1]), strict=True)),
            centre=self.means @ projection,
            landmarks=parameters.landmarks,
            coefficients=parameters.coefficients,
            linear=parameters.linear,
            bias=parameters.bias[0],
            votes=dict(zip(voters, parameters.votes[:, 0].tolist(), strict=True)),
        )


def column_scales(deviations: np.ndarray) -> np.ndarray:
    """Factors that even out one channel's columns, without blowing up those that hardly vary."""
    return 1 / (deviations + 0.1 * deviations.mean() + 1e-3)


@dataclass(frozen=True)
class Fit:
    """The `machine` of all pixels, and one for each fold that has not seen it; their `scores`, (pixels, classes)."""

    machine: Machine
    by_fold: list[Machine]
    scores: np.ndarray


def held_out_scores(by_fold: Sequence[Machine], pixels: Pixels) -> np.ndarray:
    """Each pixel's log odds, (pixels, classes), from the machine that has not seen its fold."""
    scores = np.empty((len(pixels), pixels.count), np.float32)
    for fold, machine in enumerate(by_fold):
        held = pixels.folds == fold
        scores[held] = machine.scores({name: pixels.features[name][held] for name in machine.channels})
    return scores


def fit_machines(
    pixels: Pixels, gains: Mapping[str, float], voters: Sequence[str], descent: Descent, rng: np.random.Generator
) -> Fit:
    """Train on the channels in `gains`, which scale them. The channels in `voters` hold log probabilities."""
    design = _Design(pixels.features, gains)
    votes = np.empty((len(pixels), pixels.count, len(voters)), np.float32)
    for place, name in enumerate(voters):
        votes[..., place] = pixels.features[name]
    folds = range(pixels.folds.max() + 1)
    training = [np.flatnonzero(pixels.folds != fold) for fold in folds] + [np.arange(len(pixels))]
    training = [rows if len(rows) else training[-1] for rows in training]

    axes = design.principal_axes(descent.rank)
    rank = axes.shape[1]
    unit = descent.spread / (2 * rank) ** 0.5
    landmarks = np.array([design.values[rng.choice(rows, descent.landmarks)] @ axes for rows in training])
    parameters = Parameters(
        projection=np.tile(unit * axes, (len(training), 1, 1)),
        landmarks=unit * landmarks,
        coefficients=np.zeros((len(training), descent.landmarks, pixels.count), np.float32),
        linear=np.zeros((len(training), rank, pixels.count), np.float32),
        bias=np.zeros((len(training), 1, pixels.count), np.float32),
        votes=np.full((len(training), len(voters), 1), 1 / max(len(voters), 1), np.float32),
    )
    paces = (unit, 5 * unit, 10, 5, 3, 1)
    decays = (descent.decay,) * 4 + (0, 0)
    optimisers = [_Adam(*settings) for settings in zip(parameters, paces, decays, strict=True)]

    kept = rng.random((_NOISE_ROWS, design.values.shape[1])) >= descent.dropout
    noise = (kept / (1 - descent.dropout)).astype(np.float32)
    batches = np.stack([rng.choice(rows, (descent.steps, _BATCH)) for rows in training], 1)
    one_hot = np.eye(pixels.count, dtype=np.float32)
    for step, rows in enumerate(batches):
        features = design.values[rows]
        start = rng.integers(_NOISE_ROWS - _BATCH)
        features *= noise[start : start + _BATCH]
        gradients = loss_gradient(parameters, features, votes[rows], one_hot[pixels.labels[rows]])
        for optimiser, gradient in zip(optimisers, gradients, strict=True):
            optimiser.step(gradient, descent.rate * (1 - step / descent.steps))
        np.maximum(parameters.votes, 0, out=parameters.votes)

    *by_fold, whole = (design.machine(Parameters(*own), voters) for own in zip(*parameters, strict=True))
    return Fit(whole, by_fold, held_out_scores(by_fold, pixels))
