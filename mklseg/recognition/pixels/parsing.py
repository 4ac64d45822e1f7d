"""Labels pixels by regions alone: regions are classified, and each pixel averages the regions that hold it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PIL import Image

from mklseg.features.extractor import Extractor
from mklseg.features.picture import normalised
from mklseg.grouping.contours import Weights
from mklseg.grouping.hierarchy import HierarchySettings
from mklseg.grouping.scene import Scene, shrunk_size
from mklseg.grouping.trees import resized
from mklseg.kernels.channels import Features
from mklseg.learning.landmarks import train_on_landmarks
from mklseg.learning.model import Model
from mklseg.learning.options import training_options
from mklseg.learning.targets import Target
from mklseg.metrics.pixels import confusion
from mklseg.recognition.pixels.examples import Example, Tools, Trained
from mklseg.recognition.pixels.presence import Presence, train_presence
from mklseg.recognition.pixels.region_features import Described, Describing, channel_sums, describe_regions
from mklseg.recognition.pixels.segments import Segmenting, Segments
from mklseg.support.errors import DataError
from mklseg.support.stored import stored
from mklseg.support.threads import each

_MOST_REGIONS = 60_000
_LANDMARKS = 2000
_PURITY = 0.7  # the share of a region's labelled pixels that its class must have
_COVERAGE = 0.4  # and the share of all its pixels


@stored("pixels.parser-settings", "size context smoothing hierarchy segmenting describing")
@dataclass(frozen=True)
class ParserSettings:
    """Images are worked on at `size`² pixels. `context` is the power of the classes' presence in the image."""

    size: int = 320
    context: float = 0.6
    smoothing: float = 0.03
    hierarchy: HierarchySettings = field(default_factory=HierarchySettings)
    segmenting: Segmenting = field(default_factory=Segmenting)
    describing: Describing = field(default_factory=Describing)

    def describe(self, image: Image.Image, contours: Weights, extractor: Extractor) -> tuple[Segments, Described]:
        """An image's regions, and their features."""
        segments = Segments(Scene(image, contours, self.size, self.hierarchy), self.segmenting)
        return segments, describe_regions(segments, *channel_sums(segments, extractor, image), self.describing)


def _region_probabilities(model: Model, known: np.ndarray, count: int, regions: Mapping[str, np.ndarray]) -> np.ndarray:
    scores = model.scores({name: Features(regions[name]) for name in model.inputs.channels})
    found = np.zeros((len(scores), count))
    found[:, known] = model.probabilities(scores)
    return found


@stored("pixels.parser", "classes colours contours extractor model known presence settings")
@dataclass(frozen=True)
class Parser:
    """The model knows the classes `known`, as places in `classes`; training showed no region of the others.

    Only in files of release 0.1.0 do `classes` and `colours` name the classes; since then the `Labeller` does.
    """

    classes: tuple[str, ...]
    colours: np.ndarray
    contours: Weights
    extractor: Extractor
    model: Model
    known: np.ndarray
    presence: Presence
    settings: ParserSettings = field(default_factory=ParserSettings)

    def working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height at which an image of this size is labelled."""
        return shrunk_size(size, self.settings.size)

    def region_probabilities(self, features: Described) -> np.ndarray:
        """Of each class, (regions, classes)."""
        return _region_probabilities(self.model, self.known, len(self.classes), features.regions)

    def combined(self, segments: Segments, features: Described, by_segmentation: np.ndarray) -> np.ndarray:
        """Probabilities, (superpixels, classes), from those of their regions, (segmentations, superpixels, classes)."""
        context = (self.presence.probabilities(features.image) + 1e-6) ** self.settings.context
        return segments.smoothed(normalised(by_segmentation.mean(0) * context, 1), self.settings.smoothing)

    def bands(self, image: Image.Image) -> Iterator[np.ndarray]:
        """Each class's probability, (height, width, classes), at the working size; one band holds it all."""
        segments, features = self.settings.describe(image, self.contours, self.extractor)
        by_segmentation = self.region_probabilities(features)[segments.regions.holding]
        yield self.combined(segments, features, by_segmentation).astype(np.float32)[segments.leaves]


@dataclass(frozen=True)
class RegionSample:
    """What training keeps of an image: some regions, their `areas` as shares of the image, and the classes `shown`.

    `class_areas`, (regions, classes), is None for an image without a mask.
    """

    features: Described
    areas: np.ndarray
    class_areas: np.ndarray | None
    shown: np.ndarray
    group: int


def guessed_areas(probabilities: np.ndarray, shown: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Class areas, (regions, classes), for an image without a mask; they count half.

    A region gets the class that is clearly the likeliest of those that the image has `shown`.
    """
    allowed = probabilities * shown
    clear = allowed >= 0.8 * allowed.sum(1, keepdims=True)
    plausible = allowed >= 0.25 * probabilities.max(1, keepdims=True)
    return 0.5 * areas[:, None] * (clear & plausible)


def sample_regions(segments: Segments, features: Described, example: Example, count: int, most: int) -> RegionSample:
    """At most so many of an image's regions, the larger ones likelier. `count` is the number of classes."""
    members = segments.regions.members
    areas = members @ segments.areas / segments.leaves.size
    rows = np.argsort(np.random.default_rng(0).random(len(areas)) / areas**0.25)[:most]
    features = replace(features, regions={name: values[rows] for name, values in features.regions.items()})
    if example.mask is None:
        return RegionSample(features, areas[rows], None, np.isin(np.arange(count), example.classes), example.group)
    pixels = segments.class_areas(resized(example.mask(), segments.scene.image.size), count)
    class_areas = members[rows] @ pixels / segments.leaves.size
    return RegionSample(features, areas[rows], class_areas, pixels.sum(0) > 0, example.group)


def _train_regions(samples: Sequence[RegionSample], classes: Sequence[str], seed: int) -> tuple[Model, np.ndarray]:
    """The model of the regions that are nearly of one class, and the classes that it knows."""
    class_areas = np.vstack([np.asarray(sample.class_areas) for sample in samples])
    areas = np.concatenate([sample.areas for sample in samples])
    largest = class_areas.max(1)
    usable = (largest >= _PURITY * class_areas.sum(1)) & (largest >= _COVERAGE * areas)
    known, labels = np.unique(class_areas.argmax(1)[usable], return_inverse=True)
    if len(known) < 2:
        raise DataError("the masks give regions of fewer than two classes; add images, or drop --method regions")
    features = {
        name: np.concatenate([sample.features.regions[name] for sample in samples])[usable]
        for name in samples[0].features.regions
    }
    weights = largest[usable] ** 0.3
    weights /= np.bincount(labels, weights)[labels] ** 0.85
    groups = np.concatenate([np.full(len(sample.areas), sample.group) for sample in samples])[usable]
    target = Target(labels, tuple(classes[k] for k in known), groups)
    options = training_options(combine="tuned-sum", C=10, landmarks=_LANDMARKS, seed=seed)

    def read(rows: np.ndarray) -> dict[str, Features]:
        return {name: Features(values[rows]) for name, values in features.items()}

    return train_on_landmarks(read, target, options, weights), known


def _parser(samples: Sequence[RegionSample], settings: ParserSettings, tools: Tools, seed: int) -> Parser:
    """Train on the masks; then guess the regions of the images that have none, and train again on all."""
    count = len(samples[0].shown)
    classes = tuple(map(str, range(count)))
    labelled = [sample for sample in samples if sample.class_areas is not None]
    weak = [sample for sample in samples if sample.class_areas is None]
    model, known = _train_regions(labelled, classes, seed)
    for sample in weak:
        found = _region_probabilities(model, known, count, sample.features.regions)
        labelled.append(replace(sample, class_areas=guessed_areas(found, sample.shown, sample.areas)))
    if weak:
        model, known = _train_regions(labelled, classes, seed)
    shown = np.array([sample.shown for sample in samples])
    groups = np.array([sample.group for sample in samples])
    presence, _ = train_presence([sample.features.image for sample in samples], shown, groups)
    return Parser(classes, np.arange(count), tools.contours, tools.extractor, model, known, presence, settings)


def _confusion(parser: Parser, example: Example) -> np.ndarray:
    assert example.mask
    labels = next(parser.bands(example.load(parser.settings.size))).argmax(2)
    return confusion(example.mask(), resized(labels, example.size), len(parser.classes))


def train_parser(examples: Sequence[Example], count: int, tools: Tools, seed: int = 0) -> Trained:
    """Learn `count` classes. A second parser, which has not seen a quarter of the groups, is scored on those."""
    settings = ParserSettings()
    most = max(_MOST_REGIONS // len(examples), 5)

    def sample(example: Example) -> RegionSample:
        described = settings.describe(example.load(settings.size), tools.contours, tools.extractor)
        return sample_regions(*described, example, count, most)

    samples = each(sample, examples)
    parser = _parser(samples, settings, tools, seed)
    groups = np.unique([example.group for example in examples if example.mask])
    held = set(np.random.default_rng(seed).permutation(groups)[: len(groups) // 4].tolist())
    tables: dict[int, np.ndarray] = {}
    if held:
        with suppress(DataError):  # the other groups show too few classes
            pilot = _parser([sample for sample in samples if sample.group not in held], settings, tools, seed)
            tested = [example for example in examples if example.mask and example.group in held]
            for example, table in zip(tested, each(partial(_confusion, pilot), tested), strict=True):
                tables[example.group] = tables.get(example.group, 0) + table
    report = parser.model.report
    weights = dict(zip(report.names, report.weights[0].tolist(), strict=True))
    return Trained(parser, tables, weights, {"resolution": f"at most {settings.size}² pixels"})
