"""segmentation, eigenvectors and the Berkeley scores, beside scikit-image, scikit-learn and pyEdgeEval."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from skimage import graph, segmentation
from sklearn.manifold import spectral_embedding

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, speed_up
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image
from mklseg.files.segmentations import contour_weights, read_result, read_truth
from mklseg.grouping import methods, spectral
from mklseg.grouping.eigen import smoothest
from mklseg.grouping.scene import Scene
from mklseg.grouping.tokens import CUES, pixel_affinity
from mklseg.metrics.regions import image_counts, thresholds


def _pipeline(pixels: np.ndarray) -> np.ndarray:
    labels = segmentation.slic(pixels, 400, 30)
    return graph.cut_normalized(labels, graph.rag_mean_color(pixels, labels, mode="similarity"), rng=0)


def _eigenvectors(scenes: list[Scene]) -> Figure:
    times, cuts, sums = np.zeros(3), np.zeros(2), np.zeros(2)
    for scene in scenes:
        affinity = pixel_affinity(scene, {"contours": CUES["contours"]})
        affinity = sparse.csr_matrix(
            affinity - sparse.eye_array(affinity.shape[0]), dtype=float
        )  # scikit-learn drops loops
        found = [timed(lambda a=affinity: smoothest(a, 16)[1], 2)]
        for solver in ("arpack", "amg"):
            found.append(
                timed(
                    lambda a=affinity, s=solver: spectral_embedding(
                        a, n_components=16, eigen_solver=s, drop_first=False, random_state=0
                    )
                )
            )
        times += [seconds for seconds, _ in found]
        for k, (_, vectors) in enumerate(found[:2]):
            cuts[k] += spectral.cut_value(affinity, spectral.discretised(vectors))
            sums[k] += (
                1 - (vectors * (affinity @ vectors)).sum(0) / (affinity @ np.ones(len(vectors)) @ vectors**2)
            ).sum()
    note = f"against ARPACK, normalised cut {cuts[0] / cuts[1] - 1:+.1%}, eigenvalues {sums[0] / sums[1] - 1:+.1%}"
    peer = "scikit-learn, " + ("ARPACK" if times[1] < times[2] else "AMG")
    return speed_up(
        "16 eigenvectors of 481×321 pixels", times[0] / len(scenes), peer, times[1:].min() / len(scenes), 5, note
    )


def _scores(bench: Bench) -> Iterator[Figure]:
    from pyEdgeEval.common.binary_label.evaluate_boundaries import evaluate_boundaries_threshold_multiple_gts as peer

    folder = bench.data / "bsds500/bench"
    truths = {path: read_truth(folder / "groundTruth", path.name) for path in sorted((folder / "ucm2").glob("*.mat"))}
    pairs = [(read_result(path, truth.regions[0].shape), truth) for path, truth in truths.items()]
    ours = timed(lambda: [image_counts(ucm, truth, 5) for ucm, truth in pairs], 2)[0]
    theirs = timed(lambda: [peer(thresholds(5), ucm[2::2, 2::2], truth.boundaries) for ucm, truth in pairs])[0]
    yield speed_up(
        "`evaluate regions` on `bench/test_1`", ours, "pyEdgeEval, boundaries only", theirs, 10, "file reading left out"
    )


def run(bench: Bench) -> Iterator[Figure]:
    warnings.simplefilter("ignore")
    images = [as_image(path) for path in list(find_images(str(bench.data / "bsds500/images/val")).values())[::10]]

    def ours(method: str, some: list) -> float:
        return timed(lambda: [methods.segment(Scene(i, contour_weights()), methods.Choices(method)) for i in some])[
            0
        ] / len(some)

    ours("hierarchy", images[:1]), ours("ncut", images[:1]), _pipeline(np.asarray(images[0])[:99, :99])
    theirs = timed(lambda: [_pipeline(np.asarray(image)) for image in images])[0] / len(images)
    for method, least in (("hierarchy", 2.5), ("ncut", 5)):
        yield speed_up(
            f"`{method}`, an image", ours(method, images), "scikit-image's SLIC and normalised cut", theirs, least
        )
    yield _eigenvectors([Scene(image, contour_weights()) for image in images[:3]])
    yield from _scores(bench)
