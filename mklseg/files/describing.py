"""What an archive records about how images were described, and the describing of a set by that record."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mklseg.features.extractor import Extractor
from mklseg.features.picture import crop
from mklseg.features.vocabulary import Vocabulary
from mklseg.files.archive import Archive, read_archive
from mklseg.files.channel_recipes import recipes_of, spelled_out
from mklseg.files.config import Config, check_channel_name, config_path, read_config
from mklseg.files.images.rendering import AUTOMATIC, PHOTOGRAPHS, Rendering, View, stored_rendering
from mklseg.files.images.sets import ImageSet
from mklseg.files.photographs import generic_views
from mklseg.kernels.channels import Features
from mklseg.kernels.forms import Form
from mklseg.rows.fingerprints import fingerprint
from mklseg.support import settings
from mklseg.support.blas import single_blas
from mklseg.support.errors import DataError
from mklseg.support.hashes import digest
from mklseg.support.lazy import cached_property
from mklseg.support.processes import imap_forked
from mklseg.support.shipped import SHIPPED

FINGERPRINTS = "fingerprints"  # `describe` gives each image's under this name, as if it were a channel
_MANY_IMAGES = 100  # from which whole images, and not their views, are shared out, to processes if possible
_MOST_VIEWS = 16  # of such an image, since all its vectors then travel together


@dataclass(frozen=True)
class Subject:
    """What is described: a `part`, or the whole, of a view of an image. Views are counted from 0."""

    part: str
    view: int


@dataclass(frozen=True)
class Origin:
    """Where a channel comes from: its subject, and the name of its recipe."""

    subject: Subject
    recipe: str


def _pictures(image_set: ImageSet, name: str, extractor: Extractor) -> dict[Subject, Image.Image]:
    """Each subject of an image."""
    if image_set.crops is None:
        views = image_set.views(name, extractor.side)
        return {Subject("", number): view for number, view in enumerate(views)}
    views = image_set.views(name)
    return {
        Subject(part, number): crop(view, box, extractor.sizing.margin)
        for part, box in image_set.crops.boxes[name].items()
        for number, view in enumerate(views)
    }


class _SharedImage:
    """One image, decoded once for all the threads that describe its subjects."""

    def __init__(self, image_set: ImageSet, name: str, extractor: Extractor, with_fingerprint: bool) -> None:
        self._image_set = image_set
        self._name = name
        self._extractor = extractor
        self._with_fingerprint = with_fingerprint
        self._lock = threading.Lock()
        self._pictures: dict[Subject, Image.Image] = {}
        self.extras: dict[str, np.ndarray] = {}

    def take(self, subject: Subject) -> Image.Image:
        """Hand a subject's picture over, and let go of it."""
        with self._lock:
            if subject not in self._pictures:
                self._pictures = _pictures(self._image_set, self._name, self._extractor)
                if self._with_fingerprint:
                    self.extras[FINGERPRINTS] = fingerprint(*self._pictures.values())
            return self._pictures.pop(subject)


@dataclass(frozen=True)
class Describer:
    """A spelled-out config with its vocabularies. `fitted` holds the hashes, by id, of images that those saw."""

    config: Config
    extractor: Extractor
    parts: Sequence[str] | None = None  # None: whole images
    fitted: Mapping[str, str] = field(default_factory=dict)
    rendering: Rendering = PHOTOGRAPHS

    @cached_property
    def channels(self) -> dict[str, Origin]:
        """Each channel's origin, by a name such as `sift`, `head.sift` or `band4.sift`."""
        return {
            ".".join(filter(None, (part, view.name, recipe))): Origin(Subject(part, number), recipe)
            for part in self.parts or [""]
            for number, view in enumerate(self.rendering.views)
            for recipe in self.extractor.recipes
        }

    def form(self, channel: str) -> Form:
        """The channel's kernel."""
        return self.config.form(self.channels[channel].recipe)

    def _signature(self, origin: Origin, form: Form) -> str:
        """A hash of all that decides a channel's values, besides the image."""
        table = self.config.channels[origin.recipe]
        descriptor = {key: value for key, value in table.items() if key not in settings.names(Form)}
        causes = [origin.subject.part, descriptor, form.points, self.config.tables["image"]]
        view = self.rendering.views[origin.subject.view]
        if view != View() or self.rendering.page or self.rendering.alpha_is_band:
            causes.append([view.bands, view.ranges, self.rendering.page, self.rendering.alpha_is_band])
        vocabulary = self.extractor.vocabularies.get(origin.recipe)
        arrays = _arrays(vocabulary).values() if vocabulary else []
        return digest(json.dumps(causes, sort_keys=True).encode() + b"".join(array.tobytes() for array in arrays))

    def empty_channels(self) -> dict[str, Features]:
        """Each channel with its kernel, mirror and signature, but without rows."""
        channels = {}
        for name, origin in self.channels.items():
            form = self.config.form(origin.recipe)
            mirror = self.extractor.mirror(origin.recipe)
            channels[name] = Features(np.empty((0, 0)), form, mirror, self._signature(origin, form))
        return channels

    def describe(
        self, image_set: ImageSet, ids: Sequence[str], channels: Sequence[str]
    ) -> Iterator[dict[str, np.ndarray]]:
        """The vectors of these channels for each image, in order. `FINGERPRINTS` may be among them."""
        views = len(image_set.parts) * len(self.rendering.views)
        # Networks release the interpreter lock; hand-made channels take it a thousand times an image.
        if len(ids) < _MANY_IMAGES or views > _MOST_VIEWS or self.extractor.networks:
            return self._describe_on_threads(image_set, ids, channels)

        def describe_one(name: str) -> dict[str, np.ndarray]:
            (vectors,) = self._describe_on_threads(image_set, [name], channels)
            return vectors

        return imap_forked(describe_one, ids)

    def _describe_on_threads(
        self, image_set: ImageSet, ids: Sequence[str], channels: Sequence[str]
    ) -> Iterator[dict[str, np.ndarray]]:
        origins = {name: origin for name, origin in self.channels.items() if name in channels}
        if not origins:
            for name in ids:
                yield {key: fingerprint(*_pictures(image_set, name, self.extractor).values()) for key in channels}
            return
        subjects = list(dict.fromkeys(origin.subject for origin in origins.values()))
        extractor = self.extractor.only(dict.fromkeys(origin.recipe for origin in origins.values()))
        images = {name: _SharedImage(image_set, name, self.extractor, FINGERPRINTS in channels) for name in ids}
        items = [(name, subject) for name in ids for subject in subjects]
        stream = extractor.describe(items, lambda item: images[item[0]].take(item[1]))
        if len(items) == 1:  # it would have BLAS's threads to itself, and round otherwise than in company
            with single_blas:
                stream = iter(list(stream))
        for name in ids:
            found = {subject: next(stream) for subject in subjects}
            vectors = {channel: found[origin.subject][origin.recipe] for channel, origin in origins.items()}
            yield vectors | images.pop(name).extras
        next(stream, None)  # lets the threads go

    def meta(self) -> dict[str, Any]:
        """The entries of an archive's `meta` that `stored_describer` reads back."""
        return {"config": {**self.config.tables, **self.rendering.meta()}, "parts": self.parts}

    def arrays(self) -> dict[str, np.ndarray]:
        """The members of an archive that `stored_describer` reads back."""
        return {
            f"vocabulary/{name}/{key}": array
            for name, vocabulary in self.extractor.vocabularies.items()
            for key, array in _arrays(vocabulary).items()
        }


def _arrays(vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    values = {entry.name: getattr(vocabulary, entry.name) for entry in fields(vocabulary)}
    return {name: array.astype(np.float16) for name, array in values.items() if array is not None}


def _stored_vocabulary(archive: Archive, channel: str) -> Vocabulary:
    arrays = archive.under(f"vocabulary/{channel}")
    return Vocabulary(**{key: array.astype(np.float32) for key, array in arrays.items()})


def stored_describer(archive: Archive) -> Describer:
    """The describer inside a features archive or a self-contained model."""
    tables = dict(archive.meta["config"])
    rendering = stored_rendering(tables)
    if archive.kind == "vocabularies":  # other channels would only load their modules
        tables["channels"] = {name: table for name, table in tables["channels"].items() if "encoding" in table}
        rendering = PHOTOGRAPHS
    config = Config(archive.name, tables)
    recipes = recipes_of(config)
    vocabularies = {name: _stored_vocabulary(archive, name) for name, recipe in recipes.items() if recipe.encoder}
    extractor = Extractor(recipes, vocabularies)
    return Describer(config, extractor, archive.meta["parts"], archive.mapping("fitted"), rendering)


@cache
def _shipped_vocabularies() -> dict[tuple[Any, ...], Vocabulary]:
    shipped = {}
    for path in sorted(SHIPPED.glob("*.npz")):
        extractor = stored_describer(read_archive(str(path))).extractor
        for name, vocabulary in extractor.vocabularies.items():
            shipped[extractor.recipes[name].vocabulary_key] = vocabulary
    return shipped


def _fitted_on(extractor: Extractor, image_set: ImageSet, seed: int) -> Extractor:
    views = range(len(image_set.rendering.views))
    items = [(name, Subject(part, view)) for name in image_set.ids for part in image_set.parts for view in views]
    images = {name: _SharedImage(image_set, name, extractor, with_fingerprint=False) for name in image_set.ids}
    return extractor.fitted(items, lambda item: images[item[0]].take(item[1]), seed)


def _with_generic_vocabularies(extractor: Extractor, seed: int, rebuild: bool) -> Extractor:
    keys = {name: recipe.vocabulary_key for name, recipe in extractor.recipes.items() if recipe.encoder}
    shipped = _shipped_vocabularies() if keys and not rebuild else {}
    extractor = replace(extractor, vocabularies={name: shipped[key] for name, key in keys.items() if key in shipped})
    if len(extractor.vocabularies) == len(keys):
        return extractor
    return extractor.fitted(list(generic_views()), lambda image: image, seed)


def _is_archive_name(name: str) -> bool:
    return Path(name).suffix == ".npz"


def new_describer(name: str, fit_on: ImageSet | None = None, seed: int = 0, rebuild: bool = False) -> Describer:
    """The describer for `-c name`. Vocabularies come from `fit_on`, from an archive, or from generic photographs."""
    if _is_archive_name(name) and fit_on is None:
        archive = read_archive(config_path(name))
        if "config" not in archive.meta:
            raise DataError(f"{name}: does not say how to describe images; give a config, or features made from images")
        return stored_describer(archive)
    config = spelled_out(read_config(name), pin=not _is_archive_name(name))
    extractor = Extractor(recipes_of(config))
    if fit_on is None:
        return Describer(config, _with_generic_vocabularies(extractor, seed, rebuild))
    extractor = _fitted_on(extractor, fit_on, seed)
    return Describer(config, extractor, fitted=fit_on.hashes if extractor.vocabularies else {})


def rendering_in_force(name: str, asked: Rendering) -> Rendering:
    """Check `-c name`. Unless the user has made choices, earlier features pass their rendering on."""
    config = read_config(name)
    recipes_of(config)
    if asked != AUTOMATIC or not _is_archive_name(name) or read_archive(name).kind == "vocabularies":
        return asked
    return stored_rendering(config.tables)


def for_images(describer: Describer, image_set: ImageSet) -> Describer:
    """The describer with the set's parts and rendering."""
    for part in filter(None, image_set.parts):
        check_channel_name(part)
    parts = image_set.crops.parts if image_set.crops else None
    return replace(describer, parts=parts, rendering=image_set.rendering)
