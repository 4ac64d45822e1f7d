"""`mklseg segment run`."""

from typing import Any

import click
from click.core import ParameterSource

from mklseg.cli import image_options, options
from mklseg.files.images.finding import is_images
from mklseg.files.images.rendering import Rendering
from mklseg.files.shards import Shard
from mklseg.files.streams import write_text
from mklseg.files.tables.roles import Layout
from mklseg.files.text import number
from mklseg.grouping.methods import METHODS, Choices
from mklseg.grouping.scene import SIZE
from mklseg.grouping.tokens import CUES
from mklseg.jobs.segment.batch import Selection
from mklseg.jobs.segment.recut import cut_hierarchies, find_hierarchies
from mklseg.jobs.segment.regions import DRAWINGS, segment_images
from mklseg.support.compatibility import refuse_others
from mklseg.support.errors import OptionError

_ALWAYS = ("source", "only", "seed", "output")
_GROUPING = ("method", "regions", "threshold", "cues", "superpixels", "linkage", "recursive", "bandwidth", "scale")
_LABELLING = ("draw", "objects", "split", "skip_bad")
_RENDERING = ("bands", "page", "value_range")
_FOR_IMAGES = ("size", "shard", "skip_bad", "classes", "config", "zoom", "objects", "split")
_CUE_SPELLINGS = {"color": "colour", "distance": "position"}


def _cues(ctx: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, float] | None:
    cues = {}
    for entry in options.listed([text or ""]):
        name, _, sigma = entry.partition("=")
        cue = _CUE_SPELLINGS.get(name, name)
        cues[cue] = (number(sigma) or 0) if sigma else CUES.get(cue, 1)
    return cues or None


@click.command()
@click.argument("source", metavar="IMAGES|HIERARCHIES|TABLE|KERNELS")
@click.option(
    "--method", default="hierarchy", type=click.Choice(list(METHODS)), metavar="NAME", help=", ".join(METHODS) + "."
)
@click.option("--regions", type=click.IntRange(1), help="How many.  [default: the whole hierarchy; 8 for others]")
@click.option("--threshold", type=click.FloatRange(0, 1), help="Cut the hierarchy, or the dendrogram, at this height.")
@click.option("--model", metavar="FILE", help="From `segment train`: write each pixel's class.")
@click.option("--scribbles", metavar="PATH", help="Learn the classes from these strokes instead; 0 is unlabelled.")
@click.option("--classes", metavar="FILE", help="Names the scribbles' classes.")
@click.option(
    "-c", "--config", default="parse", metavar="NAME|FILE", help="For scribbles; `pretrained` adds a network."
)
@click.option("--zoom", type=click.FloatRange(0.25, 64), help="Things are this many times as large as in training.")
@click.option("--objects", metavar="FILE", help="Also write instance masks, and this table of each object's measures.")
@click.option("--split/--no-split", default=True, help="Whether touching objects are split.")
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
@click.pass_context
def command(
    ctx: click.Context,
    source: str,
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
      mklseg segment run out/ --regions 20 -o cuts/
      mklseg segment run cells/ --model labeller.npz --objects cells.tsv -o masks/
      mklseg segment run slide.png --scribbles strokes.png -o masks/
      mklseg segment run points.csv --method agglomerative --regions 3
    """
    choices = Choices(**{name: flags[name] for name in (*_GROUPING, "seed")})
    draw = tuple(dict.fromkeys(options.listed(draw)))
    selection = Selection(source, only, shard, skip_bad, rendering)
    given = [name for name in ctx.params if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE]

    def allow(chosen: str, *names: str) -> None:
        refuse_others(given, {*_ALWAYS, *names}, chosen)

    if flags["model"] or flags["scribbles"]:
        from mklseg.jobs.segment.label import label_from_scribbles, label_images
        from mklseg.jobs.segment.masks import Extras

        if not is_images(source):
            raise OptionError(f"{source}: is neither an image nor a folder; --model and --scribbles are for images")
        extras = Extras(draw, flags["objects"], flags["split"])
        if flags["model"]:
            allow("--model, which brings its own methods", *_LABELLING, "model", "zoom", "shard")
            listing = label_images(selection, flags["model"], output, extras, flags["zoom"])
        else:
            allow("--scribbles", *_LABELLING, *_RENDERING, "scribbles", "classes", "config")
            settings = (flags["classes"], flags["config"], flags["seed"])
            listing = label_from_scribbles(selection, flags["scribbles"], output, extras, *settings)
        write_text("-", listing)
        return
    hierarchies = find_hierarchies(source)
    if hierarchies:
        allow("a stored hierarchy", "method", "regions", "threshold")
        write_text("-", cut_hierarchies(source, hierarchies, choices, output, only))
    elif is_images(source):
        allow("images without a model", *_GROUPING, *_RENDERING, "size", "draw", "shard", "skip_bad")
        write_text("-", segment_images(selection, choices, output, flags["size"], draw))
    else:
        from mklseg.jobs.segment.clusters import cluster_rows

        refuse_others(given, set(ctx.params) - {*_FOR_IMAGES, *_RENDERING}, "a table or kernels")
        cluster_rows(source, choices, output, layout, only, flags["sigma"], draw)
