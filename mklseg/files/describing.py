"""What an archive records about how images were described, and the describing of a folder by that record."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.features.extractor import Extractor
from mklseg.features.vocabulary import Vocabulary
from mklseg.files.archive import Archive, read_archive
from mklseg.files.config import Config, check_channel_name, config_path, read_config
from mklseg.files.images.sets import ImageSet
from mklseg.files.photographs import generic_views
from mklseg.kernels.forms import Form
from mklseg.support import settings
from mklseg.support.errors import DataError
from mklseg.support.hashes import digest
from mklseg.support.shipped import SHIPPED


@dataclass(frozen=True)
class Describer:
    """A spelled-out config with its vocabularies. `fitted` holds the hashes, by id, of images that those saw."""

    config: Config
    extractor: Extractor
    parts: Sequence[str] | None = None  # None: whole images
    fitted: Mapping[str, str] = field(default_factory=dict)

    @property
    def channels(self) -> dict[str, tuple[str, str]]:
        """Each channel's part and recipe, by its name."""
        pairs = [(part, name) for part in self.parts or [""] for name in self.extractor.recipes]
        return {f"{part}.{name}" if part else name: (part, name) for part, name in pairs}

    def form(self, channel: str) -> Form:
        return self.config.form(self.channels[channel][1])

    def signature(self, channel: str) -> str:
        """A hash of all that decides the channel's values, besides the image."""
        part, name = self.channels[channel]
        table = {key: value for key, value in self.config.channels[name].items() if key not in settings.names(Form)}
        made = json.dumps([part, table, self.form(channel).points, self.config.tables["image"]], sort_keys=True)
        arrays = _arrays(self.extractor.vocabularies[name]) if name in self.extractor.vocabularies else {}
        return digest(made.encode() + b"".join(array.tobytes() for array in arrays.values()))

    def describe(
        self, image_set: ImageSet, ids: Sequence[str], channels: Sequence[str]
    ) -> Iterator[dict[str, np.ndarray]]:
        """The vectors of these channels for each image, in order."""
        wanted = {channel: self.channels[channel] for channel in channels}
        parts = list(dict.fromkeys(part for part, _ in wanted.values()))
        extractor, side = self.extractor.only(dict.fromkeys(name for _, name in wanted.values())), self.extractor.side
        items = [(name, part) for name in ids for part in parts]
        stream = extractor.describe(items, lambda item: image_set.load(*item, side, extractor.sizing.margin))
        for _ in ids:
            found = {part: next(stream) for part in parts}
            yield {channel: found[part][name] for channel, (part, name) in wanted.items()}
        next(stream, None)  # lets the threads go

    def meta(self) -> dict[str, Any]:
        return {"config": self.config.tables, "parts": self.parts}

    def arrays(self) -> dict[str, np.ndarray]:
        pairs = self.extractor.vocabularies.items()
        return {f"vocabulary/{name}/{key}": array for name, words in pairs for key, array in _arrays(words).items()}


def _arrays(vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    values = {entry.name: getattr(vocabulary, entry.name) for entry in fields(vocabulary)}
    return {name: array.astype(np.float16) for name, array in values.items() if array is not None}


def stored_describer(archive: Archive) -> Describer:
    """The describer inside a features archive or a self-contained model."""
    tables = archive.meta["config"]
    if archive.kind == "vocabularies":  # other channels would only load their modules
        tables = tables | {
            "channels": {name: table for name, table in tables["channels"].items() if "encoding" in table}
        }
    config = Config(archive.name, tables)
    recipes = config.recipes()
    vocabularies = {
        name: Vocabulary(
            **{key: array.astype(np.float32) for key, array in archive.under(f"vocabulary/{name}").items()}
        )
        for name, recipe in recipes.items()
        if recipe.encoder
    }
    return Describer(config, Extractor(recipes, vocabularies), archive.meta["parts"], archive.mapping("fitted"))


@cache
def _shipped_vocabularies() -> dict[tuple[Any, ...], Vocabulary]:
    stored = [stored_describer(read_archive(str(path))).extractor for path in sorted(SHIPPED.glob("*.npz"))]
    return {found.recipes[name].vocabulary_key: words for found in stored for name, words in found.vocabularies.items()}


def new_describer(name: str, fit_on: ImageSet | None = None, seed: int = 0, rebuild: bool = False) -> Describer:
    """The describer for `-c name`. Vocabularies come from `fit_on`, from an archive, or from generic photographs."""
    if Path(name).suffix == ".npz" and fit_on is None:
        archive = read_archive(config_path(name))
        if "config" not in archive.meta:
            raise DataError(f"{name}: does not say how to describe images; give a config, or features made from images")
        return stored_describer(archive)
    config = Config(name, read_config(name).spelled_out())
    extractor = Extractor(config.recipes())
    if fit_on:
        items, margin = [(image, part) for image in fit_on.paths for part in fit_on.parts], extractor.sizing.margin
        extractor = extractor.fitted(items, lambda item: fit_on.load(*item, extractor.side, margin), seed)
        return Describer(config, extractor, fitted=fit_on.hashes if extractor.vocabularies else {})
    keys = {channel: recipe.vocabulary_key for channel, recipe in extractor.recipes.items() if recipe.encoder}
    known = {} if rebuild or not keys else _shipped_vocabularies()
    extractor = replace(extractor, vocabularies={channel: known[key] for channel, key in keys.items() if key in known})
    if len(extractor.vocabularies) < len(keys):
        extractor = extractor.fitted(list(generic_views()), lambda image: image, seed)
    return Describer(config, extractor)


def for_images(describer: Describer, image_set: ImageSet) -> Describer:
    """The describer with the image_set's parts."""
    for part in filter(None, image_set.parts):
        check_channel_name(part)
    return replace(describer, parts=image_set.crops.parts if image_set.crops else None)
