"""subwindow search on word maps of ETHZ images, half of them with a mug, beside Lampert's C++ ESS in one process."""

import ctypes
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, speed_up
from mklseg.files.describing import new_describer
from mklseg.files.examples import boxed_examples
from mklseg.files.images.sets import open_images
from mklseg.files.tables.labels import read_labels
from mklseg.recognition.examples import Example
from mklseg.recognition.search import Pyramid, best_boxes, cell_edges
from mklseg.recognition.windows.cells import CellDescriber, Cells

_EQUAL = 1e-6  # ESS keeps its scores in single precision
_SUM_REPEATS = 10  # of both sides: ours takes under a millisecond in all, so one interruption would decide the ratio


class _Box(ctypes.Structure):
    _fields_ = (("corners", ctypes.c_int * 4), ("score", ctypes.c_double))


def _maps(bench: Bench, part: str, step: int) -> tuple[list[tuple[Example, Cells]], int]:
    """Each image with its cells, and the class of mugs."""
    labels = read_labels(str(bench.data / f"ethz-shapes/{part}.tsv"))
    words = new_describer("windows").extractor.vocabularies["words"]
    image_set = open_images(str(bench.data / "ethz-shapes/images"), labels)
    data = boxed_examples(labels, image_set)
    maps = [(example, CellDescriber().describe(example.load().convert("L"), step, words)) for example in data.examples]
    return maps, data.classes.index("Mugs")


def _weights(maps: list[tuple[Example, Cells]], mug: int, grids: tuple[int, ...]) -> np.ndarray:
    """For each cell of the pyramid, how much likelier each word is there in a mug than anywhere, as a logarithm."""
    counts = np.full((sum(grid**2 for grid in grids), 128), 3.0)
    usual = sum(np.bincount(cells.words.ravel(), minlength=128) for _, cells in maps) + 1.0
    for example, cells in maps:
        for x0, y0, x1, y1 in np.rint(cells.to_grid(example.of(mug))).astype(int):
            lines = [(cell_edges(y0, y1, grid), cell_edges(x0, x1, grid)) for grid in grids]
            parts = [
                cells.words[d[i] : d[i + 1], a[j] : a[j + 1]]
                for d, a in lines
                for i, j in np.ndindex(len(d) - 1, len(a) - 1)
            ]
            counts += [np.bincount(part.ravel(), minlength=128) for part in parts]
    return np.log(counts / counts.sum(1, keepdims=True) / (usual / usual.sum()))


def _figure(bench: Bench, maps: list[np.ndarray], weights: np.ndarray, grids: tuple[int, ...], what: str) -> Figure:
    """Our speed beside ESS's if the two reach equal scores on every map, and otherwise our time alone."""
    table = np.ascontiguousarray(weights.T)
    repeats = _SUM_REPEATS if len(grids) == 1 else 2
    ours, our_scores = timed(lambda: [best_boxes(Pyramid(table[words], grids))[1][0] for words in maps], repeats)
    alone = Figure(what, 1000 * ours / len(maps), "{:.1f} ms")
    if not bench.ess:
        return alone

    def their_scores() -> list[float]:
        return [_ess(bench, words, weights, len(grids)) for words in maps]

    gaps = np.abs(np.divide(our_scores, their_scores()) - 1)
    if gaps.max() > _EQUAL:
        unequal = f"{np.count_nonzero(gaps > _EQUAL)} of {len(maps)} scores differ"
        return replace(alone, note=f"not compared, as {unequal}: ESS counts a border in both cells of a pyramid")
    theirs, _ = timed(their_scores, repeats)
    return speed_up(what, ours / len(maps), "ESS", theirs / len(maps), 20, f"equal scores, within {gaps.max():.0e}")


def run(bench: Bench) -> Iterator[Figure]:
    for score, grids, step in (("plain sum", (1,), 4), ("4×4 pyramid", (1, 2, 3, 4), 6)):
        weights = _weights(*_maps(bench, "train", step), grids)
        maps, mug = _maps(bench, "test", step)
        for present, wording in ((True, "with"), (False, "without")):
            chosen = [cells.words for example, cells in maps if (mug in example.classes) == present][::4][:6]
            yield _figure(bench, chosen, weights, grids, f"Search, {score}, {wording} the object")


def _ess(bench: Bench, words: np.ndarray, weights: np.ndarray, levels: int) -> float:
    search = ctypes.CDLL(str(bench.ess)).pyramid_search
    search.restype = _Box
    y, x = np.indices(words.shape)
    arrays = [np.ascontiguousarray(part, float) for part in (x, y, words, weights)]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    return search(words.size, words.shape[1], len(words), *pointers[:3], weights.shape[1], levels, pointers[3]).score
