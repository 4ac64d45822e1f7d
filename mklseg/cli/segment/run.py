"""`mklseg segment run`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from PIL import Image

from mklseg.cli import options
from mklseg.files.images.loading import is_images, load_image
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.listings import listing
from mklseg.files.outputs import check_replaceable, output_stems, write_png
from mklseg.files.points import read_tokens
from mklseg.files.segmentations import contour_weights, seen_by_contours, write_hierarchy, write_regions
from mklseg.files.shards import Shard
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.features import Layout
from mklseg.files.text import format_table, number
from mklseg.grouping.methods import METHODS, Choices, Grouping, group, method_of, segment
from mklseg.grouping.scene import SIZE, Scene
from mklseg.grouping.tokens import CUES
from mklseg.reports import pictures
from mklseg.support.errors import OptionError, about, some
from mklseg.support.messages import progress
from mklseg.support.threads import imap

_USUAL_CUT = 0.3


def _labels(found: Grouping) -> np.ndarray:
    return (
        found.tree.cut(found.tree.count_at(_USUAL_CUT))
        if found.labels is None and found.tree
        else np.asarray(found.labels)
    )


def _dendrogram(scene: Scene | None, found: Grouping) -> Image.Image:
    from mklseg.reports.figures import dendrogram

    assert found.tree is not None
    return dendrogram(found.tree)


def _contours(scene: Scene, found: Grouping) -> Image.Image:
    return pictures.grey(1 - (found.tree.ucm()[2::2, 2::2] if found.labels is None and found.tree else scene.contours))


DRAWINGS: dict[str, Callable[[Any, Any], Image.Image]] = {
    "overlay": lambda scene, found: pictures.region_overlay(scene.image, _labels(found)),
    "contours": _contours,
    "eigenvectors": lambda scene, found: pictures.eigenvector_sheet(found.vectors, found.owners),
    "dendrogram": _dendrogram,
}


def _cues(ctx: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, float] | None:
    pairs = (
        entry.replace("color", "colour").replace("distance", "position").partition("=")
        for entry in options.listed([text or ""])
    )
    return {cue: (number(sigma) or 0) if sigma else CUES.get(cue, 1) for cue, _, sigma in pairs} or None


def _check_drawings(wanted: tuple[str, ...], possible: tuple[str, ...]) -> None:
    for name in wanted:
        if name not in possible:
            raise OptionError(f"--draw {name}: this method and input can draw {some(possible, 5) or 'nothing'}")


def _of_images(
    image_set: ImageSet, stems: dict[str, Path], choices: Choices, size: int, draw: tuple[str, ...]
) -> dict[str, list[str]]:
    whole = choices.method == "hierarchy" and choices.regions is None and choices.threshold is None
    endings = [".npz" if whole else ".png", *(f".{name}.png" for name in draw)]
    targets = {name: [Path(f"{stem}{ending}") for ending in endings] for name, stem in stems.items()}
    check_replaceable((path for paths in targets.values() for path in paths), image_set.paths)

    def one(name: str) -> str:
        scene, (path, *extras) = Scene(load_image(image_set.paths[name], size), contour_weights(), size), targets[name]
        with about(image_set.paths[name]):
            found = segment(scene, choices)
        if whole and found.tree:
            write_hierarchy(path, found.tree, image_set.sizes[name])
        else:
            write_regions(path, _labels(found), image_set.sizes[name])
        for drawing, extra in zip(draw, extras, strict=True):
            write_png(extra, DRAWINGS[drawing](scene, found))
        return str(path)

    return {
        "path": list(progress(imap(one, stems), len(stems), "image")),
        "seen": seen_by_contours(image_set.hashes),
    }


def _of_table(
    source: str,
    only: str | None,
    layout: Layout,
    choices: Choices,
    sigma: float | None,
    draw: tuple[str, ...],
    output: str,
) -> None:
    check_output(output, [source, only])
    ids, tokens, is_kernel = read_tokens(source, only, layout, sigma)
    if choices.method == "hierarchy":
        choices = replace(choices, method="ncut" if is_kernel else "kmeans")
    if not method_of(choices).cues or choices.cues or choices.superpixels:
        raise OptionError("felzenszwalb, --cues and --superpixels are for images")
    _check_drawings(draw, tuple({"dendrogram"} & set(method_of(choices).draws)))
    if draw and output == "-":
        raise OptionError("--draw needs -o FILE; the picture goes beside it")
    check_replaceable([picture := Path(output).with_suffix(".dendrogram.png")] * bool(draw), {})
    with about(source):
        found = group(tokens, choices)
    if draw:
        write_png(picture, _dendrogram(None, found))
    write_text(output, format_table(["id", "label"], zip(ids, _labels(found) + 1, strict=True)))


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
    choices, draw = Choices(**flags), tuple(dict.fromkeys(options.listed(draw)))
    if not is_images(source):
        if model or shard.count > 1:
            raise OptionError("--model and --shard are for images")
        return _of_table(source, only, layout, choices, sigma, draw, output)
    if sigma or (model and choices != Choices(seed=choices.seed)):
        raise OptionError(
            "--sigma is for tables; images take --cues" if sigma else "--model brings its own methods; drop the others"
        )
    _check_drawings(draw, ("overlay", "confidence") if model else ("overlay", "contours", *method_of(choices).draws))
    image_set = open_images(source, only, None, shard, skip_bad)
    stems = output_stems(output, image_set.everyone, [source])
    stems = {name: stems[name] for name in image_set.paths}
    if model:
        from mklseg.cli.segment.labelling import label_images

        columns, made = label_images(image_set, stems, model, draw)
    else:
        columns, made = _of_images(image_set, stems, choices, size, draw), repr((choices, size))
    chosen = len(image_set.paths if shard.count == 1 else image_set.everyone) if only else None
    write_text("-", listing({"id": list(stems), **columns}, chosen, shard.marks("segment", made, image_set.everyone)))
