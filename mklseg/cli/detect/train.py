"""`mklseg detect train`."""

from typing import Any

import click

from mklseg.cli import image_options, options
from mklseg.files.images.rendering import Rendering
from mklseg.jobs.detect.train import USUAL_CONFIG, Sources, train
from mklseg.metrics.poses import Poses
from mklseg.recognition.methods import METHODS
from mklseg.recognition.regions.cues import CUES
from mklseg.recognition.stages import Plan
from mklseg.rows.groups import Grouping


@click.command()
@click.argument("images")
@click.option("--labels", "label_file", required=True, metavar="PATH", help="Boxes, in any format; or labels.")
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    metavar="NAME",
    help=", ".join(METHODS) + ".  [default: dense; structured for crops of one shape]",
)
@click.option(
    "--rescore/--no-rescore", default=True, help="Add the second stage; multiplicative and constellation have none."
)
@click.option(
    "-c",
    "--config",
    default=USUAL_CONFIG,
    metavar="NAME|FILE",
    help="`pretrained` or `best` adds a network; any other config sets a named method's second stage.",
)
@click.option(
    "-C", "C", type=options.positive, help="The first stage's cost.  [default: 1; intersection 10; multiplicative 30]"
)
@click.option(
    "--min-size", type=click.FloatRange(8), help="The root of the least area to seek.  [default: from the boxes]"
)
@click.option(
    "--all-boxes", is_flag=True, help="Of structured and binary: search every box of one grid, by branch and bound."
)
@click.option("--masks", metavar="PATH", help="Masks or polygons of the objects, for regions and multiplicative.")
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
@image_options.rendering
@options.grouping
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
    rendering: Rendering,
    grouping: Grouping,
    only: str | None,
    output: str,
    **flags: Any,
) -> None:
    """Learn a detector from scenes with boxes, or from tight crops. A row with only an id is an image of background.

    \b
    Examples:
      mklseg detect train photos/ --labels train.tsv -o cars.npz
      mklseg detect train photos/ --labels train.tsv -c pretrained -o animals.npz
      mklseg detect train photos/ --labels train.tsv --method regions --masks masks/ -o horses.npz
      mklseg detect train photos/ --labels train.tsv --method multiplicative --pose azimuth:360 -o views.npz
      mklseg detect train photos/ --labels train.tsv --method constellation --positive face -o faces.npz
    """
    poses = Poses(tuple(pose), tuple(pose.values()))
    plan = Plan(cues=options.listed([cues.replace("color", "colour")]), pose=poses, **flags)
    train(Sources(images, label_file, only, masks, positive, rendering, grouping), plan, output, config, draw)
