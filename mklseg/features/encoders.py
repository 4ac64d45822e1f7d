"""Encoders turn an image's local descriptors into one vector, usually on a spatial pyramid.

`projected` is always the descriptors in the vocabulary's space, (points, dimensions). An encoder's `kernel` is the one
that suits its vectors, and `dtype` the precision that they are stored in.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import ClassVar

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.picture import Picture, Points, normalised
from mklseg.features.pooling import pool_residuals, pool_weights, reconstruction_weights
from mklseg.features.pyramid import Cells, pyramid_cells, pyramid_mirror
from mklseg.features.vocabulary import Codes, Design, Vocabulary
from mklseg.support.errors import OptionError
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored


def signed_root(values: np.ndarray) -> np.ndarray:
    """The square root of each value's size, with its sign."""
    return np.copysign(np.sqrt(np.abs(values)), values)


def _softmax(codes: Codes, sharpness: float = 1) -> Codes:
    exponents = sharpness * (codes.scores - codes.scores[:, :1])
    weights = np.exp(np.maximum(exponents, -30))
    return Codes(codes.words, weights / weights.sum(1, keepdims=True))


def _by_rank(values: np.ndarray) -> np.ndarray:
    """One of the arrays of `Codes`, as the compiled loops take it."""
    return np.ascontiguousarray(values.T)


@cache
def _without_pyramid(encoder: "Words") -> "Words":
    return replace(encoder, grids=(1,), balance=0.0)


@dataclass(frozen=True)
class LocalFeatures:
    """A picture's points with a vocabulary. Channels that share both share the work on them."""

    picture: Picture
    points: Points
    vocabulary: Vocabulary
    _codes: dict["Words", Codes] = field(default_factory=dict)

    @cached_property
    def projected(self) -> np.ndarray:
        """The points in the vocabulary's space."""
        return self.vocabulary.project(self.points)

    def codes(self, encoder: "Words") -> Codes:
        """The encoder's codes, which do not depend on its pyramid."""
        key = _without_pyramid(encoder)
        if key not in self._codes:
            self._codes[key] = encoder.codes(self.projected, self.vocabulary)
        return self._codes[key]


@stored("features.words", "words dimensions grids position balance")
@dataclass(frozen=True)
class Words:
    """Counts of the nearest word, as a histogram that sums to 1.

    At a `balance` of 0 the grids' cells have equal sizes; at 1 their rows and columns hold equal shares of edges.
    """

    kernel: ClassVar[str] = "chi2"
    dtype: ClassVar[type] = np.float32

    words: int = 600
    dimensions: int = 64
    grids: tuple[int, ...] = (2, 4)
    position: float = 0.0
    balance: float = 0.0

    def __post_init__(self) -> None:
        if self.balance > 1:
            raise OptionError("balance must lie between 0 and 1")
        if self.words % 2:
            raise OptionError("words must be even: they come in mirror pairs")

    def design(self) -> Design:
        """The vocabulary that this encoder needs."""
        return Design(self.words, self.dimensions, position=self.position)

    def mirror(self, vocabulary: Vocabulary) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        return mirror.nested(pyramid_mirror(self.grids), vocabulary.word_mirror())

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        """Each descriptor's words, with their weights in place of scores."""
        # A symmetric patch, a blank one above all, ties between a word and its mirror image: each gets half.
        words = vocabulary.codes(projected, 2, reach=0.0).words
        return Codes(words, normalised((words >= 0).astype(np.float32), 1))

    def _pooled(self, codes: Codes, cells: Cells, maximum: bool = False) -> np.ndarray:
        out = np.zeros((cells.count, self.words), np.float32)
        pool_weights(_by_rank(codes.words), _by_rank(codes.scores), cells.index, cells.share, maximum, out)
        return out.ravel()

    def sums(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        """What adds up over cells, before any normalising: (cells·words,)."""
        return self._pooled(codes, cells)

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        """The normalised vector of these cells."""
        return normalised(self._pooled(codes, cells), 1)

    def encode(self, local: LocalFeatures) -> np.ndarray:
        """The picture's vector, from its points."""
        cells = pyramid_cells(local.picture.balanced(local.points.positions, self.balance), self.grids)
        return self.pool(local.projected, local.codes(self), cells, local.vocabulary)


@stored("features.soft-words", "words dimensions grids position balance sharpness neighbours")
@dataclass(frozen=True)
class SoftWords(Words):
    """Each descriptor is shared among its nearest words (localised soft assignment; Liu, Wang, Liu 2011)."""

    sharpness: float = 15.0
    neighbours: int = constant(5)

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        """Weights that fall as exp(−sharpness·distance²)."""
        return _softmax(vocabulary.codes(projected, self.neighbours), self.sharpness)


@stored("features.llc", "words dimensions grids position balance neighbours ridge")
@dataclass(frozen=True)
class Llc(Words):
    """Locality-constrained linear coding, with max pooling (Wang et al. 2010)."""

    kernel: ClassVar[str] = "linear"

    neighbours: int = constant(5)
    ridge: float = constant(0.01)

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        """The weights that best rebuild each descriptor from its nearest words."""
        words = vocabulary.codes(projected, self.neighbours).words
        distances = vocabulary.word_distances
        weights = reconstruction_weights(projected, _by_rank(words), vocabulary.centres, distances, self.ridge)
        return Codes(words, weights)

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        """Each word's largest weight in each cell, at unit length."""
        return normalised(self._pooled(codes, cells, maximum=True))


@stored("features.vlad", "words dimensions grids position balance")
@dataclass(frozen=True)
class Vlad(Words):
    """Sums of residuals to the nearest word, rooted and normalised word by word (Jégou et al. 2010)."""

    kernel: ClassVar[str] = "linear"
    dtype: ClassVar[type] = np.float16

    words: int = 64
    grids: tuple[int, ...] = (1, 2)

    def mirror(self, vocabulary: Vocabulary) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        return mirror.nested(super().mirror(vocabulary), vocabulary.dimension_mirror())

    def sums(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        """Residuals, (cells, words, dimensions); for a mixture, the second order follows on the last axis."""
        dimensions = projected.shape[1]
        orders = 1 if vocabulary.deviations is None else 2
        out = np.zeros((cells.count, self.words, orders * dimensions), np.float32)
        term = np.empty(2 * dimensions, np.float32)
        words = _by_rank(codes.words)
        weights = _by_rank(codes.scores)
        pool_residuals(
            projected, words, weights, cells.index, cells.share, vocabulary.centres, vocabulary.scales, term, out
        )
        return out

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        """A vector of unit length: (cells·words·dimensions,)."""
        sums = signed_root(self.sums(projected, codes, cells, vocabulary))
        return normalised(normalised(sums).ravel())


@stored("features.fisher", "words dimensions grids position balance neighbours reach damping")
@dataclass(frozen=True)
class Fisher(Vlad):
    """Improved Fisher vectors (Perronnin, Sánchez, Mensink 2010), normalised cell by cell.

    A descriptor feeds at most `neighbours` words, whose log posteriors lie within `reach` of the best. Each word's
    part is divided by its length to the power `damping`, so that repeated texture cannot dominate.
    """

    neighbours: int = constant(4)
    reach: float = constant(5.0)
    damping: float = constant(0.7)

    def design(self) -> Design:
        """A Gaussian mixture."""
        return Design(self.words, self.dimensions, mixture=True, position=self.position)

    def mirror(self, vocabulary: Vocabulary) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        orders = mirror.joined(vocabulary.dimension_mirror(), mirror.identity(len(vocabulary.signs)))
        return mirror.nested(Words.mirror(self, vocabulary), orders)

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        """The posteriors of each descriptor's likeliest words."""
        return _softmax(vocabulary.codes(projected, self.neighbours, self.reach))

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        """A vector of unit length: (cells·words·2·dimensions,)."""
        sums = self.sums(projected, codes, cells, vocabulary)
        sizes = np.abs(sums)
        squares = np.einsum("ijk->ij", sizes)  # of each word's length, once rooted
        factors = (squares + np.float32(1e-9)) ** (-self.damping / 2)
        cell_squares = np.einsum("ij,ij,ij->i", squares, factors, factors)
        factors /= np.sqrt(cells.count * cell_squares + np.float32(1e-24))[:, None]
        roots = np.sqrt(sizes, out=sizes)
        roots *= factors[..., None]
        return np.copysign(roots, sums, out=roots).ravel()


@stored("features.point-set", "points dimensions position")
@dataclass(frozen=True)
class PointSet:
    """The descriptors themselves, end to end, at `points` places spread along the edges; for the matching kernel."""

    kernel: ClassVar[str] = "matching"
    dtype: ClassVar[type] = np.float16

    points: int = 128
    dimensions: int = 44
    position: float = 0.0

    def design(self) -> Design:
        """Only the vocabulary's projection is used."""
        return Design(2, self.dimensions, position=self.position)

    def mirror(self, vocabulary: Vocabulary) -> None:
        """Matching against mirror images too would double the cost of the dearest kernel."""

    def encode(self, local: LocalFeatures) -> np.ndarray:
        """Points drawn evenly by their squared edge strength: (points·dimensions,)."""
        strength = local.points.strength
        weights = np.ones(len(local.projected)) if strength is None else strength.astype(float) ** 2 + 1e-12
        marks = (np.arange(self.points) + 0.5) / self.points * weights.sum()
        return local.projected[np.searchsorted(np.cumsum(weights), marks)].ravel()
