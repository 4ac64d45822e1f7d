"""One method's scores on one test set, as `evaluate --json` writes them; and the figures that they may hold."""

import base64
import io
import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

Json = dict[str, Any]
_PREVIEW_SIDE = 400


@dataclass(frozen=True)
class Metric:
    """A figure's name for people. A `rate` lies between 0 and 1; some rates are shown in `percent`."""

    title: str
    percent: bool = True
    rate: bool = True

    @property
    def heading(self) -> str:
        """The title with its unit."""
        return f"{self.title} (%)" if self.percent else self.title

    @property
    def factor(self) -> int:
        """What a value is multiplied by when it is shown."""
        return 100 if self.percent else 1

    def number(self, value: float, sign: str = "") -> str:
        """A value in the heading's unit; empty if it is not defined."""
        if math.isnan(value):
            return ""
        return f"{100 * value:{sign}.2f}" if self.percent else f"{value:{sign}.{_decimals(value)}f}"

    def text(self, value: float) -> str:
        """A value with its unit."""
        return f"{self.number(value)}%" if self.percent and not math.isnan(value) else self.number(value)


def _decimals(value: float) -> int:
    """Four, and more where that would hide a small value."""
    if not 1e-12 < abs(value) < 0.001:
        return 4
    return 1 - math.floor(math.log10(abs(value)))


def _quantity(title: str) -> Metric:
    return Metric(title, percent=False, rate=False)


# The first of these that an evaluation has is its headline.
METRICS = {
    "mae": _quantity("mean absolute error"),
    "mean_iou": Metric("mean IoU"),
    "object_iou": Metric("object IoU"),
    "mean_dice": Metric("mean Dice"),
    "object_dice": Metric("object Dice"),
    "map": Metric("mean AP"),
    "ap50": Metric("AP at IoU 0.5"),
    "coco_ap": Metric("COCO-style AP"),
    "mean_class_accuracy": Metric("mean class accuracy"),
    "accuracy": Metric("accuracy"),
    "top_k_accuracy": Metric("top-k accuracy"),
    "macro_f1": Metric("mean F1"),
    "exact_match": Metric("all labels right"),
    "recall_at_equal_error": Metric("recall at equal error"),
    "detection_rate": Metric("detection rate"),
    "count_error": _quantity("count error"),
    "view_accuracy": Metric("view accuracy"),
    "mask_iou": Metric("mask IoU"),
    "pixel_ap": Metric("pixel AP"),
    "box_pixel_ap": Metric("pixel AP of boxes"),
    "pair_accuracy": Metric("pairs in order"),
    "roc_auc": Metric("ROC area"),
    "equal_error": Metric("equal error"),
    "rmse": _quantity("root mean square error"),
    "correlation": _quantity("correlation"),
    "kendall_tau": _quantity("Kendall's tau"),
    "ods": Metric("boundary F, ODS", percent=False),
    "ois": Metric("boundary F, OIS", percent=False),
    "ap": Metric("boundary AP", percent=False),
    "covering": Metric("covering, ODS", percent=False),
    "covering_ois": Metric("covering, OIS", percent=False),
    "covering_best": Metric("covering, best", percent=False),
    "pri": Metric("Rand index, ODS", percent=False),
    "pri_ois": Metric("Rand index, OIS", percent=False),
    "vi": _quantity("variation of information, ODS"),
    "vi_ois": _quantity("variation of information, OIS"),
}


def _number(value: float | None) -> float:
    return math.nan if value is None else float(value)


@dataclass(frozen=True)
class Evaluation:
    """`figures` are scores under the keys of `METRICS`. `details` are the rest: classes, curves, examples.

    `size` rows or images were scored. They form `units` independent groups, and `test_set` tells them from others.
    `standard_error` and the 95% `interval` belong to the headline. Of the test rows, training saw `seen`, or others of
    their groups; `copies` are copies of training rows, and `copies_left_out` of those are not scored.
    """

    kind: str
    figures: dict[str, float]
    details: Json = field(default_factory=dict)
    size: int = 0
    units: int = 0
    test_set: str | None = None
    standard_error: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    seen: int = 0
    copies: int = 0
    copies_left_out: int = 0
    training_rows: int | None = None

    @property
    def metric(self) -> str:
        """The headline's key."""
        return next(key for key in METRICS if key in self.figures)

    @property
    def headline(self) -> float:
        """The figure that leads."""
        return self.figures[self.metric]

    @property
    def noun(self) -> str:
        """What `size` counts."""
        return _noun(self.kind)

    @property
    def by_class(self) -> dict[str, Json]:
        """Each class's figures and counts."""
        return self.details.get("by_class" if self.kind == "classes" else "per_class", {})

    def as_json(self) -> Json:
        """Everything under one level of keys."""
        facts = {name: getattr(self, name) for name in _FACTS}
        return {"kind": self.kind, self.noun: self.size, "metric": self.metric} | self.figures | facts | self.details

    @classmethod
    def from_json(cls, content: Json) -> "Evaluation":
        """The reverse of `as_json`. One figure is enough."""
        rest = dict(content)
        rest.pop("metric", None)
        kind = rest.pop("kind", "")
        size = int(rest.pop(_noun(kind), 0))
        figures = {key: _number(rest.pop(key)) for key in METRICS if key in rest}
        facts = {name: rest.pop(name) for name in _FACTS if name in rest}
        facts |= {name: int(facts[name]) for name in _COUNTS if facts.get(name) is not None}
        facts["standard_error"] = _number(facts.get("standard_error"))
        facts["interval"] = tuple(map(_number, facts.get("interval") or (None, None)))
        return cls(kind, figures, rest, size, **facts)


_COUNTS = ("units", "seen", "copies", "copies_left_out", "training_rows")
_FACTS = [entry.name for entry in fields(Evaluation) if entry.name not in ("kind", "figures", "details", "size")]


def _noun(kind: str) -> str:
    return "images" if kind in ("boxes", "pixels", "regions") else "rows"


def preview(values: np.ndarray) -> np.ndarray:
    """A map, (height, width), at the size that a report shows it."""
    scale = _PREVIEW_SIDE / max(values.shape)
    counts = [max(round(side * scale), 1) for side in values.shape]
    rows, columns = (
        ((np.arange(count) + 0.5) * side / count).astype(int) for count, side in zip(counts, values.shape, strict=True)
    )
    return values[np.ix_(rows, columns)]


def packed_map(values: np.ndarray) -> str:
    """An 8-bit map as text, so that an evaluation keeps its examples when the results are moved or replaced."""
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(values.astype(np.uint8)).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def unpacked_map(text: str) -> np.ndarray:
    """The reverse of `packed_map`."""
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]))
