"""Fits pixel machines to the cross-entropy by stochastic descent (Adam with weight decay; Loshchilov, Hutter 2019).

One machine for each held-out fold and one for all pixels descend together, as a batch of matrix products.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mklseg.recognition.pixels.machine import Machine, gaussian_kernel, softmax
from mklseg.recognition.pixels.sampling import Pixels
from mklseg.support.compiled import vectorised
from mklseg.support.processes import imap_long
from mklseg.support.resources import bands
from mklseg.support.threads import each, thread_count

_BATCH = 256
_NOISE_ROWS = 2048
_SPREAD_SAMPLE = 8000
_SCORED = 4096  # held-out pixels that one thread scores at a time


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
    pull = excess @ _transposed(2 * parameters.coefficients)
    pull *= kernel
    ones = np.ones(max(pull.shape[1:]), pull.dtype)  # a product adds up short axes faster than `sum` does
    by_point = pull @ parameters.landmarks + excess @ _transposed(parameters.linear)
    by_point -= (pull @ ones[: pull.shape[2]])[..., None] * points
    return Parameters(
        projection=_transposed(features) @ by_point,
        landmarks=_transposed(pull) @ points - (ones[: pull.shape[1]] @ pull)[..., None] * parameters.landmarks,
        coefficients=_transposed(kernel) @ excess,
        linear=_transposed(points) @ excess,
        bias=ones[None, : pull.shape[1]] @ excess,
        votes=_transposed(by_voter) @ excess.reshape(len(excess), -1, 1),
    )


@vectorised
def _gather(values: np.ndarray, rows: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (machines, n, depth), with these `rows` of the values, (machines, n), times the `noise`."""
    for machine in range(len(rows)):
        for n in range(rows.shape[1]):
            row = rows[machine, n]
            for k in range(values.shape[1]):
                out[machine, n, k] = values[row, k] * noise[n, k]


@vectorised
def _adam_step(values: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rules: np.ndarray, rate: float) -> None:
    """Move `values`, (machines, parameters), in place, with their two running `moments`, (2, machines, parameters).

    `rules`, (3, parameters), holds each one's pace, its decay and its least value.
    """
    step = np.float32(rate)
    for machine in range(len(values)):
        for k in range(values.shape[1]):
            slope = gradient[machine, k]
            momentum = np.float32(0.9) * moments[0, machine, k] + np.float32(0.1) * slope
            energy = np.float32(0.99) * moments[1, machine, k] + np.float32(0.01) * slope * slope
            moments[0, machine, k] = momentum
            moments[1, machine, k] = energy
            move = rules[0, k] * momentum / (np.sqrt(energy) + np.float32(1e-6)) + rules[1, k] * values[machine, k]
            values[machine, k] = max(values[machine, k] - step * move, rules[2, k])


def _flat(parameters: Parameters) -> np.ndarray:
    """Each machine's arrays end to end, (machines, parameters)."""
    return np.concatenate([array.reshape(len(array), -1) for array in parameters], 1)


def _shaped(flat: np.ndarray, like: Parameters) -> Parameters:
    """The inverse of `_flat`, as views."""
    parts = np.split(flat, np.cumsum([array[0].size for array in like[:-1]]), 1)
    return Parameters(*(part.reshape(len(flat), *array.shape[1:]) for part, array in zip(parts, like, strict=True)))


class _Design:
    """The channels side by side: centred, each column of unit deviation, times its channel's gain."""

    def __init__(self, pixels: Pixels, gains: Mapping[str, float]) -> None:
        self.names = list(gains)
        self.ends = np.cumsum([pixels.features[name].shape[1] for name in gains])
        self.values = np.empty((len(pixels), self.ends[-1]), np.float32)
        runs = bands(self.values)

        def fill(rows: slice) -> np.ndarray:
            return np.concatenate([pixels.features[name][rows] for name in gains], 1, self.values[rows]).sum(0, float)

        def centre(rows: slice) -> np.ndarray:
            self.values[rows] -= self.means
            return np.einsum("ij,ij->j", self.values[rows], self.values[rows])

        self.means = (np.sum(each(fill, runs), 0) / len(pixels)).astype(np.float32)
        deviations = np.split(np.sqrt(np.sum(each(centre, runs), 0) / len(pixels)), self.ends[:-1])
        scales = [gain * column_scales(own) for gain, own in zip(gains.values(), deviations, strict=True)]
        self.scales = np.concatenate(scales).astype(np.float32)
        each(lambda rows: np.multiply(self.values[rows], self.scales, out=self.values[rows]), runs)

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

    def fill(job: tuple[Machine, np.ndarray]) -> None:
        machine, rows = job
        scores[rows] = machine.scores({name: pixels.features[name].take(rows, 0) for name in machine.channels})

    jobs = []
    for fold, machine in enumerate(by_fold):
        held = np.flatnonzero(pixels.folds == fold)
        jobs += [(machine, held[start : start + _SCORED]) for start in range(0, len(held), _SCORED)]
    each(fill, jobs)
    return scores


@dataclass(frozen=True)
class Plan:
    """The channels that a machine projects, with their `gains`, and the `voters`, which hold log probabilities."""

    gains: Mapping[str, float]
    voters: Sequence[str] = ()
    descent: Descent = field(default_factory=Descent)


class _Machines:
    """One plan's machines, from their start: one without each fold, and last one for all pixels."""

    def __init__(self, pixels: Pixels, plan: Plan, design: _Design, rng: np.random.Generator) -> None:
        self.pixels = pixels
        self.plan = plan
        self.design = design
        self.votes = np.empty((len(pixels), pixels.count, len(plan.voters)), np.float32)
        for place, name in enumerate(plan.voters):
            self.votes[..., place] = pixels.features[name]
        folds = range(pixels.folds.max() + 1)
        training = [np.flatnonzero(pixels.folds != fold) for fold in folds] + [np.arange(len(pixels))]
        training = [rows if len(rows) else training[-1] for rows in training]
        self._start(training, rng)

        descent = plan.descent
        kept = rng.random((_NOISE_ROWS, design.values.shape[1])) >= descent.dropout
        self.noise = (kept / (1 - descent.dropout)).astype(np.float32)
        self.batches = np.stack([rng.choice(rows, (descent.steps, _BATCH)) for rows in training], 1)
        self.noise_starts = rng.integers(_NOISE_ROWS - _BATCH, size=descent.steps).tolist()

    def _start(self, training: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """Set the `parameters`, which are views of `flat`, and the `rules` of `_adam_step`."""
        descent = self.plan.descent
        classes = self.pixels.count
        voters = len(self.plan.voters)
        axes = self.design.principal_axes(descent.rank)
        rank = axes.shape[1]
        unit = descent.spread / (2 * rank) ** 0.5
        landmarks = np.array([self.design.values[rng.choice(rows, descent.landmarks)] @ axes for rows in training])
        start = Parameters(
            projection=np.tile(unit * axes, (len(training), 1, 1)),
            landmarks=unit * landmarks,
            coefficients=np.zeros((len(training), descent.landmarks, classes), np.float32),
            linear=np.zeros((len(training), rank, classes), np.float32),
            bias=np.zeros((len(training), 1, classes), np.float32),
            votes=np.full((len(training), voters, 1), 1 / max(voters, 1), np.float32),
        )
        self.flat = _flat(start)
        self.parameters = _shaped(self.flat, start)
        paces = (unit, 5 * unit, 10, 5, 3, 1)
        decays = (descent.decay,) * 4 + (0, 0)
        floors = (-1e30,) * 5 + (0,)  # no vote counts against its class
        self.rules = np.array([paces, decays, floors], np.float32).repeat([array[0].size for array in start], 1)

    def teams(self, count: int) -> list[slice]:
        """The machines in at most `count` runs, each of which can descend by itself."""
        size = -(-len(self.flat) // count)
        return [slice(first, first + size) for first in range(0, len(self.flat), size)]

    def descend(self, team: slice) -> np.ndarray:
        """Some of the machines' rows of `flat`, trained. What each learns does not depend on the others."""
        descent = self.plan.descent
        flat = self.flat[team].copy()
        parameters = _shaped(flat, self.parameters)
        moments = np.zeros((2, *flat.shape), np.float32)
        features = np.empty((len(flat), _BATCH, self.noise.shape[1]), np.float32)
        truth = np.eye(self.pixels.count, dtype=np.float32)[self.pixels.labels]
        for step, start in enumerate(self.noise_starts):
            rows = self.batches[step, team]
            _gather(self.design.values, rows, self.noise[start:], features)
            gradient = loss_gradient(parameters, features, self.votes.take(rows, 0), truth.take(rows, 0))
            _adam_step(flat, _flat(gradient), moments, self.rules, descent.rate * (1 - step / descent.steps))
        return flat

    def fit(self) -> Fit:
        """The machines as they stand."""
        arrays = zip(*self.parameters, strict=True)
        *by_fold, whole = (self.design.machine(Parameters(*map(np.copy, own)), self.plan.voters) for own in arrays)
        return Fit(whole, by_fold, held_out_scores(by_fold, self.pixels))


def fit_machines(tasks: Sequence[tuple[Pixels, Plan]], seed: int) -> list[Fit]:
    """Train by each plan on its pixels."""
    designs = [(pixels, plan, _Design(pixels, plan.gains)) for pixels, plan in tasks]
    batches = each(lambda task: _Machines(*task, np.random.default_rng(seed)), designs)
    # Smaller teams would spend more of their time in the interpreter.
    teams = [(machines, team) for machines in batches for team in machines.teams(min(thread_count(), 2))]
    teams.sort(key=lambda pair: -pair[0].flat[pair[1]].size)
    for (machines, team), trained in zip(teams, imap_long(lambda job: job[0].descend(job[1]), teams), strict=True):
        machines.flat[team] = trained
    return [machines.fit() for machines in batches]
