"""Turns a config's tables into the descriptors and encoders that they name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mklseg.features.constants import settings_of
from mklseg.features.extractor import DESCRIPTORS, ENCODINGS, Recipe, Sizing
from mklseg.files.config import Config, plain
from mklseg.kernels.forms import Form
from mklseg.support import settings
from mklseg.support.errors import OptionError, lookup, some


def _descriptor_class(name: object) -> type:
    if name != "regions":
        return lookup(DESCRIPTORS, name, "descriptor")
    from mklseg.files.region_channels import Regions  # slow to import

    return Regions


def _recipe(table: Mapping[str, Any], sizing: Sizing) -> Recipe:
    if "descriptor" not in table:
        raise OptionError(f"needs a `descriptor`: one of {some(DESCRIPTORS, 20)}")
    descriptor = _descriptor_class(table["descriptor"])
    is_local = callable(getattr(descriptor, "points", None))
    if not is_local:
        settings.check_keys(table, ["descriptor", *settings.names(descriptor, Form)])
        return Recipe(settings.build(descriptor, table), None, sizing)
    if "encoding" not in table:
        raise OptionError(f"needs an `encoding`: one of {some(ENCODINGS, 20)}")
    encoder = lookup(ENCODINGS, table["encoding"], "encoding")
    settings.check_keys(table, ["descriptor", "encoding", *settings.names(descriptor, encoder, Form)])
    return Recipe(settings.build(descriptor, table), settings.build(encoder, table), sizing)


def recipes_of(config: Config) -> dict[str, Recipe]:
    """How each channel is made from an image, by the channel's name."""
    sizing = config.section("image", Sizing)
    if not config.channels:
        raise OptionError(f"{config.name}: has no [channels.NAME] table; start from a copy of a shipped config")
    recipes = {}
    for name, table in config.channels.items():
        with config.checking(f"channels.{name}"):
            recipes[name] = _recipe(table, sizing)
    return recipes


def spelled_out(config: Config, pin: bool = True) -> Config:
    """The image and channel tables with every default written in, so that later defaults cannot change them.

    With `pin`, a network is fetched if need be, and its table records which weights those are.
    """
    channels = {}
    for name, recipe in recipes_of(config).items():
        if pin and hasattr(recipe.descriptor, "pinned"):
            with config.checking(f"channels.{name}"):
                recipe = replace(recipe, descriptor=recipe.descriptor.pinned())
        usual_kernel = getattr(recipe.encoder or recipe.descriptor, "kernel", "rbf")
        form = config.form(name, {"kernel": usual_kernel})
        channels[name] = plain(form) | dict(config.channels[name]) | recipe.settings()
    return Config(config.name, {"image": settings_of(config.section("image", Sizing)), "channels": channels})
