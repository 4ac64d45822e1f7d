"""Learns a constellation of parts from images that only say whether they show the object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from mklseg.features.picture import normalised
from mklseg.grouping.clustering import kmeans
from mklseg.metrics.values import roc_scores
from mklseg.recognition.constellation.em import fit_em
from mklseg.recognition.constellation.hypotheses import Candidates, Clutter, Component, log_ratios
from mklseg.recognition.constellation.model import Constellation
from mklseg.recognition.constellation.patterns import PatternFinder, Peaks, candidates_among, learn_patterns
from mklseg.recognition.stages import Method, Task, Trained
from mklseg.support.errors import DataError
from mklseg.support.threads import each

_POSITIVES_A_VIEW = 10  # the least images that training needs
_LEAST_BACKGROUND = 6
_LEAST_IN_VIEW = 4  # a cluster of fewer images gives no view
_FALSE_CANDIDATES = 1.5  # of a pattern in a background image, on average
_SHORTLIST = 24  # patterns that may become parts
_SAME_SPOT = 6  # pixels within which two patterns are one thing, shifted
_START_DEVIATION = 10.0  # of a part's place, in pixels
_TRIAL_STEPS = 12  # of EM
_FINAL_STEPS = 100
_VIEWLESS = -1  # the view of a background image


@dataclass(frozen=True)
class _Trial:
    """A component, and its loss on held-out images."""

    loss: float
    component: Component

    @property
    def parts(self) -> list[int]:
        return self.component.parts.tolist()


def _start(parts: list[int], found: Candidates, clutter: Clutter) -> Component:
    """The median offsets between the strongest candidates, with a wide spread."""
    strongest = found.places[:, parts, 0]
    offsets = strongest - np.median(strongest, 1, keepdims=True)
    return Component(
        parts=np.array(parts),
        mean=np.median(offsets, 0).ravel(),
        covariance=_START_DEVIATION**2 * np.eye(2 * len(parts)),
        presence=np.full(2 ** len(parts), 0.5 ** len(parts)),
        strengths=2 * clutter.strengths[parts],
    )


def _smoothed(component: Component) -> Component:
    """A set of parts that training never saw alone must stay possible."""
    return replace(component, presence=0.95 * component.presence + 0.05 / len(component.presence))


def _select_parts(
    found: Candidates, clutter: Clutter, own: np.ndarray, background: np.ndarray, held: np.ndarray, count: int
) -> Component:
    """Add, then swap, the parts that do most for the held-out images. `own`, `background` and `held` mark images."""
    trained = (own | background) & ~held
    checked = (own | background) & held
    fitting = found.take(np.flatnonzero(own & ~held))
    validation = found.take(np.flatnonzero(checked))
    roc_areas = [roc_scores(own[trained], strengths)["roc_auc"] for strengths in found.strengths[trained, :, 0].T]
    shortlist = np.argsort(roc_areas)[::-1][:_SHORTLIST].tolist()

    def trial(parts: list[int]) -> _Trial:
        fitted, _ = fit_em([_start(parts, fitting, clutter)], clutter, fitting, _TRIAL_STEPS)
        component = _smoothed(fitted[0])
        ratios = log_ratios([component], clutter, validation)
        margins = ratios[own[checked], None] - ratios[~own[checked]]
        return _Trial(np.logaddexp(0, -margins / 2).mean(), component)  # the ROC area, smoothed so that it never ties

    def best_addition(parts: list[int]) -> _Trial:
        strongest = fitting.places[:, :, 0]
        distances = np.linalg.norm(strongest[:, :, None] - strongest[:, None, parts], axis=3)
        to_nearest_part = np.median(distances, 0).min(1)
        options = [pattern for pattern in shortlist if to_nearest_part[pattern] > _SAME_SPOT]
        if not options:
            options = [pattern for pattern in shortlist if pattern not in parts]
        return min(each(trial, [[*parts, pattern] for pattern in options]), key=attrgetter("loss"))

    best = best_addition(shortlist[:1])
    while len(best.parts) < count:
        best = best_addition(best.parts)
    for dropped in best.parts:
        others = [part for part in best.parts if part != dropped][: count - 1]
        best = min(best, best_addition(others), key=attrgetter("loss"))
    return best.component


def _thresholds(background: Sequence[Peaks], most: int) -> np.ndarray:
    """The response that each pattern must pass, for the background to give it few false candidates."""
    values = np.array([peaks.values for peaks in background])
    thresholds = np.quantile(values, 1 - _FALSE_CANDIDATES / most, (0, 2), method="higher")
    if not np.isfinite(thresholds).all():
        raise DataError("the background images are blank, so there is no clutter to learn from; add others")
    return thresholds


def _clutter(background: Candidates) -> Clutter:
    """With one faint candidate more of each pattern, so that no rate is 0."""
    counts = background.counts.sum(0) + 1
    return Clutter(counts / background.areas.sum(), (background.strengths.sum((0, 2)) + 0.3) / counts)


def _mixture(task: Task, found: Candidates, clutter: Clutter, positive: np.ndarray) -> list[Component]:
    """Cluster the positives into views and choose each one's parts, with a third held out; then fit all together."""
    plan = task.plan
    views = np.full(len(positive), _VIEWLESS)
    views[positive] = kmeans(normalised(found.strengths[positive, :, 0]), plan.views, seed=plan.seed)
    rng = np.random.default_rng(plan.seed)
    held = np.zeros(len(positive), bool)
    for view in np.unique(views):
        held[rng.permutation(np.flatnonzero(views == view))[::3]] = True

    usable = [view for view in range(plan.views) if np.count_nonzero(views == view) >= _LEAST_IN_VIEW]
    starts = []
    for view in usable:
        component = _select_parts(found, clutter, views == view, ~positive, held, plan.parts)
        starts.append(replace(component, prior=1 / len(usable)))
    components, _ = fit_em(starts, clutter, found.take(np.flatnonzero(positive)), _FINAL_STEPS)
    return [_smoothed(component) for component in components]


def _train(task: Task) -> Trained:
    """Examples with any class are positive."""
    positive = np.array([len(example.classes) > 0 for example in task.examples])
    background = np.flatnonzero(~positive)
    needed = _POSITIVES_A_VIEW * task.plan.views
    if positive.sum() < needed or len(background) < _LEAST_BACKGROUND:
        raise DataError(
            f"needs {needed} positive images and {_LEAST_BACKGROUND} of background,"
            f" but has {positive.sum()} and {len(background)}"
        )

    finder = PatternFinder()
    greys = each(lambda example: finder.grey(example.load()), task.examples)
    filters, patches = learn_patterns(finder, greys, positive, task.plan.seed)
    if len(filters) < task.plan.parts:
        raise DataError(f"the positive images give only {len(filters)} patterns; lower --parts, or add images")
    peaks = each(lambda grey: finder.peaks(grey, filters), greys)
    thresholds = _thresholds([peaks[image] for image in background], finder.most)
    found = candidates_among(peaks, thresholds)
    clutter = _clutter(found.take(background))
    components = _mixture(task, found, clutter, positive)

    # Keep only the patterns in use, with each threshold folded into its filter's offset.
    used = np.unique([component.parts for component in components])
    filters[:, -1] -= thresholds
    components = [replace(component, parts=np.searchsorted(used, component.parts)) for component in components]
    clutter = Clutter(clutter.rates[used], clutter.strengths[used])
    return Trained(Constellation(filters[used], patches[used], clutter, components, finder))


CONSTELLATION = Method(_train, takes=("parts", "views", "positive", "draw"), mosaics=False)
