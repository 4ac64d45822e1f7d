"""`mklseg segment run`."""

from typing import Any

import click

from mklseg.cli import image_options, options
from mklseg.files.images.loading import is_images
from mklseg.files.images.rendering import Rendering
from mklseg.files.shards import Shard
from mklseg.files.streams import write_text
from mklseg.files.tables.roles import Layout
from mklseg.files.text import number
from mklseg.grouping.methods import METHODS, Choices
from mklseg.grouping.scene import SIZE
from mklseg.grouping.tokens import CUES
from mklseg.jobs.segment.batch import Selection
from mklseg.jobs.segment.regions import DRAWINGS, segment_images
from mklseg.support.errors import OptionError

_CUE_SPELLINGS = {"color": "colour", "distance": "position"}


def _cues(ctx: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, float] | None:
    cues = {}
    for entry in options.listed([text or ""]):
        name, _, sigma = entry.partition("=")
        cue = _CUE_SPELLINGS.get(name, name)
        cues[cue] = (number(sigma) or 0) if sigma else CUES.get(cue, 1)
    return cues or None


@click.command()
@click.argument("source", metavar="IMAGES|TABLE|KERNELS")
@click.option(
    "--method", default="hierarchy", type=click.Choice(list(METHODS)), metavar="NAME", help=", ".join(METHODS) + "."
)
@click.option("--regions", type=click.IntRange(1), help="How many.  [default: the whole hierarchy; 8 for others]")
@click.option("--threshold", type=click.FloatRange(0, 1), help="Cut the hierarchy, or the dendrogram, at this height.")
@click.option("--model", metavar="FILE", help="From `segment train`: write each pixel's class.")
@click.option(
    "--cues", callback=_cues, metavar="CUE[=σ],…", help=", ".join(f"{c}={s:g}" for c, s in CUES.items()) + "."
)
@click.option("--superpixels", type=click.IntRange(0), help="Group this many; 0 for pixels.  [default: 600; kmeans: 0]")
@click.option(
    "--linkage", default="ward", type=click.Choice(["single", "complete", "average", "ward"]), help="Of agglomerative."
)
@click.option("--recursive", is_flag=True, help="ncut in two, again and again, instead of k-way.")
@click.option(
    "--bandwidth", type=options.positive, help="Of mean-shift.  [default: 1.5 σ; a table: half its deviation]"
)
@click.option("--scale", type=options.positive, help="Of felzenszwalb; larger gives larger regions.  [default: 400]")
@click.option("--sigma", type=options.positive, help="Of a table's affinities.  [default: by each point's neighbours]")
@click.option(
    "--size", default=SIZE, type=click.IntRange(16, 2000), help="Larger images are worked on at size² pixels."
)
@click.option("--draw", metavar="NAMES", multiple=True, help=f"Also write {', '.join(DRAWINGS)} or confidence as PNG.")
@options.only
@options.table_layout
@image_options.rendering
@options.shard
@options.skip_bad
@options.seed
@options.threads
@click.option(
    "-o", "--output", default="-", metavar="DIR|FILE", help="A folder for images' results; a file for a table's."
)
def command(
    source: str,
    model: str | None,
    sigma: float | None,
    size: int,
    draw: tuple[str, ...],
    only: str | None,
    layout: Layout,
    rendering: Rendering,
    shard: Shard,
    skip_bad: bool,
    output: str,
    **flags: Any,
) -> None:
    """Write each image's hierarchy, regions or class mask, and list the files. For a table or kernels, write clusters.

    \b
    Examples:
      mklseg segment run photos/ -o out/
      mklseg segment run photos/ --method ncut --regions 6 --draw overlay,eigenvectors -o out/
      mklseg segment run photos/ --model parser.npz -o masks/
      mklseg segment run points.csv --method agglomerative --regions 3
    """
    choices = Choices(**flags)
    draw = tuple(dict.fromkeys(options.listed(draw)))
    selection = Selection(source, only, shard, skip_bad, rendering)
    if not is_images(source):
        from mklseg.jobs.segment.clusters import cluster_rows

        if model or shard.count > 1:
            raise OptionError("--model and --shard are for images")
        cluster_rows(source, choices, output, layout, only, sigma, draw)
    elif sigma:
        raise OptionError("--sigma is for tables; images take --cues")
    elif model:
        from mklseg.jobs.segment.label import label_images

        if choices.given():
            raise OptionError("--model brings its own methods; drop the others")
        write_text("-", label_images(selection, model, output, draw))
    else:
        write_text("-", segment_images(selection, choices, output, size, draw))
