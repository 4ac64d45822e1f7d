"""Turns images into named channels. Channels that share a descriptor, a vocabulary or a network compute it once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from mklseg.features import encoders, whole
from mklseg.features.geometric_blur import GeometricBlur
from mklseg.features.hog import Hog
from mklseg.features.networks.descriptor import Network, NetworkChannels
from mklseg.features.picture import Picture, Points
from mklseg.features.pyramid import pyramid_cells
from mklseg.features.sift import ColourPatches, Sift
from mklseg.features.similarity import SelfSimilarity
from mklseg.features.vocabulary import Vocabulary, fit_vocabulary
from mklseg.support.stored import stored
from mklseg.support.threads import each, imap

T = TypeVar("T")

DESCRIPTORS: dict[str, type] = {
    "sift": Sift,
    "colour-patches": ColourPatches,
    "self-similarity": SelfSimilarity,
    "geometric-blur": GeometricBlur,
    "phog": whole.Phog,
    "hog": Hog,
    "colour": whole.Colour,
    "texture": whole.Texture,
    "gist": whole.Gist,
    "thumbnail": whole.Thumbnail,
    "network": Network,
}
ENCODINGS: dict[str, type] = {
    "words": encoders.Words,
    "soft": encoders.SoftWords,
    "llc": encoders.Llc,
    "vlad": encoders.Vlad,
    "fisher": encoders.Fisher,
    "set": encoders.PointSet,
}
_SAMPLE = 50_000  # descriptors that a vocabulary is learned from


@stored("features.sizing", "size enlarge margin")
@dataclass(frozen=True)
class Sizing:
    """Images are resized to about `size`² pixels. With `enlarge` off, smaller ones stay as they are.

    A box to crop first grows on every side by the share `margin` of its width or height.
    """

    size: int = 256
    enlarge: bool = True
    margin: float = 0.0


@stored("features.recipe", "descriptor encoder sizing")
@dataclass(frozen=True)
class Recipe:
    """How one channel is made. Local descriptors need an encoder."""

    descriptor: Any
    encoder: Any = None
    sizing: Sizing = field(default_factory=Sizing)

    @property
    def vocabulary_key(self) -> tuple[Any, ...]:
        """Recipes with equal keys can share a vocabulary."""
        return self.descriptor, self.encoder.design(), self.sizing

    @property
    def dtype(self) -> type:
        """Long dense vectors are stored in half precision."""
        return np.float16 if isinstance(self.encoder, encoders.Vlad | encoders.PointSet) else np.float32


@stored("features.extractor", "recipes vocabularies")
@dataclass(frozen=True)
class Extractor:
    """Recipes and their vocabularies, by channel name. All recipes have one sizing."""

    recipes: Mapping[str, Recipe]
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)

    @property
    def side(self) -> int:
        """The least side that images should be loaded at."""
        return max(getattr(recipe.descriptor, "least_side", recipe.sizing.size) for recipe in self.recipes.values())

    @property
    def sizing(self) -> Sizing:
        return next(iter(self.recipes.values())).sizing

    @property
    def networks(self) -> dict[str, Network]:
        """The descriptors of the channels that come from networks."""
        descriptors = {name: recipe.descriptor for name, recipe in self.recipes.items()}
        return {name: descriptor for name, descriptor in descriptors.items() if isinstance(descriptor, Network)}

    def only(self, names: Iterable[str]) -> "Extractor":
        return replace(self, recipes={name: self.recipes[name] for name in names})

    def mirror(self, name: str) -> np.ndarray | None:
        recipe = self.recipes[name]
        return recipe.encoder.mirror(self.vocabularies[name]) if recipe.encoder else recipe.descriptor.mirror()

    def _picture(self, image: Image.Image) -> Picture:
        return Picture(image, self.sizing.size, self.sizing.enlarge)

    def _hand_made(self, picture: Picture) -> dict[str, np.ndarray]:
        points = cache(lambda descriptor: descriptor.points(picture))
        projected = cache(lambda descriptor, vocabulary: vocabulary.project(points(descriptor)))
        vectors = {}
        for name, recipe in self.recipes.items():
            descriptor, encoder = recipe.descriptor, recipe.encoder
            if isinstance(encoder, encoders.PointSet):
                vectors[name] = encoder.choose(points(descriptor), self.vocabularies[name])
            elif encoder:
                vocabulary = self.vocabularies[name]
                values = projected(descriptor, vocabulary)
                cells = pyramid_cells(picture.balanced(points(descriptor).positions, encoder.balance), encoder.grids)
                vectors[name] = encoder.pool(values, encoder.codes(values, vocabulary), cells, vocabulary)
            elif not isinstance(descriptor, Network):
                vectors[name] = descriptor.describe(picture)
        return {name: vector.astype(self.recipes[name].dtype) for name, vector in vectors.items()}

    def describe(self, items: Iterable[T], load: Callable[[T], Image.Image]) -> Iterator[dict[str, np.ndarray]]:
        """Each item's vectors by channel, in order. `load` turns an item into an RGB image, and runs on threads."""
        networks = NetworkChannels(self.networks)

        def describe_one(item: T) -> dict[str, np.ndarray]:
            image = load(item)
            return self._hand_made(self._picture(image)) | networks.describe(image)

        yield from imap(describe_one, items)

    def fitted(self, items: list[T], load: Callable[[T], Image.Image], seed: int = 0) -> "Extractor":
        """Learn the vocabularies that are still missing from these images."""
        missing = {name: r for name, r in self.recipes.items() if r.encoder and name not in self.vocabularies}
        descriptors = list(dict.fromkeys(recipe.descriptor for recipe in missing.values()))

        def sample(index: int) -> list[Points]:
            picture, rng = self._picture(load(items[index])), np.random.default_rng([seed, index])
            found = (descriptor.points(picture) for descriptor in descriptors)
            return [points.take(rng.permutation(len(points.values))[: -(-_SAMPLE // len(items))]) for points in found]

        samples = each(sample, range(len(items) if missing else 0))

        @cache
        def learn(key: tuple[Any, ...]) -> Vocabulary:
            parts = [found[descriptors.index(key[0])] for found in samples]
            joined = Points(np.concatenate([p.values for p in parts]), np.concatenate([p.positions for p in parts]))
            return fit_vocabulary(joined, key[0].mirror(), key[1], seed)

        learned = {name: learn(recipe.vocabulary_key) for name, recipe in missing.items()}
        return replace(self, vocabularies={**self.vocabularies, **learned})
