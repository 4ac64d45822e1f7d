"""subwindow search on word maps of ETHZ images, half of them with a mug, beside Lampert's C++ ESS in one process."""

import ctypes
from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, speed_up
from mklseg.files.annotations.detections import boxed_examples
from mklseg.files.describing import new_describer
from mklseg.files.images.sets import open_images
from mklseg.files.tables.labels import read_labels
from mklseg.recognition.examples import Example
from mklseg.recognition.search import Pyramid, best_boxes, cell_edges
from mklseg.recognition.windows.cells import Cells, cells_of


class _Box(ctypes.Structure):
    _fields_ = (("corners", ctypes.c_int * 4), ("score", ctypes.c_double))


def _maps(bench: Bench, part: str, step: int) -> tuple[list[tuple[Example, Cells]], int]:
    labels, words = (
        read_labels(str(bench.data / f"ethz-shapes/{part}.tsv")),
        new_describer("windows").extractor.vocabularies["words"],
    )
    examples, classes = boxed_examples(
        labels, open_images(str(bench.data / "ethz-shapes/images"), labels), (), False, None
    )
    return [(e, cells_of(e.load().convert("L"), step, words)) for e in examples], classes.index("Mugs")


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


def run(bench: Bench) -> Iterator[Figure]:
    for grids, step, least in (((1,), 4, 20), ((1, 2, 3, 4), 6, 3)):
        weights, (maps, mug) = _weights(*_maps(bench, "train", step), grids), _maps(bench, "test", step)
        for present in (True, False):
            chosen = [cells.words for example, cells in maps if (mug in example.classes) == present][::4][:6]
            table = np.ascontiguousarray(weights.T)
            ours, found = timed(
                lambda t=table, c=chosen, g=grids: [best_boxes(Pyramid(t[words], g))[1][0] for words in c], 2
            )
            what = (
                f"Search, {'plain sum' if len(grids) == 1 else '4×4 pyramid'}, with{'out' * (not present)} the object"
            )
            if not bench.ess:
                yield Figure(what, 1000 * ours / len(chosen), "{:.1f} ms")
                continue
            theirs, other = timed(lambda w=weights, c=chosen, g=grids: [_ess(bench, words, w, len(g)) for words in c])
            note = (
                f"scores within {np.abs(np.divide(found, other) - 1).max():.0e}"
                + "; differs: ESS counts a border in both cells" * (len(grids) > 1)
            )
            yield speed_up(what, ours / len(chosen), "ESS", theirs / len(chosen), least, note)


def _ess(bench: Bench, words: np.ndarray, weights: np.ndarray, levels: int) -> float:
    search = ctypes.CDLL(str(bench.ess)).pyramid_search
    search.restype, (y, x) = _Box, np.indices(words.shape)
    arrays = [np.ascontiguousarray(part, float) for part in (x, y, words, weights)]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    return search(words.size, words.shape[1], len(words), *pointers[:3], weights.shape[1], levels, pointers[3]).score
