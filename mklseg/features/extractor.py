"""Turns images into named channels. Channels that share a descriptor, a vocabulary or a network compute it once.

A descriptor of the whole image has `describe(picture)` and names its usual `kernel`. A local one has `points(picture)`,
and an encoder turns those into a vector. Both have `mirror()`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from mklseg.features import encoders
from mklseg.features.constants import constant, settings_of
from mklseg.features.geometric_blur import GeometricBlur
from mklseg.features.gist import Gist
from mklseg.features.histograms import Colour, CompletedPatterns, Phog, Texture
from mklseg.features.hog import Hog
from mklseg.features.jet import Jet
from mklseg.features.networks.descriptor import Network, NetworkChannels
from mklseg.features.picture import Picture, Points
from mklseg.features.sift import ColourPatches, Sift
from mklseg.features.similarity import SelfSimilarity
from mklseg.features.thumbnail import Thumbnail
from mklseg.features.vocabulary import Design, Vocabulary
from mklseg.features.vocabulary_fitting import fit_vocabulary
from mklseg.support.stored import stored
from mklseg.support.threads import each, imap

T = TypeVar("T")

DESCRIPTORS: dict[str, type] = {
    "sift": Sift,
    "colour-patches": ColourPatches,
    "self-similarity": SelfSimilarity,
    "geometric-blur": GeometricBlur,
    "jet": Jet,
    "phog": Phog,
    "hog": Hog,
    "colour": Colour,
    "texture": Texture,
    "completed-patterns": CompletedPatterns,
    "gist": Gist,
    "thumbnail": Thumbnail,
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


@stored("features.sizing", "size enlarge margin most_zoom")
@dataclass(frozen=True)
class Sizing:
    """Images are resized to about `size`² pixels. With `enlarge` off, smaller ones stay as they are.

    Their sides grow by a factor of at most `most_zoom`, if that is given: more only costs time.

    A box to crop first grows on every side by the share `margin` of its width or height.
    """

    size: int = 256
    enlarge: bool = True
    margin: float = 0.0
    most_zoom: int | None = constant(None)

    def picture(self, image: Image.Image) -> Picture:
        """The image at this size."""
        size = self.size
        if self.most_zoom:
            size = min(size, round(self.most_zoom * math.sqrt(image.width * image.height)))
        return Picture(image, size, self.enlarge)


@stored("features.recipe", "descriptor encoder sizing")
@dataclass(frozen=True)
class Recipe:
    """How one channel is made. Local descriptors need an encoder."""

    descriptor: Any
    encoder: Any = None
    sizing: Sizing = field(default_factory=Sizing)

    @property
    def vocabulary_key(self) -> tuple[Any, Design, Sizing]:
        """Recipes with equal keys can share a vocabulary."""
        return self.descriptor, self.encoder.design(), replace(self.sizing, most_zoom=None)

    @property
    def dtype(self) -> type:
        """The precision that the channel is stored in."""
        return self.encoder.dtype if self.encoder else np.float32

    def settings(self) -> dict[str, Any]:
        """The keys of the channel's table that make this descriptor and encoder again."""
        return settings_of(self.descriptor) | (settings_of(self.encoder) if self.encoder else {})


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
        """The sizing that all recipes share."""
        return next(iter(self.recipes.values())).sizing

    @property
    def networks(self) -> dict[str, Network]:
        """The descriptors of the channels that come from networks."""
        descriptors = {name: recipe.descriptor for name, recipe in self.recipes.items()}
        return {name: descriptor for name, descriptor in descriptors.items() if isinstance(descriptor, Network)}

    def only(self, names: Iterable[str]) -> "Extractor":
        """The extractor of these channels alone."""
        return replace(self, recipes={name: self.recipes[name] for name in names})

    def mirror(self, name: str) -> np.ndarray | None:
        """How a channel's vector changes when the image is mirrored, if a reordering can say."""
        recipe = self.recipes[name]
        return recipe.encoder.mirror(self.vocabularies[name]) if recipe.encoder else recipe.descriptor.mirror()

    def _hand_made(self, picture: Picture) -> dict[str, np.ndarray]:
        @cache
        def points(descriptor: Any) -> Points:
            return descriptor.points(picture)

        shared: dict[tuple[Any, ...], encoders.LocalFeatures] = {}
        vectors = {}
        for name, recipe in self.recipes.items():
            descriptor = recipe.descriptor
            if recipe.encoder:
                local = encoders.LocalFeatures(picture, points(descriptor), self.vocabularies[name])
                vectors[name] = recipe.encoder.encode(shared.setdefault(recipe.vocabulary_key, local))
            elif not isinstance(descriptor, Network):
                vectors[name] = descriptor.describe(picture)
        return {name: vector.astype(self.recipes[name].dtype) for name, vector in vectors.items()}

    def describe(self, items: Iterable[T], load: Callable[[T], Image.Image]) -> Iterator[dict[str, np.ndarray]]:
        """Each item's vectors by channel, in order. `load` turns an item into an RGB image, and runs on threads."""
        networks = NetworkChannels(self.networks)

        def describe_one(item: T) -> dict[str, np.ndarray]:
            image = load(item)
            return self._hand_made(self.sizing.picture(image)) | networks.describe(image)

        yield from imap(describe_one, items)

    def _samples(
        self, descriptors: list[Any], items: list[T], load: Callable[[T], Image.Image], seed: int
    ) -> dict[Any, Points]:
        """For each local descriptor, the same number of random points from every image."""
        count = math.ceil(_SAMPLE / len(items))

        def sample(index: int) -> list[Points]:
            picture = self.sizing.picture(load(items[index]))
            rng = np.random.default_rng([seed, index])
            found = (descriptor.points(picture) for descriptor in descriptors)
            return [points.take(rng.permutation(len(points.values))[:count]) for points in found]

        by_descriptor = zip(*each(sample, range(len(items))), strict=True)
        return {
            descriptor: Points(
                np.vstack([part.values for part in parts]), np.vstack([part.positions for part in parts])
            )
            for descriptor, parts in zip(descriptors, by_descriptor, strict=True)
        }

    def fitted(self, items: list[T], load: Callable[[T], Image.Image], seed: int = 0) -> "Extractor":
        """Learn the vocabularies that are still missing from these images."""
        missing = {
            name: recipe for name, recipe in self.recipes.items() if recipe.encoder and name not in self.vocabularies
        }
        if not missing:
            return self
        descriptors = list(dict.fromkeys(recipe.descriptor for recipe in missing.values()))
        samples = self._samples(descriptors, items, load, seed)

        @cache
        def learn(descriptor: Any, design: Design) -> Vocabulary:
            return fit_vocabulary(samples[descriptor], descriptor.mirror(), design, seed)

        learned = {name: learn(recipe.descriptor, recipe.encoder.design()) for name, recipe in missing.items()}
        return replace(self, vocabularies={**self.vocabularies, **learned})
