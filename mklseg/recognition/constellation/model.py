"""A constellation of parts as a detector: whether an image shows the object, and where its parts are."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from mklseg.recognition.constellation.hypotheses import CUTOFF, Clutter, Component, Posterior
from mklseg.recognition.constellation.patterns import PatternFinder, candidates_among
from mklseg.recognition.examples import Detections, Example
from mklseg.recognition.stages import Sketch, Stage
from mklseg.support.stored import stored

_SKETCH_SIDE = 480
_SKETCH_ZOOM = 4
_SKETCHED_IMAGES = 7
_CIRCLE = np.array([np.cos(np.linspace(0, 2 * np.pi, 60)), np.sin(np.linspace(0, 2 * np.pi, 60))])


@stored("detection.constellation", "filters patches clutter components finder scales cutoff blank_penalty")
@dataclass(frozen=True)
class Constellation(Stage):
    """`filters`, (patterns, 129), find the patterns, and `patches`, (patterns, side, side), show them."""

    filters: np.ndarray
    patches: np.ndarray
    clutter: Clutter
    components: list[Component]
    finder: PatternFinder = field(default_factory=PatternFinder)
    scales: tuple[float, ...] = (1.0, 0.85, 1.18)  # of the working size, that are searched
    cutoff: float = CUTOFF
    blank_penalty: float = 10  # taken off the score of an image without any candidate

    @property
    def _part_columns(self) -> list[str]:
        count = len(self.components[0].parts)
        return [f"part{part}_{axis}" for part in range(1, count + 1) for axis in "xy"]

    @property
    def extra_columns(self) -> list[str]:
        """Each part's place, and the component of the mixture."""
        return [*self._part_columns, "view"]

    def propose(self, image: Image.Image, count: int = 1) -> Detections:
        """The one best box, with the image's log-likelihood ratio at its best scale. An unseen part is at NaN."""
        greys = [self.finder.grey(image, scale) for scale in self.scales]
        found = candidates_among([self.finder.peaks(grey, self.filters) for grey in greys])
        joint = np.array([Posterior(one, self.clutter, found, self.cutoff).joint for one in self.components])
        ratios = np.logaddexp.reduce(joint)
        level = int(ratios.argmax())
        view = int(joint[:, level].argmax())
        score = ratios[level] if found.counts.any() else ratios[level] - self.blank_penalty

        best = Posterior(self.components[view], self.clutter, found.take(np.array([level])), self.cutoff).best()
        if best is None:
            box = np.array([0.0, 0, *image.size])
            places = np.full(len(self._part_columns), np.nan)
        else:
            step = np.divide(image.size, greys[level].shape[::-1])
            radius = self.finder.radius
            box = np.append(best.places.min(0) - radius, best.places.max(0) + radius) * np.tile(step, 2)
            places = np.where(best.seen[:, None], best.places * step, np.nan)
        columns = dict(zip(self._part_columns, places.reshape(-1, 1), strict=True))
        return Detections(box[None], np.zeros(1, int), np.array([score]), columns | {"view": np.array([view + 1])})

    def sketches(self, examples: Sequence[Example]) -> list[Sketch]:
        """Each view's shape, and then the parts that are found in some positive images."""
        shown = [example for example in examples if len(example.classes)][:_SKETCHED_IMAGES]
        views = [self._view_sketch(component) for component in self.components]
        return views + [self._detection_sketch(example.load()) for example in shown]

    def _view_sketch(self, component: Component) -> Sketch:
        """The parts at their mean places, with ellipses at one deviation from the centre of the shape."""
        count = len(component.parts)
        centring = np.kron(np.eye(count) - 1 / count, np.eye(2))
        places = (centring @ component.mean).reshape(-1, 2) * _SKETCH_ZOOM + _SKETCH_SIDE / 2
        covariance = centring @ component.covariance @ centring
        image = Image.new("RGB", (_SKETCH_SIDE, _SKETCH_SIDE), "#333333")
        ellipses = []
        for part, (patch, place) in enumerate(zip(self.patches[component.parts], places, strict=True)):
            levels = 255 * (patch - patch.min()) / (np.ptp(patch) + 1e-9)
            side = _SKETCH_ZOOM * len(patch)
            tile = Image.fromarray(np.rint(levels).astype(np.uint8)).resize((side, side))
            image.paste(tile, (int(place[0]) - side // 2, int(place[1]) - side // 2))
            own = slice(2 * part, 2 * part + 2)
            ellipses.append(place + _SKETCH_ZOOM * (np.linalg.cholesky(covariance[own, own]) @ _CIRCLE).T)
        return Sketch(image, curves=ellipses)

    def _detection_sketch(self, image: Image.Image) -> Sketch:
        image = image.copy()
        image.thumbnail((_SKETCH_SIDE, _SKETCH_SIDE))
        found = self.propose(image)
        places = np.array([found.columns[name] for name in self._part_columns]).reshape(-1, 2)
        circles = [place + max(image.size) / 40 * _CIRCLE.T for place in places if np.isfinite(place).all()]
        return Sketch(image, found.boxes, [f"{found.scores[0]:.2f}"], circles)
