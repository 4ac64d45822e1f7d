"""Labels every pixel: regions are classified, and each pixel averages the regions that hold it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy.special import expit

from mklseg.features.extractor import Extractor
from mklseg.features.picture import normalised
from mklseg.grouping.contours import Weights
from mklseg.grouping.scene import Scene
from mklseg.grouping.trees import resized
from mklseg.kernels.channels import Channel
from mklseg.kernels.pairwise import squared_distances
from mklseg.learning.landmarks import train_on_landmarks
from mklseg.learning.model import Model
from mklseg.learning.options import Options
from mklseg.learning.selection.calibration import calibrate, probabilities
from mklseg.learning.targets import Target
from mklseg.recognition.pixels.segments import Described, Segments, described
from mklseg.support.errors import DataError
from mklseg.support.stored import stored
from mklseg.support.threads import imap

SIZE = 320
_MOST_REGIONS = 60_000
_LANDMARKS = 2000
_PURITY = 0.7  # the share of a region's labelled pixels that its class must have
_CONTEXT, _SMOOTHING = 0.6, 0.03


@dataclass(frozen=True)
class Labelled:
    """An image with a mask of classes, in which −1 is void, or only with the classes that it shows."""

    load: Callable[[], Image.Image]
    mask: Callable[[], np.ndarray] | None = None
    classes: Sequence[int] = ()
    group: str = ""


@stored("pixels.presence", "images gammas coefficients line")
@dataclass(frozen=True)
class Presence:
    """Which classes an image shows, by kernel ridge regression on whole images. `line` turns scores into log odds."""

    images: dict[str, np.ndarray]
    gammas: np.ndarray
    coefficients: np.ndarray
    line: np.ndarray

    def kernel(self, images: Mapping[str, np.ndarray]) -> np.ndarray:
        apart = (squared_distances(np.float32(images[name]), np.float32(own)) for name, own in self.images.items())  # type: ignore[arg-type]
        return np.exp(-sum(gamma * part for gamma, part in zip(self.gammas, apart, strict=True)))

    def chances(self, image: Mapping[str, np.ndarray]) -> np.ndarray:
        return expit(
            self.line[0] * (self.kernel({n: v[None] for n, v in image.items()}) @ self.coefficients)[0] + self.line[1]
        )


def _presence(images: Sequence[Mapping[str, np.ndarray]], shown: np.ndarray) -> Presence:
    stacked = {name: np.array([image[name] for image in images]) for name in images[0]}
    spreads = np.array([2 * np.var(values, 0, np.float32).sum() + 1e-9 for values in stacked.values()])
    presence = Presence(stacked, 1 / (len(spreads) * spreads), np.empty(0), np.empty(0))
    inverse = np.linalg.inv(presence.kernel(stacked) + 0.1 * np.eye(len(shown)))
    coefficients = inverse @ shown
    left_out = (shown - coefficients / inverse.diagonal()[:, None]).reshape(-1, 1) - 0.5
    slope, offset = calibrate(np.hstack([0 * left_out, left_out]), shown.ravel().astype(int))
    return replace(presence, coefficients=coefficients, line=np.array([slope, offset - slope / 2]))


@stored("pixels.parser", "classes colours contours extractor model known presence")
@dataclass(frozen=True)
class Parser:
    """The model knows the classes `known`, as places in `classes`; training showed no region of the others."""

    classes: tuple[str, ...]
    colours: np.ndarray
    contours: Weights
    extractor: Extractor
    model: Model
    known: np.ndarray
    presence: Presence

    def region_chances(self, regions: Mapping[str, np.ndarray]) -> np.ndarray:
        scores = self.model.scores({name: Channel(regions[name]) for name in self.model.inputs.channels})
        chances = np.zeros((len(scores), len(self.classes)))
        chances[:, self.known] = probabilities(scores, np.asarray(self.model.calibration))
        return chances

    def combined(self, segments: Segments, features: Described, chances: np.ndarray) -> np.ndarray:
        """Each superpixel's probability of each class, from its regions': (segmentations, superpixels, classes)."""
        chances = chances.mean(0) * (self.presence.chances(features.image) + 1e-6) ** _CONTEXT
        return segments.smoothed(normalised(chances, 1), _SMOOTHING)

    def label(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's class and its probability, at the working size."""
        segments = Segments(Scene(image, self.contours, SIZE))
        features = described(segments, self.extractor, image)
        chances = self.combined(segments, features, self.region_chances(features.regions)[segments.regions[1]])
        return chances.argmax(1)[segments.leaves], chances.max(1)[segments.leaves]


@dataclass(frozen=True)
class Studied:
    """What training keeps of an image. `pixels` has each region's area in each class; without a mask it is None."""

    features: Described
    areas: np.ndarray
    pixels: np.ndarray | None
    shown: np.ndarray


def study(example: Labelled, extractor: Extractor, contours: Weights, count: int, most: int) -> Studied:
    """Keeps at most so many regions."""
    segments = Segments(Scene(image := example.load(), contours, SIZE))
    features, members = described(segments, extractor, image), segments.regions[0]
    areas = members @ segments.areas / segments.leaves.size
    rows = np.argsort(np.random.default_rng(0).random(len(areas)) / areas**0.25)[:most]
    features = replace(features, regions={name: values[rows] for name, values in features.regions.items()})
    if example.mask is None:
        return Studied(features, areas[rows], None, np.isin(np.arange(count), example.classes))
    pixels = segments.class_areas(resized(example.mask(), segments.scene.image.size), count)
    return Studied(features, areas[rows], members[rows] @ pixels / segments.leaves.size, pixels.sum(0) > 0)


def _regions_model(
    studied: Sequence[Studied], groups: Sequence[str], names: Sequence[str], seed: int
) -> tuple[Model, np.ndarray]:
    pixels, areas = np.vstack([np.asarray(s.pixels) for s in studied]), np.concatenate([s.areas for s in studied])
    labels, best = pixels.argmax(1), pixels.max(1)
    usable = (best >= _PURITY * pixels.sum(1)) & (best >= 0.4 * areas)
    known, values = np.unique(labels[usable], return_inverse=True)
    if len(known) < 2:
        raise DataError("the masks give regions of fewer than two classes; add images, or ignore fewer classes")
    features = {
        name: np.concatenate([s.features.regions[name] for s in studied])[usable]
        for name in studied[0].features.regions
    }
    shares = best[usable] ** 0.3
    shares /= np.bincount(values, shares)[values] ** 0.85
    owners = np.unique(groups, return_inverse=True)[1].repeat([len(s.areas) for s in studied])[usable]
    target, options = (
        Target(values, tuple(names[k] for k in known), owners),
        Options(combine="tuned-sum", C=10, landmarks=_LANDMARKS, seed=seed),
    )
    return train_on_landmarks(
        lambda rows: {name: Channel(v[rows]) for name, v in features.items()}, target, options, shares
    ), known


def _guessed(parser: Parser, weak: Studied) -> Studied:
    """Label the regions in which one of the classes that the image shows is clearly the likeliest of them."""
    chances = parser.region_chances(weak.features.regions)
    allowed = chances * weak.shown
    sure = (allowed >= 0.8 * allowed.sum(1, keepdims=True)) & (allowed >= 0.25 * chances.max(1, keepdims=True))
    return replace(weak, pixels=0.5 * weak.areas[:, None] * sure)


def parser_from(studied: Sequence[Studied], groups: Sequence[str], blank: Parser, seed: int) -> Parser:
    masked = [k for k, image in enumerate(studied) if image.pixels is not None]
    model, known = _regions_model([studied[k] for k in masked], [groups[k] for k in masked], blank.classes, seed)
    presence = _presence([s.features.image for s in studied[:3000]], np.array([s.shown for s in studied[:3000]], float))
    parser = replace(blank, model=model, known=known, presence=presence)
    if len(masked) == len(studied):
        return parser
    model, known = _regions_model(
        [s if s.pixels is not None else _guessed(parser, s) for s in studied], groups, blank.classes, seed
    )
    return replace(parser, model=model, known=known)


def train_parser(
    examples: Sequence[Labelled],
    classes: tuple[str, ...],
    colours: np.ndarray,
    extractor: Extractor,
    contours: Weights,
    seed: int = 0,
) -> Parser:
    most = max(_MOST_REGIONS // len(examples), 5)
    studied = list(imap(lambda example: study(example, extractor, contours, len(classes), most), examples))
    blank = Parser(classes, colours, contours, extractor, None, np.empty(0), None)  # type: ignore[arg-type]
    return parser_from(studied, [example.group or str(k) for k, example in enumerate(examples)], blank, seed)
