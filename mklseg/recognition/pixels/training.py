"""Trains the pixel model. Held-out images choose its resolution, its channels and how its stages combine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from mklseg.recognition.pixels.channels import Channels, Layers, NetworkLayers
from mklseg.recognition.pixels.context import VOTER, Context
from mklseg.recognition.pixels.descent import Descent, Plan, fit_machines
from mklseg.recognition.pixels.examples import Example, Tools, Trained
from mklseg.recognition.pixels.held_out import Trial, cheapest_good, judged, prior_offsets, tables_by_group
from mklseg.recognition.pixels.machine import Machine
from mklseg.recognition.pixels.maps import Map
from mklseg.recognition.pixels.model import PixelModel
from mklseg.recognition.pixels.pilot import run_pilot
from mklseg.recognition.pixels.region_training import RegionFit, train_regions
from mklseg.recognition.pixels.region_votes import Divided, Divider
from mklseg.recognition.pixels.sampler import Sampler
from mklseg.recognition.pixels.sampling import Pixels
from mklseg.recognition.pixels.tiles import Tiling
from mklseg.recognition.pixels.views import View, are_scribbles, cut_views
from mklseg.recognition.pixels.weighing import channel_gains, family_of, family_weights
from mklseg.support.errors import DataError
from mklseg.support.messages import note, progress
from mklseg.support.processes import imap_forked
from mklseg.support.threads import each

_BUDGET = 14e6  # pixels at the working resolution: large images give only some tiles, and small sets get turned copies
_MOST_IMAGES = 1500
_FEW = 8  # views; more get only one turned copy
_STROKE_VOTES = 0.8  # the sum of the votes that scribbles teach
_LEAST_VOTE = 0.02
_SAMPLE = 100_000
_COMPONENT_IMAGES = 16
_MOST_THIN = 3
_FINEST = (["colour 1"], ["colour 1", "colour 2", "edges 1", "edges 2", "texture 2"])
_CONTEXT = ("lines", "around", "above")
_BY_REGIONS = {f"{VOTER} {name}" for name in ("regions", "superpixels", "pooled", "presence")}


@dataclass(frozen=True)
class _Study:
    """What the first pass keeps of a view."""

    network_maps: dict[str, Map]
    divided: Divided


def _descent(count: int) -> Descent:
    """More classes need a larger machine."""
    return Descent() if count <= 4 else Descent(rank=48, landmarks=128, steps=min(1000 + 50 * count, 3000))


def _sized(plan: Plan, count: int) -> Plan:
    """The plan with its descent. Votes alone need hardly any machine."""
    descent = _descent(count)
    if not any(plan.gains.values()):
        descent = replace(descent, landmarks=1, steps=descent.steps // 2)
    return replace(plan, descent=descent)


def _with_turns(views: list[View], turns: Sequence[Image.Transpose]) -> list[View]:
    """The views, and as many turned copies as the budget allows."""
    area = sum(view.image.width * view.image.height for view in views)
    copies = min(max(int(_BUDGET / area) - 1, 0), len(turns) if len(views) <= _FEW else 1)
    return views + [view.turned(turn) for turn in turns[:copies] for view in views]


def _first_plans(pixels: Pixels, weights: Mapping[str, float], scribbles: bool) -> list[Plan]:
    """The first machine's channels, cheapest first: without the contour network or with it.

    Strokes seldom come near a boundary, so they cannot show that wide filters blur it. They try the finest ones first.
    """
    everything = channel_gains(pixels, weights)
    others = {name: gain for name, gain in everything.items() if family_of(name) != "contours"}
    finest = [dict.fromkeys(names, 1.0) for names in _FINEST] if scribbles else []
    return [Plan(gains) for gains in (*finest, others, everything) if gains]


def _second_plans(channels: Sequence[str], first: Mapping[str, float], scribbles: bool) -> list[Plan]:
    """The ways to combine the stages, cheapest first: without regions or with, by votes alone or by a machine too.

    Scribbles get votes alone: what lies around a stroke tells more of how people draw than of the classes.
    """
    context = [name for name in channels if family_of(name) in _CONTEXT]
    voters = [name for name in channels if name.startswith(VOTER)]
    local = [name for name in voters if name not in _BY_REGIONS]
    silent = {local[0]: 0.0}
    if scribbles:
        return [Plan(silent, voters)]
    damped = {name: gain / 2 for name, gain in first.items()}
    return [
        Plan(dict.fromkeys(context + local, 1.0), local),
        Plan(damped | dict.fromkeys(context + local, 1.0), local),
        Plan(silent, voters),
        Plan(dict.fromkeys(context + voters, 1.0), voters),
    ]


def _for_strokes(machine: Machine, pixels: Pixels, anywhere: Pixels) -> Machine:
    """Strokes show which voter is best, but not how the others err far from any stroke; so weak ones lose ground.

    The classes' shares come from the fair sample `anywhere`.
    """
    squares = {name: weight**2 + 1e-9 for name, weight in machine.votes.items()}
    shares = {name: square / sum(squares.values()) for name, square in squares.items()}
    votes = {name: _STROKE_VOTES * share for name, share in shares.items() if share >= _LEAST_VOTE}
    trained = np.bincount(pixels.labels, minlength=pixels.count) / len(pixels)
    machine = replace(machine, votes=votes, coefficients=0 * machine.coefficients, bias=0 * machine.bias)
    return machine.shifted(prior_offsets(machine.scores(anywhere.features), trained))


class _Training:
    """The steps of training on one set of views."""

    def __init__(self, views: Sequence[View], count: int, tools: Tools, seed: int) -> None:
        self.views = views
        self.count = count
        self.seed = seed
        self.scribbles = are_scribbles(views)
        self.sampler = Sampler(views, count, _SAMPLE, seed)
        self.channels = Channels(contours=tools.contours)
        self.divider = Divider(tools.contours, tools.extractor)
        self.network = NetworkLayers.of(tools.backbone) if tools.backbone else None
        self.studies: list[_Study] = []
        rarest = np.argsort(self.sampler.class_areas)[: min(count - 1, _MOST_THIN)]
        self.context = Context(thin=tuple(rarest.tolist()) if count <= 2 * _MOST_THIN else ())

    def first_pass(self) -> Pixels:
        """Study every view, and draw the first machine's pixels."""
        known: dict[int, Layers] = {}
        if self.network:
            places = range(0, len(self.views), -(-len(self.views) // _COMPONENT_IMAGES))
            known = dict(zip(places, each(self.network, (self.views[k].image for k in places)), strict=True))
            self.network = self.network.fitted(list(known.values()))

        def study(place: int) -> tuple[_Study, Pixels]:
            view = self.views[place]
            layers = {}
            network_maps = {}
            if self.network:
                layers = known.pop(place) if place in known else self.network(view.image)
                network_maps = self.network.reduced(layers, view.shape)
            pixels = self.sampler.draw(place, self.channels(view.image) | network_maps)
            return _Study(network_maps, self.divider(view.image, layers)), pixels

        results = list(progress(imap_forked(study, range(len(self.views))), len(self.views), "image"))
        self.studies = [study for study, _ in results]
        return Pixels.joined([pixels for _, pixels in results])

    def second_pass(self, first: Trial, regions: RegionFit) -> tuple[Pixels, Pixels]:
        """The second machine's pixels, doubtful ones above all, and a fair sample without labels.

        A view's context comes from models that have not seen it, as that of a new image will.
        """

        def draw(place: int) -> tuple[Pixels, Pixels]:
            view = self.views[place]
            study = self.studies[place]
            maps = self.channels(view.image) | study.network_maps
            probabilities = first.fit.by_fold[view.fold].probabilities(maps, view.shape)
            maps |= self.context(view.image, probabilities)
            maps |= self.divider.votes(study.divided, regions.regions[place], regions.present[place], probabilities)
            doubt = 1 - Map(probabilities).at(view.points.y, view.points.x).max(1)
            return self.sampler.draw(place, maps, doubt + 0.1), self.sampler.draw_anywhere(place, maps)

        places = [place for place, view in enumerate(self.views) if len(view.points)]
        labelled, anywhere = zip(*progress(imap_forked(draw, places), len(places), "image"), strict=True)
        return Pixels.joined(labelled), Pixels.joined(anywhere)

    def best_of(self, plans: Sequence[Plan], pixels: Pixels) -> Trial:
        """Train by each plan, and keep the first that is about the best on held-out pixels."""
        fits = fit_machines([(pixels, _sized(plan, self.count)) for plan in plans], self.seed)
        trials = each(lambda fit: judged(fit, pixels, self.scribbles), fits)
        return trials[cheapest_good(trials)]

    def tiling(self, has_regions: bool) -> Tiling:
        """Regions and networks see a tile as a whole, so for them it must be like the training views."""
        tiling = Tiling()
        if not has_regions and not self.network:
            return tiling
        longest = max(max(view.shape) for view in self.views)
        return replace(tiling, side=int(np.clip(longest, tiling.side // 2, tiling.side)))


def train_pixels(examples: Sequence[Example], count: int, tools: Tools, seed: int = 0) -> Trained:
    """Learn `count` classes from the examples' masks, which may leave any of their pixels unlabelled."""
    if len(examples) > _MOST_IMAGES:
        note(f"learning from a random {_MOST_IMAGES} of the {len(examples)} images; --method regions takes them all")
        examples = [examples[k] for k in np.sort(np.random.default_rng(seed).permutation(len(examples))[:_MOST_IMAGES])]
    pilot = run_pilot(examples, count, seed)
    views = _with_turns(cut_views(examples, pilot.resolution, _BUDGET, seed), pilot.turns)
    if len({label for view in views if len(view.points) for label in view.shows}) < 2:
        raise DataError("the masks show fewer than two classes; label another, or ignore fewer")
    rng = np.random.default_rng(seed)
    training = _Training(views, count, tools, seed)
    pixels = training.first_pass()
    regions = train_regions(training.divider, views, [study.divided for study in training.studies], count, rng)

    weights = family_weights(pixels, rng)
    first = training.best_of(_first_plans(pixels, weights, training.scribbles), pixels)
    families = set(map(family_of, first.fit.machine.channels))
    weights = {family: weights.get(family, 0) + 1e-9 for family in sorted(families)}
    if "contours" not in families:
        training.channels = Channels()

    pixels, anywhere = training.second_pass(first, regions)
    plans = _second_plans(list(pixels.features), channel_gains(pixels, weights), training.scribbles)
    second = training.best_of(plans, pixels)
    machine = second.fit.machine
    if training.scribbles:
        machine = _for_strokes(machine, pixels, anywhere)
    has_regions = bool(machine.channels & _BY_REGIONS)
    model = PixelModel(
        resolution=pilot.resolution,
        tiling=training.tiling(has_regions),
        channels=training.channels,
        network=training.network,
        first=first.fit.machine,
        context=training.context,
        regions=regions.voter if has_regions else None,
        second=machine.shifted(second.offsets),
    )
    return Trained(
        model,
        tables=tables_by_group(second, pixels),
        weights={family: weight / sum(weights.values()) for family, weight in weights.items()},
        choices={"resolution": str(pilot.resolution), "regions": "used" if has_regions else "not needed"},
        in_parts=any(view.in_parts for view in views),
    )
