"""Trains the pixel model. Held-out images choose its resolution, its channels and how its stages combine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.recognition.pixels.channels import Channels, Layers, NetworkLayers
from mklseg.recognition.pixels.context import VOTER, Context
from mklseg.recognition.pixels.descent import Descent, column_scales, fit_machines
from mklseg.recognition.pixels.examples import Example, Tools, Trained
from mklseg.recognition.pixels.held_out import Trial, judged, tables_by_group
from mklseg.recognition.pixels.maps import Map
from mklseg.recognition.pixels.model import PixelModel
from mklseg.recognition.pixels.region_training import RegionFit, train_regions
from mklseg.recognition.pixels.region_votes import Divided, Divider
from mklseg.recognition.pixels.sampling import Pixels, inclusion_chances
from mklseg.recognition.pixels.tiles import Resolution, Tiling
from mklseg.recognition.pixels.views import View, cut_views
from mklseg.recognition.pixels.weighing import balanced_sample, family_of, kernel_weights
from mklseg.support.errors import DataError
from mklseg.support.messages import progress
from mklseg.support.threads import each, imap

_BUDGET = 16e6  # pixels at the working resolution, beyond which large images give only some of their tiles
_SAMPLE = 100_000
_BALANCE = 0.6  # the power of a class's area by which its pixels are drawn less often
_MARGIN = 0.003  # of mean IoU, which a costlier choice must gain
_LEAST_SIDE = 240  # images are not shrunk below this
_PILOT_IMAGES = 16
_COMPONENT_IMAGES = 16
_MOST_THIN = 3


class _Sampler:
    """Draws the views' training pixels, rare classes more often than their share."""

    def __init__(self, views: Sequence[View], count: int, size: int, seed: int) -> None:
        self.views = views
        self.count = count
        self.seed = seed
        self.class_areas = np.sum([view.points.class_areas(count) for view in views], 0)
        wishes = [view.points.areas / self.class_areas[view.points.labels] ** _BALANCE for view in views]
        ends = np.cumsum([len(view.points) for view in views])[:-1]
        self.chances = np.split(inclusion_chances(np.concatenate(wishes), size), ends)

    def draw(self, place: int, maps: Mapping[str, Map], interest: np.ndarray | None = None) -> Pixels:
        """One view's pixels. With an `interest` for each of its points, as many others are drawn by that."""
        view = self.views[place]
        chances = self.chances[place]
        if interest is not None:
            chances = inclusion_chances(chances * interest, chances.sum())
        points = view.points.thinned(chances, np.random.default_rng([self.seed, place, interest is None]))
        return Pixels.at(points, maps, view.group, view.fold, self.count)


def _family_weights(pixels: Pixels, rng: np.random.Generator) -> dict[str, float]:
    rows = balanced_sample(pixels.labels, np.ones(len(pixels)), rng)
    families: dict[str, list[np.ndarray]] = {}
    for name, values in pixels.features.items():
        sample = values[rows] - values[rows].mean(0)
        families.setdefault(family_of(name), []).append(sample * column_scales(sample.std(0)))
    features = {family: np.hstack(parts) for family, parts in families.items()}
    return kernel_weights(features, pixels.labels[rows], pixels.groups[rows])


def _gains(pixels: Pixels, weights: Mapping[str, float]) -> dict[str, float]:
    """How much each channel's columns are scaled, by its family's kernel weight. Their mean square is 1."""
    depths = {name: values.shape[1] for name, values in pixels.features.items() if weights.get(family_of(name))}
    totals = {family: sum(depths[name] for name in depths if family_of(name) == family) for family in weights}
    gains = {name: weights[family_of(name)] ** 0.5 / totals[family_of(name)] ** 0.25 for name in depths}
    size = np.sqrt(np.average(np.square(list(gains.values())), weights=list(depths.values())))
    return {name: gain / size for name, gain in gains.items()}


def _cheapest_good(trials: Sequence[Trial]) -> int:
    """The place of the first trial that comes near the best."""
    scores = np.array([trial.scores.mean_iou for trial in trials])
    return int(np.argmax(scores >= scores.max() - _MARGIN))


def _descent(count: int) -> Descent:
    """More classes need a larger machine."""
    return Descent() if count <= 4 else Descent(rank=48, landmarks=128, steps=1500)


def _resolutions(examples: Sequence[Example]) -> list[Resolution]:
    """The candidates, cheapest first. Images of very different sizes may also be brought to one."""
    sides = np.sqrt([example.size[0] * example.size[1] for example in examples])
    halvings = int(max(np.log2(np.median(sides) / _LEAST_SIDE), 0))
    scales = [Resolution(0.5**k) for k in range(halvings, -1, -1)]
    if sides.max() > 2 * max(sides.min(), _LEAST_SIDE):
        return [Resolution(side=2 * _LEAST_SIDE), *scales]
    return scales


def choose_resolution(examples: Sequence[Example], count: int, seed: int) -> Resolution:
    """The coarsest resolution at which the filter bank alone does about its best on a few images."""
    masked = [example for example in examples if example.mask]
    candidates = _resolutions(masked)
    if len(candidates) == 1:
        return candidates[0]
    pilot = masked[:: -(-len(masked) // _PILOT_IMAGES)]
    trials = []
    for resolution in candidates:
        views = cut_views(pilot, resolution, _BUDGET / 2, seed)
        if not views:
            return candidates[-1]
        sampler = _Sampler(views, count, _SAMPLE // 3, seed)
        maps = imap(Channels(), (view.image for view in views))
        pixels = Pixels.joined([sampler.draw(place, own) for place, own in enumerate(maps)])
        gains = dict.fromkeys(pixels.features, 1.0)
        trials.append(judged(fit_machines(pixels, gains, (), Descent(steps=400), np.random.default_rng(seed)), pixels))
    return candidates[_cheapest_good(trials)]


@dataclass(frozen=True)
class _Study:
    """What the first pass keeps of a view."""

    pixels: Pixels
    network_maps: dict[str, Map]
    divided: Divided


class _Training:
    """The steps of training on one set of views."""

    def __init__(self, views: Sequence[View], count: int, tools: Tools, seed: int) -> None:
        self.views = views
        self.count = count
        self.seed = seed
        self.sampler = _Sampler(views, count, _SAMPLE, seed)
        self.channels = Channels(contours=tools.contours)
        self.divider = Divider(tools.contours, tools.extractor)
        self.network = NetworkLayers.of(tools.backbone) if tools.backbone else None
        rarest = np.argsort(self.sampler.class_areas)[: min(count - 1, _MOST_THIN)]
        self.context = Context(thin=tuple(rarest.tolist()) if count <= 2 * _MOST_THIN else ())

    def study(self) -> list[_Study]:
        """The first pass over the views."""
        known: dict[int, Layers] = {}
        if self.network:
            places = range(0, len(self.views), -(-len(self.views) // _COMPONENT_IMAGES))
            known = dict(zip(places, each(self.network, (self.views[k].image for k in places)), strict=True))
            self.network = self.network.fitted(list(known.values()))

        def study(place: int) -> _Study:
            view = self.views[place]
            layers = {}
            network_maps = {}
            if self.network:
                layers = known.pop(place) if place in known else self.network(view.image)
                network_maps = self.network.reduced(layers, view.shape)
            pixels = self.sampler.draw(place, self.channels(view.image) | network_maps)
            return _Study(pixels, network_maps, self.divider(view.image, layers))

        return list(progress(imap(study, range(len(self.views))), len(self.views), "image"))

    def trials(self, pixels: Pixels, plans: Sequence[tuple[Mapping[str, float], Sequence[str]]]) -> list[Trial]:
        """Train and judge machines, each on some channels' gains and some voters."""

        def trial(plan: tuple[Mapping[str, float], Sequence[str]]) -> Trial:
            return judged(fit_machines(pixels, *plan, _descent(self.count), np.random.default_rng(self.seed)), pixels)

        return each(trial, plans)

    def context_pixels(self, studies: Sequence[_Study], first: Trial, regions: RegionFit) -> Pixels:
        """The second pass. A view's context comes from models that have not seen it; doubtful pixels are preferred."""

        def draw(place: int) -> Pixels:
            view = self.views[place]
            maps = self.channels(view.image) | studies[place].network_maps
            probabilities = first.fit.by_fold[view.fold].probabilities(maps, view.shape)
            maps |= self.context(view.image, probabilities)
            maps |= self.divider.votes(
                studies[place].divided, regions.regions[place], regions.present[place], probabilities
            )
            doubt = 1 - Map(probabilities).at(view.points.y, view.points.x).max(1)
            return self.sampler.draw(place, maps, doubt + 0.1)

        places = [place for place, view in enumerate(self.views) if len(view.points)]
        return Pixels.joined(list(progress(imap(draw, places), len(places), "image")))


_BY_REGIONS = tuple(f"{VOTER} {name}" for name in ("regions", "superpixels", "pooled", "presence"))


def _second_plans(pixels: Pixels, first: Mapping[str, float]) -> list[tuple[dict[str, float], list[str]]]:
    """The ways to combine the stages, cheapest first: without regions or with; with the image's channels or not."""
    context = [name for name in pixels.features if family_of(name) in ("lines", "around", "above")]
    voters = [name for name in pixels.features if name.startswith(VOTER)]
    local = [name for name in voters if name not in _BY_REGIONS]
    damped = {name: gain / 2 for name, gain in first.items()}
    return [
        (damped | dict.fromkeys(context + local, 1.0), local),
        ({f"{VOTER} pixel": 0.0}, voters),
        (dict.fromkeys(context + voters, 1.0), voters),
        (damped | dict.fromkeys(context + voters, 1.0), voters),
    ]


def train_pixels(examples: Sequence[Example], count: int, tools: Tools, seed: int = 0) -> Trained:
    """Learn `count` classes from the examples' masks, which may leave any of their pixels unlabelled."""
    resolution = choose_resolution(examples, count, seed)
    views = cut_views(examples, resolution, _BUDGET, seed)
    if len({label for view in views if len(view.points) for label in view.shows}) < 2:
        raise DataError("the masks show fewer than two classes; label another, or ignore fewer")
    rng = np.random.default_rng(seed)
    training = _Training(views, count, tools, seed)
    studies = training.study()
    regions = train_regions(training.divider, views, [study.divided for study in studies], count, rng)

    pixels = Pixels.joined([study.pixels for study in studies])
    weights = _family_weights(pixels, rng)
    without_contours = {family: weight for family, weight in weights.items() if family != "contours"}
    options = [without_contours, weights]
    trials = training.trials(pixels, [(_gains(pixels, option), ()) for option in options])
    chosen = _cheapest_good(trials)
    first = trials[chosen]
    weights = options[chosen]
    if "contours" not in weights:
        training.channels = Channels()

    pixels = training.context_pixels(studies, first, regions)
    trials = training.trials(pixels, _second_plans(pixels, _gains(pixels, weights)))
    second = trials[_cheapest_good(trials)]
    voter = regions.voter if second.fit.machine.channels & set(_BY_REGIONS) else None

    tiling = Tiling()
    if voter or training.network:  # they see a tile as a whole, so it must be like the training views
        longest = max(max(view.shape) for view in views)
        tiling = replace(tiling, side=int(np.clip(longest, tiling.side // 2, tiling.side)))
    model = PixelModel(
        resolution,
        tiling,
        training.channels,
        training.network,
        first.fit.machine,
        training.context,
        voter,
        second.fit.machine.shifted(second.offsets),
    )
    choices = {"resolution": str(resolution), "regions": "used" if voter else "not needed"}
    shares = {family: weight / sum(weights.values()) for family, weight in weights.items()}
    return Trained(model, tables_by_group(second, pixels), shares, choices, any(view.in_parts for view in views))
