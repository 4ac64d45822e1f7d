"""Model archives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from mklseg import settings
from mklseg.errors import DataError
from mklseg.files.archive import Archive, read_archive, write_archive
from mklseg.files.config import plain
from mklseg.kernels.channels import Kernel
from mklseg.kernels.forms import Form
from mklseg.kernels.scaling import Scaling
from mklseg.learning.combinations import COMBINATIONS
from mklseg.learning.model import Model, Report
from mklseg.learning.predictor import Predictor
from mklseg.learning.preparing import Inputs
from mklseg.learning.targets import Decoder


@dataclass(frozen=True)
class Lineage:
    """Where a model came from.

    `ids` are all its training rows. `channels` says, for every channel that it was offered, how that was made.
    `seen` pairs ids with content hashes. `described` is the JSON and the arrays that describe new images, if any.
    """

    ids: list[str]
    channels: dict[str, dict[str, Any]]
    seen: list[tuple[str, str]]
    described: tuple[dict[str, Any], Mapping[str, np.ndarray]] = field(default_factory=lambda: ({}, {}))


def _arrays(folder: str, value: Any) -> dict[str, np.ndarray]:
    found = {entry.name: getattr(value, entry.name) for entry in fields(value)}
    return {f"{folder}/{name}": array for name, array in found.items() if isinstance(array, np.ndarray)}


def write_model(name: str, model: Model, lineage: Lineage, more: Mapping[str, Any] | None = None) -> None:
    combination = model.predictor.combination
    meta = {
        "settings": model.settings,
        "trials": model.trials,
        "combination": [
            next(key for key, kind in COMBINATIONS.items() if kind is type(combination)),
            plain(combination),
        ],
        "needs": model.inputs.needs,
        "inputs": model.inputs.channels,
        "kernels": [plain(kernel) | {"form": plain(kernel.form)} for kernel in model.inputs.kernels],
        "scheme": model.decoder.scheme,
        "classes": model.decoder.classes,
        "problems": model.report.problems,
        "weight_names": model.report.names,
        "channels": lineage.channels,
    }
    with write_archive(name, "model", meta | lineage.described[0] | dict(more or {})) as writer:
        writer.update({"ids": lineage.ids, "seen": lineage.seen, "support": model.support, "own": model.inputs.own})
        writer.update(
            _arrays("predictor", model.predictor) | _arrays("decoder", model.decoder) | _arrays("report", model.report)
        )
        if model.calibration is not None:
            writer.add("calibration", model.calibration)
        for channel, scaling in model.inputs.scalings.items():
            writer.update(_arrays(f"scaling/{channel}", scaling))
        for channel, (planes, peaks) in model.planes.items():
            writer.update({f"planes/{channel}": planes, f"peaks/{channel}": peaks})
        for channel, vectors in model.vectors.items():
            if lineage.channels[channel]["table"]:
                writer.add(f"vectors/{channel}", vectors)
            else:  # a power of 2 lifts small histogram bins into the range where half precision is good
                lift = np.float32(2.0 ** (10 - np.frexp(np.abs(vectors).max())[1]))
                writer.update({f"vectors/{channel}": (vectors * lift).astype(np.float16), f"lift/{channel}": lift})
        writer.update(lineage.described[1])


def _model(archive: Archive) -> Model:
    meta, lifts = archive.meta, archive.under("lift")
    kernels = [Kernel(**facts | {"form": settings.build(Form, facts["form"])}) for facts in meta["kernels"]]
    scalings = {name: Scaling(**found) for name in meta["inputs"] if (found := archive.under(f"scaling/{name}"))}
    kind, arguments = meta["combination"]
    return Model(
        Inputs(meta["needs"], meta["inputs"], scalings, kernels, archive["own"]),
        Predictor(COMBINATIONS[kind](**arguments), **archive.under("predictor")),
        Decoder(meta["scheme"], tuple(meta["classes"]), **archive.under("decoder")),
        archive["support"],
        Report(meta["problems"], meta["weight_names"], **archive.under("report")),
        meta["settings"],
        meta["trials"],
        archive.arrays.get("calibration"),
        {name: values / lifts[name] if name in lifts else values for name, values in archive.under("vectors").items()},
        {name: (planes, archive[f"peaks/{name}"]) for name, planes in archive.under("planes").items()},
    )


def model_from(archive: Archive) -> tuple[Model, Lineage]:
    try:
        seen = [(name, content) for name, content in archive["seen"].tolist()]
        return _model(archive), Lineage(archive["ids"].tolist(), archive.meta["channels"], seen)
    except (KeyError, TypeError) as error:
        raise DataError(f"{archive.name}: is damaged ({error!r}); train it again") from None


def read_model(name: str) -> tuple[Model, Lineage, Archive]:
    archive = read_archive(name).require("model")
    if "shard" in archive.meta:
        raise DataError(f"{archive.name}: is one shard of a model; join the shards with `mklseg merge`")
    return *model_from(archive), archive
