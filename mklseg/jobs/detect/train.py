"""Trains a detector from a folder of images and their boxes or labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mklseg.files.annotations.detections import boxed_examples, labelled_examples
from mklseg.files.config import config_path
from mklseg.files.describing import new_describer
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.records import write_record
from mklseg.files.segmentations import contour_weights
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import read_labels
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.detector import Detector, method_for, train_detector
from mklseg.recognition.examples import Example
from mklseg.recognition.stages import Plan, Tools
from mklseg.support.errors import about
from mklseg.support.messages import note


@dataclass(frozen=True)
class Sources:
    """Where the training data lie. `positive` is the label of the images that show the object, where none is boxed."""

    images: str
    labels: str
    only: str | None = None
    masks: str | None = None
    positive: str | None = None
    rendering: Rendering = AUTOMATIC


@dataclass(frozen=True)
class TrainingSet:
    """Checked examples, whose `Example.classes` are places in `classes`, and the files behind them."""

    examples: list[Example]
    classes: list[str]
    image_set: ImageSet


def shipped_tools() -> Tools:
    """The visual words and the contour network that come with the package."""
    return Tools(new_describer("windows").extractor.vocabularies["words"], contour_weights())


def _cropper(config: str) -> Cropper:
    describer = new_describer(config)
    forms = {name: describer.form(name) for name in describer.channels}
    return Cropper(describer.extractor, forms, describer.extractor.sizing.margin)


def read_training_set(sources: Sources, plan: Plan) -> TrainingSet:
    """Read and check the labels and the images' headers."""
    labels = read_labels(sources.labels).narrowed(sources.only)
    image_set = open_images(sources.images, labels, rendering=sources.rendering)
    if "positive" in method_for(plan).takes:
        examples, classes = labelled_examples(labels, image_set, sources.positive)
    else:
        examples, classes = boxed_examples(labels, image_set, plan.pose.names, plan.non_parametric, sources.masks)
    return TrainingSet(examples, classes, image_set)


def fit(examples: Sequence[Example], classes: Sequence[str], plan: Plan, config: str = "detect") -> Detector:
    """Train on examples in memory, with the channels of `config`."""
    return train_detector(examples, classes, plan, shipped_tools(), _cropper(config))


def train(sources: Sources, plan: Plan, output: str, config: str = "detect", draw: str | None = None) -> Detector:
    """Train, and write the detector to `output`. With `draw`, also write a picture of what it has learned."""
    method_for(plan, masks=sources.masks, positive=sources.positive, draw=draw)
    check_output(output, [sources.labels, sources.only, config_path(config)], binary=True)
    data = read_training_set(sources, plan)
    check_output(output, data.image_set.paths.values())
    if draw:
        check_replaceable([Path(draw)], data.image_set.paths)
    with about(sources.labels):
        detector = fit(data.examples, data.classes, plan, config)
    facts = detector.facts() | {"training_images": len(data.examples)}
    write_record(output, "detector", detector, data.image_set.hashes, facts)
    if draw:
        from mklseg.reports.detectors import sketch_sheet

        write_png(Path(draw), sketch_sheet(detector.stage.sketches(data.examples)))
    note(f"trained a {plan.method} detector of {', '.join(data.classes)} on {len(data.examples)} images")
    return detector
