"""Learns a constellation of parts from images that only say whether they show the object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from mklseg.features.filters import blur
from mklseg.features.picture import normalised, unit
from mklseg.features.sift import Sift
from mklseg.grouping.clustering import kmeans
from mklseg.metrics.values import roc_scores
from mklseg.recognition.constellation.hypotheses import Candidates, Clutter, Component, Posterior, fit_em, log_ratios
from mklseg.recognition.examples import Detections, Example
from mklseg.support.errors import DataError
from mklseg.support.stored import stored
from mklseg.support.threads import each

_SIZE, _SCALES = 150, (1.0, 0.85, 1.18)  # the root of an image's area, and its multiples that are searched
_SIFT, _RADIUS = Sift(sizes=(4,), step=2), 8
_POINTS, _PATTERNS, _SHORTLIST, _CANDIDATES = 150, 100, 24, 6


def _grey(image: Image.Image, scale: float = 1) -> np.ndarray:
    factor = _SIZE * scale / (image.width * image.height) ** 0.5
    width, height = (int(np.clip(round(side * factor), 3 * _RADIUS, 5 * _SIZE)) for side in image.size)
    return unit(image.convert("L").resize((width, height), reducing_gap=3))


def _dense(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A descriptor and its x and y for every second pixel, as grids."""
    points = _SIFT.of_planes(grey[None])
    columns = np.count_nonzero(points.positions[:, 1] == points.positions[0, 1])
    return points.values.reshape(-1, columns, 128), (points.positions * grey.shape[::-1]).reshape(-1, columns, 2)


def _peaks(maps: np.ndarray, reach: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of (height, width, maps), its highest local maxima: flat places and values, (maps, most)."""
    flat = (
        np.where(maps == ndimage.maximum_filter(maps, 2 * reach + 1, axes=(0, 1)), maps, -np.inf)
        .reshape(-1, maps.shape[2])
        .T
    )
    places = np.argpartition(-flat, min(most, flat.shape[1]) - 1, 1)[:, :most]
    places = np.take_along_axis(places, np.argsort(-np.take_along_axis(flat, places, 1), 1), 1)
    return places, np.take_along_axis(flat, places, 1)


def _interest(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The descriptors and patches at Förstner's (1987) points: maxima of det/trace of the structure tensor."""
    (descriptors, positions), (dy, dx) = _dense(grey), np.gradient(blur(grey, 0.8))
    xx, xy, yy = (blur(product, 1.5) for product in (dx * dx, dx * dy, dy * dy))
    x, y = np.moveaxis(positions.astype(int), 2, 0)
    places, values = _peaks(((xx * yy - xy**2) / (xx + yy + 1e-9))[y, x, None], 1, _POINTS)
    places, padded = places[values > 1e-6], np.pad(grey, _RADIUS, mode="edge")
    patches = np.lib.stride_tricks.sliding_window_view(padded, (2 * _RADIUS + 1,) * 2)[
        y.ravel()[places], x.ravel()[places]
    ]
    return descriptors.reshape(-1, 128)[places], patches


def _responses(grey: np.ndarray, filters: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    descriptors, positions = _dense(grey)
    scores = np.where(descriptors.max(2, keepdims=True) > 0, descriptors @ filters[:, :-1].T + filters[:, -1], -np.inf)
    places, values = _peaks(scores, 3, _CANDIDATES)
    return positions.reshape(-1, 2)[places], values, grey.size


def _candidates(
    responses: Sequence[tuple[np.ndarray, np.ndarray, float]], thresholds: np.ndarray | float = 0
) -> Candidates:
    places, values, areas = (np.array(part, float) for part in zip(*responses, strict=True))
    strengths = np.maximum(values - np.reshape(thresholds, (-1, 1)), 0)
    return Candidates((strengths > 0).sum(2), places, strengths, areas)


@stored("detection.constellation", "filters patches clutter components")
@dataclass(frozen=True)
class Constellation:
    """`filters` find the patterns: weights on SIFT, and an offset. `patches` show them."""

    filters: np.ndarray
    patches: np.ndarray
    clutter: Clutter
    components: list[Component]

    def propose(self, image: Image.Image, count: int = 1) -> Detections:
        """The best box, with the image's log-likelihood ratio at its best scale. Columns give each part's place."""
        greys = [_grey(image, scale) for scale in _SCALES]
        found = _candidates([_responses(grey, self.filters) for grey in greys])
        ratios = log_ratios(self.components, self.clutter, found)
        level, count = int(ratios.argmax()), len(self.components[0].parts)
        posteriors = [
            Posterior(component, self.clutter, found.take(np.array([level]))) for component in self.components
        ]
        view = int(np.argmax([p.ratios[0] + np.log(p.component.prior + 1e-300) for p in posteriors]))
        box, places, step = (
            np.array([0.0, 0, *image.size]),
            np.full((count, 2), np.nan),
            np.divide(image.size, greys[level].shape[::-1]),
        )
        if best := posteriors[view].best():
            box = np.append(best[0].min(0) - _RADIUS, best[0].max(0) + _RADIUS) * np.tile(step, 2)
            places[best[1]] = best[0][best[1]] * step
        columns = {f"part{k + 1}_{axis}": places[k, a : a + 1] for k in range(count) for a, axis in enumerate("xy")}
        score = ratios[level] if found.counts.any() else ratios[level] - 10
        return Detections(box[None], np.zeros(1, int), np.array([score]), columns | {"view": np.array([view + 1])})


def _patterns(greys: list[np.ndarray], positive: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Cluster the positives' interest points; whiten each centre against all points, to make it selective."""
    descriptors, patches = zip(*each(_interest, greys), strict=True)
    own, shown = (np.concatenate([part[k] for k in np.flatnonzero(positive)]) for part in (descriptors, patches))
    if len(own) < 200:
        raise DataError(
            f"the positive images have only {len(own)} interest points; they need more texture, or more images"
        )
    everything = np.concatenate(descriptors)
    covariance, mean = np.cov(everything.T), everything.mean(0)
    labels = kmeans(own, min(_PATTERNS, len(own) // 12), seed=seed)
    kept = np.flatnonzero(np.bincount(labels) >= min(10, np.bincount(labels).max()))
    centres = np.array([own[labels == k].mean(0) for k in kept]) - mean
    filters = np.linalg.solve(covariance + 0.1 * covariance.trace() / 128 * np.eye(128), centres.T).T
    filters /= np.sqrt(np.einsum("ki,ij,kj->k", filters, covariance, filters))[:, None] + 1e-9
    return np.column_stack([filters, -filters @ mean]).astype(np.float32), np.array(
        [shown[labels == k].mean(0) for k in kept]
    )


def _start(parts: list[int], found: Candidates, clutter: Clutter) -> Component:
    """The median offsets between the strongest candidates, with a wide spread."""
    tops, count = found.places[:, parts, 0], len(parts)
    mean = np.median(tops - np.median(tops, 1, keepdims=True), 0).ravel()
    return Component(
        np.array(parts), mean, 10.0**2 * np.eye(2 * count), np.full(2**count, 0.5**count), 2 * clutter.strengths[parts]
    )


def _smoothed(component: Component) -> Component:
    """A set of parts that training never saw alone must stay possible."""
    return replace(component, presence=0.95 * component.presence + 0.05 / len(component.presence))


def _select(
    found: Candidates, clutter: Clutter, own: np.ndarray, others: np.ndarray, held: np.ndarray, count: int
) -> Component:
    """Add, then swap, the parts that do most for the held-out images."""
    fitting, checked = found.take(np.flatnonzero(own & ~held)), (own | others) & held
    validation, trained = found.take(np.flatnonzero(checked)), (own | others) & ~held
    areas = [roc_scores(own[trained], tops)["roc_auc"] for tops in found.strengths[trained, :, 0].T]
    shortlist = np.argsort(areas)[::-1][:_SHORTLIST].tolist()

    def trial(parts: list[int]) -> tuple[float, list[int], Component]:
        component = _smoothed(fit_em([_start(parts, fitting, clutter)], clutter, fitting, 12)[0][0])
        ratios = log_ratios([component], clutter, validation)
        margins = ratios[own[checked], None] - ratios[~own[checked]]  # the ROC area, smoothed so that it never ties
        return np.logaddexp(0, -margins / 2).mean(), parts, component

    def best_with(parts: list[int]) -> tuple[float, list[int], Component]:
        places = found.places[own & ~held, :, 0]  # a part at the same spot as another is the same thing, shifted
        apart = np.median(np.linalg.norm(places[:, :, None] - places[:, None, parts], axis=3), 0).min(1)
        options = [k for k in shortlist if apart[k] > 6] or [k for k in shortlist if k not in parts]
        return min(each(trial, [[*parts, k] for k in options]), key=lambda result: result[0])

    best = best_with(shortlist[:1])
    while len(best[1]) < count:
        best = best_with(best[1])
    for part in best[1]:
        best = min(best, best_with([k for k in best[1] if k != part][: count - 1]), key=lambda result: result[0])
    return best[2]


def train_constellation(examples: Sequence[Example], parts: int, views: int, seed: int) -> Constellation:
    """Examples with any class are positive. A third of each kind validates the choice of parts."""
    positive, rng = np.array([len(example.classes) > 0 for example in examples]), np.random.default_rng(seed)
    if positive.sum() < 10 * views or (~positive).sum() < 6:
        raise DataError(
            f"needs {10 * views} positive images and 6 of background, but has {positive.sum()} and {(~positive).sum()}"
        )
    greys = each(lambda example: _grey(example.load()), examples)
    filters, patches = _patterns(greys, positive, seed)
    if len(filters) < parts:
        raise DataError(f"the positive images give only {len(filters)} patterns; lower --parts, or add images")
    responses = each(lambda grey: _responses(grey, filters), greys)
    peaks = np.array([values for _, values, _ in responses])[~positive]
    if not np.isfinite(thresholds := np.quantile(peaks, 1 - 1.5 / _CANDIDATES, (0, 2), method="higher")).all():
        raise DataError("the background images are blank, so there is no clutter to learn from; add others")
    found = _candidates(responses, thresholds)
    counts = found.counts[~positive].sum(0) + 1
    clutter = Clutter(counts / found.areas[~positive].sum(), (found.strengths[~positive].sum((0, 2)) + 0.3) / counts)
    kinds = np.full(len(examples), -1)
    kinds[positive] = kmeans(normalised(found.strengths[positive, :, 0]), views, seed=seed)
    held = np.zeros(len(examples), bool)
    for kind in np.unique(kinds):
        held[rng.permutation(np.flatnonzero(kinds == kind))[::3]] = True
    usable = [kind for kind in range(views) if (kinds == kind).sum() >= 4]
    components = [
        replace(_select(found, clutter, kinds == k, ~positive, held, parts), prior=1 / len(usable)) for k in usable
    ]
    components = list(map(_smoothed, fit_em(components, clutter, found.take(np.flatnonzero(positive)), 100)[0]))
    used = np.unique([component.parts for component in components])
    filters[:, -1] -= thresholds
    components = [replace(component, parts=np.searchsorted(used, component.parts)) for component in components]
    return Constellation(
        filters[used], patches[used], Clutter(clutter.rates[used], clutter.strengths[used]), components
    )
