"""Gives a model of images its gallery, and finds the gallery's channels among new features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklseg.files.models import Lineage
from mklseg.files.sources import Source
from mklseg.files.tables.labels import Labels
from mklseg.files.tables.tags import listed_labels
from mklseg.kernels.channels import features_among
from mklseg.learning.gallery import Resemblance, fit_gallery
from mklseg.learning.model import Model
from mklseg.learning.targets import Target


def _answers(target: Target) -> list[str]:
    """Each row's target, as a label file has it."""
    if target.multilabel:
        return listed_labels(target.classes, target.values)
    if target.classes:
        return [target.classes[value] for value in target.values]
    return [f"{value:.12g}" for value in target.values]


def with_gallery(model: Model, features: Source, places: np.ndarray, target: Target, channels: Sequence[str]) -> Model:
    """The model with a gallery of these `channels` of its training images, which lie at `places` in the features."""
    by_kernel = dict(zip(model.report.names, model.report.weights.mean(0).tolist(), strict=True))
    weights = {name: by_kernel.get(name, 0.0) for name in channels}
    chosen = {name: features.channels[name] for name in channels}
    return replace(model, gallery=fit_gallery(chosen, places, _answers(target), target.groups, weights))


def resemblance_in(sources: Sequence[Source], ids: Sequence[str], model: Model, lineage: Lineage) -> Resemblance | None:
    """How these rows relate to the model's gallery; None unless it has one, and a source has all its features."""
    if model.gallery is None:
        return None
    wanted = {name: lineage.channels[name]["signature"] for name in model.gallery.channels}
    for source in sources:
        offered = {name: channel.signature for name, channel in features_among(source.channels).items()}
        if wanted.items() <= offered.items():
            rows = source.rows(Labels.of(source.name, ids))
            return model.gallery.compare({name: source.channels[name].take(rows) for name in wanted})
    return None
