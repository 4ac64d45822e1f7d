"""Trains a detector from a folder of images and their boxes or labels."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mklseg.features.networks.dense import DenseMaps
from mklseg.files.annotations.reading import read_boxes
from mklseg.files.config import config_path
from mklseg.files.describing import new_describer
from mklseg.files.examples import TrainingSet, boxed_examples, labelled_examples
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import open_images
from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.records import write_record
from mklseg.files.segmentations import contour_weights
from mklseg.files.streams import check_output
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.methods import METHODS, method_name
from mklseg.recognition.stages import Plan, Tools
from mklseg.recognition.training import Training, train_detector
from mklseg.reports.detectors import held_out_lines, sketch_sheet
from mklseg.rows.groups import Grouping
from mklseg.support.compatibility import option
from mklseg.support.errors import OptionError, about, some
from mklseg.support.messages import note

USUAL_CONFIG = "detect"


@dataclass(frozen=True)
class Sources:
    """Where the training data lie. `positive` is the label of the images that show the object, where none is boxed."""

    images: str
    labels: str
    only: str | None = None
    masks: str | None = None
    positive: str | None = None
    rendering: Rendering = AUTOMATIC
    grouping: Grouping = field(default_factory=Grouping)


def read_training_set(sources: Sources, plan: Plan) -> TrainingSet:
    """Read and check the labels and the images."""
    labels = read_boxes(sources.labels, sources.images)
    labels = labels.narrowed(sources.only) if sources.only else labels.for_training()
    labels = labels.grouped(sources.grouping)
    image_set = open_images(sources.images, labels, rendering=sources.rendering)
    if "positive" in METHODS[method_name(plan)].takes:
        return labelled_examples(labels, image_set, sources.positive)
    return boxed_examples(labels, image_set, plan.pose.names, plan.non_parametric, sources.masks)


def shipped_tools() -> Tools:
    """The visual words and the contour network that come with the package."""
    return Tools(new_describer("windows").extractor.vocabularies["words"], contour_weights())


def fit(data: TrainingSet, plan: Plan, config: str = USUAL_CONFIG) -> Training:
    """Train in memory. The dense method takes the first network of `config`, and the others its channels."""
    describer = new_describer(config)
    networks = [DenseMaps(network.backbone) for network in describer.extractor.networks.values()]
    if config != USUAL_CONFIG and not networks:
        if plan.method == "dense":
            raise OptionError(f"{config}: has no network, and {option('method', 'dense')} makes its own other channels")
        plan = replace(plan, method=plan.method or "structured")
    forms = {name: describer.form(name) for name in describer.channels}
    cropper = Cropper(describer.extractor, forms, describer.extractor.sizing.margin)
    tools = replace(shipped_tools(), network=next(iter(networks), None))
    return train_detector(data.examples, data.classes, plan, tools, cropper)


def facts_of(training: Training, data: TrainingSet) -> dict[str, Any]:
    """What `mklseg inspect` shows, as JSON values."""
    facts = training.detector.facts() | {"training_images": len(data.examples)}
    if training.scores:
        per_class = training.scores.per_class.items()
        facts["held_out_ap"] = {data.classes[label]: scores.ap for label, scores in per_class}
        facts["held_out_coco_ap"] = {data.classes[label]: scores.coco_ap for label, scores in per_class}
    return facts


def save(training: Training, data: TrainingSet, output: str) -> None:
    """Write the detector, with what it saw and how its images were read."""
    write_record(output, "detector", training.detector, data.seen, facts_of(training, data), data.image_set.rendering)


def train(sources: Sources, plan: Plan, output: str, config: str = USUAL_CONFIG, draw: str | None = None) -> Training:
    """Train, and write the detector to `output`. With `draw`, also write a picture of what it has learned."""
    method_name(plan, masks=sources.masks, positive=sources.positive, draw=draw)
    check_output(output, [sources.labels, sources.only, config_path(config)], binary=True)
    data = read_training_set(sources, plan)
    check_output(output, data.image_set.paths.values())
    if draw:
        check_replaceable([Path(draw)], data.image_set.paths)
    with about(sources.labels):
        training = fit(data, plan, config)
    save(training, data, output)
    detector = training.detector
    if draw:
        write_png(Path(draw), sketch_sheet(detector.stage.sketches(data.examples)))
    note(f"trained a {detector.method} detector of {some(data.classes, 8)} on {len(data.examples)} images")
    if training.scores and detector.thresholds is not None:
        note("\n".join(held_out_lines(training.scores, data.classes, detector.thresholds)))
    return training
