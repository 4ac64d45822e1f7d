"""A detection's mask: training masks give a prior, and the image's own colours and regions sharpen it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from mklseg.features.filters import blur
from mklseg.features.picture import unit
from mklseg.grouping.graphs import region_means
from mklseg.grouping.trees import RegionTree, resized
from mklseg.support.boxes import with_margin
from mklseg.support.stored import stored

_EXCLUDED = 20  # taken off the log odds of pixels that the prior does not cover


@stored(
    "detection.mask-transfer",
    "side margin surround size rounds levels colour_blur most_evidence evidence_blur leaves seed_margin",
)
@dataclass(frozen=True)
class MaskTransfer:
    """How training masks become priors, and a prior becomes a mask."""

    side: int = 48  # of a prior, in pixels
    margin: float = 0.1  # that a prior covers around its box
    surround: float = 0.1  # a further margin, which shows the background's colours
    size: int = 320  # the root of the area to work at, where no region tree sets it
    rounds: int = 3  # of fitting the colour histograms
    levels: int = 16  # of each colour in the histograms
    colour_blur: float = 0.6  # of the histograms, in levels
    most_evidence: float = 5  # the log odds that a colour can add
    evidence_blur: float = 1  # in pixels
    leaves: int = 400  # that a region tree is pruned to
    seed_margin: float = 0.2  # how far from a half a leaf's probability must be, for it to be a seed

    def prior(self, mask: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The part of a boolean (height, width) mask in and around a box, as (side, side) levels up to 255."""
        x0, y0, x1, y1 = np.rint(with_margin(box, self.margin)).astype(int).tolist()
        whole = Image.fromarray(mask.astype(np.uint8) * 255)
        part = whole.crop((x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)))
        return np.asarray(part.resize((self.side, self.side), Image.Resampling.BILINEAR))

    def mask(self, image: Image.Image, prior: np.ndarray, tree: RegionTree | None, box: np.ndarray) -> np.ndarray:
        """The boolean (height, width) mask of the object in `box`. With a `tree`, it follows the image's regions."""
        size = self._working_size(image, tree)
        box = box * np.tile(np.divide(size, image.size), 2)
        everywhere = np.full((self.side, self.side), 255)
        covered = self._placed(everywhere, box, size)
        nearby = self._placed(everywhere, with_margin(box, self.surround), size)
        chances = self._placed(prior, box, size)
        prior_odds = np.log((chances + 0.01) / (1.01 - chances)) - _EXCLUDED * (covered == 0)

        levels = np.asarray(image.resize(size, reducing_gap=3)) // (256 // self.levels)
        colours = levels.astype(int) @ (self.levels**2, self.levels, 1)
        for _ in range(self.rounds):
            inside = self._histogram(colours, chances * nearby)
            outside = self._histogram(colours, (1 - chances) * nearby)
            colour_odds = np.clip(np.log(inside / outside), -self.most_evidence, self.most_evidence)
            evidence = blur(colour_odds.astype(np.float32)[colours], self.evidence_blur)
            chances = 1 / (1 + np.exp(-np.clip(prior_odds + evidence, -30, 30)))

        mask = self._propagated(tree.pruned(self.leaves), chances) if tree else chances > 0.5
        return resized(mask, image.size)

    def _working_size(self, image: Image.Image, tree: RegionTree | None) -> tuple[int, int]:
        if tree:
            height, width = tree.leaves.shape
            return width, height
        scale = min(self.size / (image.width * image.height) ** 0.5, 1)
        return max(round(scale * image.width), 1), max(round(scale * image.height), 1)

    def _placed(self, prior: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """A prior as probabilities, at its box in a picture of this width and height."""
        x0, y0, x1, y1 = with_margin(box, self.margin).tolist()
        across = self.side / (x1 - x0)
        down = self.side / (y1 - y0)
        affine = (across, 0, -across * x0, 0, down, -down * y0)
        picture = Image.fromarray(prior.astype(np.uint8))
        return unit(picture.transform(size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR))

    def _histogram(self, colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each colour's smoothed share of the weight, which is never 0."""
        counts = np.bincount(colours.ravel(), weights.ravel(), self.levels**3)
        smooth = ndimage.gaussian_filter(counts.reshape((self.levels,) * 3), self.colour_blur)
        return smooth.ravel() / (counts.sum() + 1) + 1e-5

    def _propagated(self, tree: RegionTree, chances: np.ndarray) -> np.ndarray:
        """Leaves that are clearly object or not are seeds. Any other takes the side of those it first merges with."""
        leanings = region_means(tree.leaves, chances)[:, 0] - 0.5
        areas = np.bincount(tree.leaves.ravel())
        seeds = np.where(np.abs(leanings) > self.seed_margin, np.sign(leanings) * areas, 0)
        votes = tree.totals(seeds[:, None])[:, 0]
        for node in reversed(range(len(votes) - 1)):
            if votes[node] == 0:
                votes[node] = votes[tree.parents[node]]
        return votes[tree.leaves] > 0
