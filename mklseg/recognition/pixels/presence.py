"""Which classes an image shows, by kernel ridge regression on whole images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mklseg.kernels.pairwise import squared_distances
from mklseg.learning.ridge import fit_ridge, group_blocks
from mklseg.learning.selection.calibration import calibrate_labels
from mklseg.support.stored import stored

Images = Mapping[str, np.ndarray]  # by channel, (images, width)
_RIDGE = 0.1
_PART = 3000  # images that one exact fit takes


def _kernel(first: Images, second: Images, gammas: np.ndarray) -> np.ndarray:
    exponent = 0
    for gamma, name in zip(gammas, second, strict=True):
        exponent += gamma * squared_distances(first[name].astype(np.float32), second[name].astype(np.float32))
    return np.exp(-exponent)


@stored("pixels.presence", "images gammas coefficients line bias")
@dataclass(frozen=True)
class Presence:
    """`coefficients` is (images, classes). `line`, a slope and an offset, turns scores into log odds."""

    images: dict[str, np.ndarray]
    gammas: np.ndarray
    coefficients: np.ndarray
    line: np.ndarray
    bias: np.ndarray | float = 0.0

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        """Scores as probabilities."""
        slope, offset = self.line
        return expit(slope * scores + offset)

    def probabilities(self, image: Mapping[str, np.ndarray]) -> np.ndarray:
        """That an image with these vectors shows each class, (classes,)."""
        kernel = _kernel({name: vector[None] for name, vector in image.items()}, self.images, self.gammas)
        return self.calibrated(kernel[0] @ self.coefficients + self.bias)


def train_presence(
    images: Sequence[Mapping[str, np.ndarray]], shown: np.ndarray, groups: np.ndarray, part: int = _PART
) -> tuple[Presence, np.ndarray]:
    """The model of `shown`, (images, classes), and each image's probabilities with its group left out.

    More than `part` images are dealt into parts, whose fits are averaged (Zhang, Duchi, Wainwright 2013).
    """
    stacked = {name: np.array([image[name] for image in images]) for name in images[0]}
    spreads = np.array([2 * np.var(values, 0, np.float32).sum() + 1e-9 for values in stacked.values()])
    gammas = 1 / (len(spreads) * spreads)
    parts = np.array_split(np.random.default_rng(0).permutation(len(images)), -(-len(images) // part))
    coefficients = np.empty(shown.shape)
    left_out = np.empty(shown.shape)
    bias = np.zeros(shown.shape[1])
    for rows in parts:
        some = {name: values[rows] for name, values in stacked.items()}
        kernel = _kernel(some, some, gammas).astype(float)
        ridge = fit_ridge(kernel, shown[rows].astype(float), _RIDGE, group_blocks(groups[rows]))
        coefficients[rows] = ridge.coefficients / len(parts)
        bias += ridge.bias / len(parts)
        left_out[rows] = np.nan_to_num(ridge.left_out, nan=1, posinf=1, neginf=1)  # a lone image predicts nothing
    calibration = calibrate_labels(left_out.reshape(-1, 1) - 0.5, shown.reshape(-1, 1))
    assert calibration.offsets is not None
    line = calibration.factor * np.array([1, calibration.offsets[0] - 0.5])
    presence = Presence(stacked, gammas, coefficients, line, bias)
    return presence, presence.calibrated(left_out)
