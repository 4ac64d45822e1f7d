"""Describes each region by what is in it, by where it lies, and by what is around it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.features.encoders import signed_root
from mklseg.features.extractor import Extractor, Recipe
from mklseg.features.networks.descriptor import NetworkChannels
from mklseg.features.picture import Picture, normalised
from mklseg.features.pyramid import Cells
from mklseg.features.vocabulary import Vocabulary
from mklseg.grouping.graphs import borders_of, region_sums
from mklseg.kernels.pairwise import squared_distances
from mklseg.recognition.pixels.segments import Segments
from mklseg.support.stored import stored

Vectors = dict[str, np.ndarray]  # by channel


@stored("pixels.describing", "reach inside spill grid area_weight colour_units")
@dataclass(frozen=True)
class Describing:
    """The constants of a region's description."""

    reach: float = 0.12  # σ of the surroundings, as a share of the longer side
    inside: float = 0.7  # how much less the region itself counts in its surroundings
    spill: float = 1e-3  # the surroundings' share in the region, so that one without points is not blank
    grid: tuple[int, int] = (6, 4)
    area_weight: float = 0.15
    colour_units: tuple[float, float, float] = (40, 20, 20)


@dataclass(frozen=True)
class Described:
    """Features by channel, in half precision: (regions, width) for the regions, and (width,) for the image."""

    regions: Mapping[str, np.ndarray]
    image: Mapping[str, np.ndarray]


def _encoded_sums(segments: Segments, recipe: Recipe, vocabulary: Vocabulary, picture: Picture) -> np.ndarray:
    """A local descriptor's codes, summed over each superpixel."""
    height, width = segments.leaves.shape
    points = recipe.descriptor.points(picture)
    x, y = (points.positions * (width, height)).astype(int).T
    cells = Cells(len(segments.areas), segments.leaves[y, x, None].astype(np.uint32), np.ones((len(x), 1), np.float32))
    values = vocabulary.project(points)
    codes = recipe.encoder.codes(values, vocabulary)
    return recipe.encoder.sums(values, codes, cells, vocabulary).reshape(cells.count, -1)


def channel_sums(segments: Segments, extractor: Extractor, image: Image.Image) -> tuple[Vectors, Vectors]:
    """Each local channel's sums, (superpixels, width), and the vector of each channel of the whole image."""
    picture = extractor.sizing.picture(image)
    local = {}
    whole = {}
    activations = NetworkChannels(extractor.networks).activations(image)
    summed_layers = set()
    for name, recipe in extractor.recipes.items():
        descriptor = recipe.descriptor
        if recipe.encoder:
            local[name] = _encoded_sums(segments, recipe, extractor.vocabularies[name], picture)
        elif name not in activations:
            whole[name] = descriptor.describe(picture)
        elif descriptor.output != "patches":
            whole[name] = descriptor.vector(activations[name])
        elif (descriptor.backbone, descriptor.layer) not in summed_layers:
            summed_layers.add((descriptor.backbone, descriptor.layer))
            patches = normalised(descriptor.layer_in(activations[name]).patches)
            local[name] = segments.cell_areas(patches.shape[:2]) @ patches.reshape(-1, patches.shape[2])
    return local, whole


def _rooted(values: np.ndarray) -> np.ndarray:
    return normalised(signed_root(values)).astype(np.float16)


def describe_regions(segments: Segments, local: Vectors, whole: Vectors, settings: Describing) -> Described:
    """The features of `segments.regions`, from the two results of `channel_sums`."""
    members = segments.regions.members
    areas = members @ segments.areas
    shares = normalised(members * segments.areas, 1)
    nearness = np.exp(-squared_distances(segments.centres, segments.centres) / (2 * settings.reach**2))
    around = (shares @ nearness).astype(np.float32) * (1 - settings.inside * members)

    regions = {name: _rooted((members + settings.spill * around) @ sums) for name, sums in local.items()}
    for name, sums in local.items():
        is_histogram = sums.min() >= 0
        if is_histogram or len(local) < 3:  # the others are long, and among many channels add little
            regions[f"{name} around"] = _rooted(around @ sums)
    places = members @ segments.cell_areas(settings.grid) / areas[:, None]
    sizes = settings.area_weight * np.log(areas / segments.leaves.size)
    regions["layout"] = np.column_stack([np.sqrt(places), sizes]).astype(np.float16)
    regions["mean colour"] = (shares @ segments.colours / settings.colour_units).astype(np.float16)

    totals = whole | {name: sums.sum(0) for name, sums in local.items()}
    return Described(regions, {name: _rooted(vector) for name, vector in totals.items()})


def _elongations(segments: Segments) -> np.ndarray:
    """From second moments: how wide and how drawn out each region is, and how well it fills its ellipse."""
    members = segments.regions.members
    areas = members @ segments.areas
    longer = max(segments.leaves.shape)
    x, y = np.moveaxis(segments.scene.position, 2, 0)
    sums = region_sums(segments.leaves, np.dstack([x, y, x * x, y * y, x * y]))
    mean_x, mean_y, xx, yy, xy = (members @ sums).T / areas
    xx += 1 / longer**2 - mean_x**2
    yy += 1 / longer**2 - mean_y**2
    xy -= mean_x * mean_y
    filling = np.log(areas / longer**2 / np.sqrt(xx * yy - xy**2))
    return np.column_stack([(xx - yy) / (xx + yy), np.hypot(xx - yy, 2 * xy) / (xx + yy), filling])


def describe_outlines(segments: Segments) -> Vectors:
    """How much each region looks like an object: its `shape`, and its `contrast` with its surroundings."""
    members = segments.regions.members
    leaves = segments.leaves
    areas = members @ segments.areas
    borders = borders_of(leaves)
    first, second = borders.pairs.T
    outward = (members[:, first] - members[:, second]) * borders.lengths
    inner = members[:, first] * members[:, second] * borders.lengths
    frame = np.concatenate([leaves[0], leaves[-1], leaves[:, 0], leaves[:, -1]])
    on_frame = members @ np.bincount(frame, minlength=len(segments.areas))
    perimeters = np.abs(outward).sum(1) + on_frame
    strengths = borders.along(segments.scene.hierarchy.contours)
    shape = [
        np.log(areas / leaves.size),
        np.log(perimeters / np.sqrt(areas)),
        on_frame / perimeters,
        np.sqrt(np.abs(outward) @ strengths / perimeters),
        np.sqrt(inner @ strengths / (inner.sum(1) + 10)),
        _elongations(segments),
    ]
    across_outline = outward @ (segments.colours[first] - segments.colours[second]) / perimeters[:, None]
    mean_colours = (members * segments.areas) @ segments.colours / areas[:, None]
    with_image = mean_colours - segments.areas @ segments.colours / leaves.size
    contrast = signed_root(np.hstack([across_outline, with_image]))
    return {"shape": np.column_stack(shape).astype(np.float16), "contrast": contrast.astype(np.float16)}
