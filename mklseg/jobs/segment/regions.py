"""Divides images into regions or hierarchies."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PIL import Image

from mklseg.files.archive import read_archive
from mklseg.files.images.sets import ImageSet
from mklseg.files.outputs import write_png
from mklseg.files.segmentations import CONTOURS, contour_weights, write_hierarchy, write_regions
from mklseg.files.stamps import Stamp
from mklseg.grouping.enlarging import enlarged_regions
from mklseg.grouping.methods import Choices, Grouping, method_of, segment
from mklseg.grouping.scene import SIZE, Scene
from mklseg.jobs.segment.batch import Batch, Selection, check_drawings, side_files
from mklseg.reports import pictures
from mklseg.support.errors import about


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


def contour_marks(images: ImageSet) -> dict[str, str]:
    """Whether the contour network was trained on each image: yes, copy (under another name) or no."""
    trained = read_archive(str(CONTOURS)).mapping("seen")
    marks = dict.fromkeys(images.hashes, "no")
    for name, content in images.hashes.items():
        if content in trained:
            marks[name] = "yes" if trained[content] == Path(name).name else "copy"
    return marks


def segment_images(
    selection: Selection, choices: Choices, folder: str, size: int = SIZE, draw: tuple[str, ...] = ()
) -> str:
    """Write each image's hierarchy or regions, found at `size`² pixels, under `folder`. Returns the list of files."""
    import scipy.sparse.linalg  # noqa: F401  # before the threads start, so that its BLAS is limited too

    check_drawings(draw, ("overlay", "contours", *method_of(choices).draws))
    batch = Batch(selection, folder, {"path": ".npz" if choices.whole_tree else ".png"} | side_files(draw))

    run = repr((choices, size))
    marks = contour_marks(batch.images)

    def write(name: str) -> None:
        files = batch.files[name]
        image = batch.images.image(name)
        scene = Scene(image, contour_weights(), size)
        with about(batch.images.paths[name]):
            grouping = segment(scene, choices)
        stamp = Stamp(name, run, marks[name])
        if choices.whole_tree and grouping.tree:
            tree = replace(grouping.tree, leaves=enlarged_regions(grouping.tree.leaves, image))
            write_hierarchy(files["path"], tree, image.size, stamp)
        else:
            write_regions(files["path"], enlarged_regions(grouping.labels, image), image.size, stamp)
        for drawing in draw:
            write_png(files[drawing], DRAWINGS[drawing](scene, grouping, choices))

    batch.map(write)
    return batch.listing({"seen": list(marks.values())}, run)
