"""Short sketches of a model's training images: which are nearest to a new image, and whether any is near at all.

A channel's sketch is a count sketch (Charikar, Chen and Farach-Colton 2002), which keeps distances roughly. An image's
novelty is its distance to the nearest training image (Sun, Ming, Zhu and Li 2022), averaged over the channels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.kernels.channels import Channel
from mklseg.support.stored import stored

MOST_NEAREST = 10

_WIDTH = 256
_MOST_ROWS = 10_000
_MOST_HELD_OUT = 2000
_LEAST_GROUPS = 5
_BLOCK = 256  # rows at a time
_REJECTED = 0.01  # the share of images like the training set that may be called unfamiliar


def _vectors(channel: Channel) -> np.ndarray:
    """The channel's rows as vectors whose Euclidean distance makes sense: (rows, width)."""
    values = channel.values.astype(np.float32)
    if channel.form.kernel == "matching":
        return values.reshape(len(values), channel.form.points, -1).mean(1)
    return np.sqrt(np.abs(values)) if channel.form.measure.histograms else values


def _sketch(channel: Channel, signs: np.ndarray) -> np.ndarray:
    """(rows, _WIDTH). `signs` is (runs, _WIDTH): the vectors are cut into runs, which are added with these signs."""
    parts = []
    for start in range(0, len(channel.values), _BLOCK):
        vectors = _vectors(channel.take(slice(start, start + _BLOCK)))
        padded = np.pad(vectors, ((0, 0), (0, signs.size - vectors.shape[1])))
        parts.append(np.einsum("irw,rw->iw", padded.reshape(-1, *signs.shape), signs.astype(np.float32)))
    return np.vstack(parts)


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between the rows of (…, m, width) and of (…, n, width): (…, m, n)."""
    left = left.astype(np.float32, copy=False)
    right = right.astype(np.float32, copy=False)
    lengths = np.square(left).sum(-1)[..., None] + np.square(right).sum(-1)[..., None, :]
    return np.maximum(lengths - 2 * left @ right.swapaxes(-1, -2), 0)


@dataclass(frozen=True)
class Resemblance:
    """How new images relate to a gallery.

    `novelty`, (images,), is 0 for a typical held-out training image, in units of their standard deviation.
    `nearest`, (images, up to MOST_NEAREST), are places in the gallery. `points`, (images, width), are as the gallery's.
    """

    novelty: np.ndarray
    nearest: np.ndarray
    points: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Resemblance"]) -> "Resemblance":
        """The images of all these, one part after another."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: np.ndarray) -> "Resemblance":
        """These images."""
        return Resemblance(self.novelty[rows], self.nearest[rows], self.points[rows])


@stored("learning.gallery", "signs centres scales weights sketches rows answers typical factors threshold")
@dataclass(frozen=True)
class Gallery:
    """The `sketches`, (channels, images, width), of the training `rows`, whose labels or values are `answers`.

    Each channel has its `signs`; its sketches are less `centres`, (channels, 1, width), and times `scales`. It counts
    for its `weights` in finding the nearest. Novelty is the sum over channels of `factors` times the least distance's
    excess over `typical`. Above the `threshold`, an image is unfamiliar.
    """

    signs: dict[str, np.ndarray]
    centres: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    sketches: np.ndarray
    rows: np.ndarray
    answers: list[str]
    typical: np.ndarray
    factors: np.ndarray
    threshold: float

    @property
    def channels(self) -> list[str]:
        """The channels that new images need."""
        return list(self.signs)

    def points(self, sketches: np.ndarray) -> np.ndarray:
        """One sketch of all the weighted channels, (images, width). Squared distances are about 1 on average."""
        return np.tensordot(np.sqrt(self.weights), sketches, 1).astype(np.float32)

    def compare(self, channels: Mapping[str, Channel]) -> Resemblance:
        """Relate images to the gallery, given their features."""
        sketches = np.array([_sketch(channels[name], signs) for name, signs in self.signs.items()])
        sketches = (sketches - self.centres) * self.scales[:, None, None]
        trained = self.sketches.astype(np.float32)
        parts = []
        for start in range(0, sketches.shape[1], _BLOCK):
            block = sketches[:, start : start + _BLOCK]
            distances = squared_distances(block, trained)
            novelty = (distances.min(2).T - self.typical) @ self.factors
            nearest = np.argsort(np.tensordot(self.weights, distances, 1), 1, kind="stable")[:, :MOST_NEAREST]
            parts.append(Resemblance(novelty, nearest.copy(), self.points(block)))
        return Resemblance.joined(parts)


def _spread_out(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _calibrated(gallery: Gallery, groups: np.ndarray) -> Gallery:
    """Set the scale of novelty, and its threshold, by images that are compared with all but their own group."""
    held = _spread_out(len(groups), _MOST_HELD_OUT)
    same_group = groups[held, None] == groups
    least = np.array(
        [np.where(same_group, np.inf, squared_distances(own[held], own)).min(1) for own in gallery.sketches], float
    ).T
    typical = least.mean(0)
    factors = 1 / np.maximum(least.std(0), 0.01)
    novelty = (least - typical) @ factors
    unit = max(novelty.std(), 1.0)
    # A few images show little of their tail, so the threshold is also some deviations out, and more for fewer.
    floor = 2.5 * (1 + 5 / len(np.unique(groups)))
    threshold = max(np.quantile(novelty / unit, 1 - _REJECTED), floor)
    return replace(gallery, typical=typical, factors=factors / unit, threshold=float(threshold))


def fit_gallery(
    channels: Mapping[str, Channel],
    places: np.ndarray,
    answers: Sequence[str],
    groups: np.ndarray | None,
    weights: Mapping[str, float],
) -> Gallery | None:
    """The gallery of the training images, which lie at `places` in the features; None if they are too few.

    `answers` and `groups` have an entry for each of them, and `weights` one for each channel.
    """
    rows = _spread_out(len(places), _MOST_ROWS)
    groups = rows if groups is None else groups[rows]
    if len(np.unique(groups)) < _LEAST_GROUPS:
        return None
    rng = np.random.default_rng(0)
    signs = {}
    sketches = []
    for name, channel in channels.items():
        runs = -(-_vectors(channel.take(slice(1))).shape[1] // _WIDTH)
        signs[name] = rng.choice(np.array([-1, 1], np.int8), (runs, _WIDTH))
        sketches.append(_sketch(channel.take(places[rows]), signs[name]))
    centres = np.mean(sketches, 1, keepdims=True)
    centred = np.array(sketches) - centres
    spreads = np.sqrt(2 * np.square(centred).sum(2).mean(1))
    scales = np.divide(1, spreads, out=np.ones_like(spreads), where=spreads > 1e-6)
    shares = np.abs([weights[name] for name in channels]) + 1e-9
    scaled = (centred * scales[:, None, None]).astype(np.float16)
    unset = np.zeros(len(channels))
    kept = [answers[row] for row in rows]
    return _calibrated(
        Gallery(signs, centres, scales, shares / shares.sum(), scaled, rows, kept, unset, unset, 0), groups
    )
