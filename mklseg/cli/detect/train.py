"""`mklseg detect train`."""

from pathlib import Path
from typing import Any

import click

from mklseg.cli import options
from mklseg.files.annotations.detections import boxed_examples, labelled_examples
from mklseg.files.config import config_path
from mklseg.files.describing import new_describer
from mklseg.files.images.sets import open_images
from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.records import write_record
from mklseg.files.segmentations import contour_weights
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import read_labels
from mklseg.metrics.poses import Poses
from mklseg.recognition.cropping import Cropper
from mklseg.recognition.detector import METHODS, Plan, Tools, method_for, train_detector
from mklseg.recognition.families.multiplicative import Family
from mklseg.recognition.regions.bags import CUES
from mklseg.support.errors import about, lookup
from mklseg.support.messages import note


def shipped_tools(config: str = "detect") -> Tools:
    describer = new_describer(config)
    forms = {name: describer.form(name) for name in describer.channels}
    cropper = Cropper(describer.extractor, forms, describer.extractor.sizing.margin)
    return Tools(new_describer("windows").extractor.vocabularies["words"], contour_weights(), cropper)


@click.command()
@click.argument("images")
@click.option("--labels", "label_file", required=True, metavar="FILE", help="Boxes; for constellation, labels.")
@click.option(
    "--method", default="structured", type=click.Choice(list(METHODS)), metavar="NAME", help=", ".join(METHODS) + "."
)
@click.option(
    "--rescore/--no-rescore", default=True, help="Add the second stage; multiplicative and constellation have none."
)
@click.option("-c", "--config", default="detect", metavar="NAME|FILE", help="The second stage's channels.")
@click.option(
    "-C", "C", type=options.positive, help="The first stage's cost.  [default: 1; intersection 10; multiplicative 3]"
)
@click.option(
    "--min-size", type=click.FloatRange(8), help="The root of the least area to seek.  [default: from the boxes]"
)
@click.option("--masks", metavar="DIR", help="Masks of the objects, for regions and multiplicative.")
@click.option("--cues", default="contour", metavar="NAMES", help=f"Of regions: {', '.join(CUES)}.")
@options.pose
@click.option(
    "--modes", type=click.IntRange(1), help="Cluster the family into this many detectors.  [default: up to 800]"
)
@click.option("--non-parametric", is_flag=True, help="Compare poses by HOG, so that only the modes need a pose.")
@click.option(
    "--sharing", default=1.0, type=click.FloatRange(0), help="Scales k_pose's width; 0: independent detectors."
)
@click.option("--positive", metavar="LABEL", help="Of constellation: the images that show the object.")
@click.option("--parts", default=4, type=click.IntRange(2, 7), help="Of constellation.")
@click.option("--views", default=1, type=click.IntRange(1, 20), help="Of constellation: the mixture's components.")
@click.option("--draw", metavar="FILE.png", help="Show a constellation, or the regions that carry the weight.")
@options.only
@options.seed
@options.threads
@options.output
def command(
    images: str,
    label_file: str,
    config: str,
    masks: str | None,
    cues: str,
    pose: dict[str, float],
    positive: str | None,
    draw: str | None,
    only: str | None,
    output: str,
    **flags: Any,
) -> None:
    """Learn a detector from scenes with boxes, or from tight crops. A row with only an id is an image of background.

    \b
    Examples:
      mklseg detect train photos/ --labels train.tsv -o cars.npz
      mklseg detect train photos/ --labels train.tsv --method regions --masks masks/ -o horses.npz
      mklseg detect train photos/ --labels train.tsv --method multiplicative --pose azimuth:360 -o views.npz
      mklseg detect train photos/ --labels train.tsv --method constellation --positive face -o faces.npz
    """
    plan = Plan(
        cues=options.listed([cues.replace("color", "colour")]), pose=Poses(tuple(pose), tuple(pose.values())), **flags
    )
    method = method_for(plan, masks=masks, positive=positive, draw=draw)
    for cue in plan.cues or [""]:
        lookup(CUES, cue, "cue")
    check_output(output, [label_file, only, config_path(config)], binary=True)
    labels = read_labels(label_file).narrowed(only)
    image_set = open_images(images, labels)
    check_output(output, image_set.paths.values())
    check_replaceable([Path(draw)] if draw else [], image_set.paths)
    if "positive" in method.takes:
        examples, classes = labelled_examples(labels, image_set, positive)
    else:
        examples, classes = boxed_examples(labels, image_set, plan.pose.names, plan.non_parametric, masks)
    tools = shipped_tools(config)
    with about(labels.name):
        detector = train_detector(examples, classes, plan, tools)
    facts: dict[str, Any] = {"method": plan.method, "classes": classes, "training_images": len(examples)}
    if rescorer := detector.rescorer:
        facts["weights"] = dict(
            zip(rescorer.model.report.names, rescorer.model.report.weights[0].tolist(), strict=True)
        )
    if isinstance(detector.stage, Family):
        facts["modes"] = detector.stage.sources
        if not pose:
            note(
                "give a pose to these modes, then train with --pose and --non-parametric:\n" + "\n".join(facts["modes"])
            )
    write_record(output, "detector", detector, image_set.hashes, facts)
    if draw:
        from mklseg.reports.detectors import drawing

        write_png(Path(draw), drawing(detector, examples))
    note(f"trained a {plan.method} detector of {', '.join(classes)} on {len(examples)} images")
