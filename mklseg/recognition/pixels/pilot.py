"""A quick machine on the filter bank and a few images chooses the resolution, and finds which turns are harmless."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from mklseg.recognition.pixels.channels import Channels
from mklseg.recognition.pixels.descent import Descent, Plan, fit_machines, held_out_scores
from mklseg.recognition.pixels.examples import Example
from mklseg.recognition.pixels.held_out import Trial, cheapest_good, judged
from mklseg.recognition.pixels.sampler import Sampler
from mklseg.recognition.pixels.sampling import Pixels
from mklseg.recognition.pixels.tiles import Resolution
from mklseg.recognition.pixels.views import TURNS, View, are_scribbles, cut_views
from mklseg.support.threads import imap

_IMAGES = 16
_BUDGET = 8e6  # pixels
_SAMPLE = 30_000
_LEAST_SIDE = 240  # images are not shrunk below this
_HARMLESS = 0.9  # the share of the mean IoU that must survive a turn


@dataclass(frozen=True)
class Pilot:
    """The resolution to work at, and the turns that change no pixel's class."""

    resolution: Resolution
    turns: tuple[Image.Transpose, ...] = ()


def _resolutions(examples: Sequence[Example]) -> list[Resolution]:
    """The candidates, cheapest first. Images of very different sizes may also be brought to one."""
    sides = np.sqrt([example.size[0] * example.size[1] for example in examples])
    halvings = int(max(np.log2(np.median(sides) / _LEAST_SIDE), 0))
    scales = [Resolution(0.5**k) for k in range(halvings, -1, -1)]
    if sides.max() > 2 * max(sides.min(), _LEAST_SIDE):
        return [Resolution(side=2 * _LEAST_SIDE), *scales]
    return scales


def _pixels(views: Sequence[View], count: int, seed: int) -> Pixels:
    sampler = Sampler(views, count, _SAMPLE, seed)
    channels = Channels()
    parts = imap(lambda place: sampler.draw(place, channels(views[place].image)), range(len(views)))
    return Pixels.joined(list(parts))


def _trials(views_by_resolution: Sequence[Sequence[View]], count: int, seed: int) -> list[Trial]:
    samples = [_pixels(views, count, seed) for views in views_by_resolution]
    plans = [Plan(dict.fromkeys(pixels.features, 1.0), descent=Descent(steps=400)) for pixels in samples]
    fits = fit_machines(list(zip(samples, plans, strict=True)), seed)
    return list(map(judged, fits, samples, map(are_scribbles, views_by_resolution)))


def run_pilot(examples: Sequence[Example], count: int, seed: int) -> Pilot:
    """The coarsest resolution that does about as well as any, and the turns of held-out images that cost little."""
    masked = [example for example in examples if example.mask]
    few = masked[:: -(-len(masked) // _IMAGES)]
    resolutions = _resolutions(masked)
    views_by_resolution = [cut_views(few, resolution, _BUDGET, seed) for resolution in resolutions]
    if not all(views_by_resolution):
        return Pilot(resolutions[-1])
    trials = _trials(views_by_resolution, count, seed)
    chosen = cheapest_good(trials)
    views = views_by_resolution[chosen]
    upright = trials[chosen]

    def is_harmless(turn: Image.Transpose) -> bool:
        pixels = _pixels([view.turned(turn) for view in views], count, seed)
        fit = replace(upright.fit, scores=held_out_scores(upright.fit.by_fold, pixels))
        return judged(fit, pixels, are_scribbles(views)).scores.mean_iou >= _HARMLESS * upright.scores.mean_iou

    return Pilot(resolutions[chosen], tuple(filter(is_harmless, TURNS)))
