"""Divides images into regions or hierarchies."""

from collections.abc import Callable

from PIL import Image

from mklseg.files.outputs import write_png
from mklseg.files.segmentations import contour_weights, seen_by_contours, write_hierarchy, write_regions
from mklseg.grouping.methods import Choices, Grouping, method_of, segment
from mklseg.grouping.scene import SIZE, Scene
from mklseg.jobs.segment.batch import Batch, Selection, check_drawings, side_files
from mklseg.reports import pictures


def _overlay(scene: Scene, grouping: Grouping, choices: Choices) -> Image.Image:
    return pictures.region_overlay(scene.image, grouping.labels)


def _contours(scene: Scene, grouping: Grouping, choices: Choices) -> Image.Image:
    if choices.whole_tree and grouping.tree:
        return pictures.grey(1 - grouping.tree.ucm()[2::2, 2::2])
    return pictures.grey(1 - scene.contours)


def _eigenvectors(scene: Scene, grouping: Grouping, choices: Choices) -> Image.Image:
    assert grouping.vectors is not None and grouping.owners is not None
    return pictures.eigenvector_sheet(grouping.vectors, grouping.owners)


def _dendrogram(scene: Scene, grouping: Grouping, choices: Choices) -> Image.Image:
    from mklseg.reports.figures import dendrogram

    assert grouping.tree is not None
    return dendrogram(grouping.tree)


DRAWINGS: dict[str, Callable[[Scene, Grouping, Choices], Image.Image]] = {
    "overlay": _overlay,
    "contours": _contours,
    "eigenvectors": _eigenvectors,
    "dendrogram": _dendrogram,
}


def segment_images(
    selection: Selection, choices: Choices, folder: str, size: int = SIZE, draw: tuple[str, ...] = ()
) -> str:
    """Write each image's hierarchy or regions, found at `size`² pixels, under `folder`. Returns the list of files."""
    check_drawings(draw, ("overlay", "contours", *method_of(choices).draws))
    batch = Batch(selection, folder, {"path": ".npz" if choices.whole_tree else ".png"} | side_files(draw))

    def write(name: str) -> None:
        files = batch.files[name]
        scene = Scene(batch.images.image(name, size), contour_weights(), size)
        grouping = segment(scene, choices)
        if choices.whole_tree and grouping.tree:
            write_hierarchy(files["path"], grouping.tree, batch.images.sizes[name])
        else:
            write_regions(files["path"], grouping.labels, batch.images.sizes[name])
        for drawing in draw:
            write_png(files[drawing], DRAWINGS[drawing](scene, grouping, choices))

    batch.map(write)
    return batch.listing({"seen": seen_by_contours(batch.images.hashes)}, repr((choices, size)))
