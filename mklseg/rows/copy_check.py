"""Decides whether two thumbnails show the same picture: aligns them, then compares their fine detail.

Look-alikes agree in their outlines, but only copies agree in every detail. The alignment is affine, by the inverse
compositional method of Baker and Matthews (2004), with a gain and an offset for brightness.
"""

from dataclasses import dataclass

import numpy as np

from mklseg.rows.copy_search import Matcher
from mklseg.rows.thumbnails import (
    INVERSES,
    ORIENTATIONS,
    QUARTER_TURNS,
    SIDE,
    Thumbnails,
    blurred,
    gaussian_rows,
    oriented,
    pixel_grid,
    sampled,
    unit_rows,
)
from mklseg.rows.traits import log_ratio, tell_apart, traits_of

_IDENTITY = np.eye(2, 3, dtype=np.float32)
_MARGIN = 0.09  # of half a side: near an edge, blurring has seen what only one of the images holds
_SKETCH_SIDE = 8


def _sketches(rows: np.ndarray) -> np.ndarray:
    """Each thumbnail's coarse layout, of unit length, or shorter if it is blank: (orientations, images, 64)."""
    pixels = Thumbnails.unpacked(rows).pixels.astype(np.float32)
    x, y, _ = pixel_grid(_SKETCH_SIDE).reshape(3, _SKETCH_SIDE, _SKETCH_SIDE)
    window = np.clip(3 * (1.05 - np.hypot(x, y)), 0, 1)  # round, since a turn cuts the corners
    values = blurred(pixels, 2.5, _SKETCH_SIDE) - blurred(pixels, 6.25, _SKETCH_SIDE) / 2
    values -= (values * window).sum((1, 2), keepdims=True) / window.sum()
    values *= window
    layouts = np.array([oriented(values, orientation) for orientation in range(ORIENTATIONS)])
    return unit_rows(layouts.reshape(ORIENTATIONS, len(rows), -1), least=0.1)


def _inset(points: np.ndarray) -> np.ndarray:
    """How far points, (…, 2, n), lie inside the picture: (…, n)."""
    return 1 - np.maximum(np.abs(points[..., 0, :]), np.abs(points[..., 1, :]))


def _warped(pictures: np.ndarray, warps: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The pictures, sampled bilinearly where `warps`, (pairs, 2, 3), send the pixels of a picture of this side.

    Also gives how far each pixel lies inside both pictures. Both arrays are (pairs, side²).
    """
    points = warps @ pixel_grid(side)
    values = sampled(pictures, (points + 1) * (pictures.shape[1] / 2) - 0.5)
    return values, np.minimum(_inset(points), _inset(pixel_grid(side)))


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - (values * weights).sum(1, keepdims=True) / (weights.sum(1, keepdims=True) + 1e-6)


def _correlations(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    first = _centred(first, weights)
    second = _centred(second, weights)
    energies = (weights * first**2).sum(1) * (weights * second**2).sum(1)
    return (weights * first * second).sum(1) / np.sqrt(energies + 1e-6)


def _aligned(fixed: np.ndarray, moving: np.ndarray, warps: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Better warps from `fixed`, (pairs, side, side), into `moving`, and the correlations before the last step."""
    count, side, _ = fixed.shape
    grid = pixel_grid(side)
    down, across = (slope.reshape(count, 1, -1) * (side / 2) for slope in np.gradient(fixed, axis=(1, 2)))
    template = (fixed - fixed.mean((1, 2), keepdims=True)).reshape(count, 1, -1)
    design = np.concatenate([across * grid, down * grid, template, np.ones_like(template)], 1)
    damping = np.diag(np.array([1, 1, 1, 1, 1, 1, 1e-2, 1e-4], np.float32))
    for _ in range(steps):
        values, inset = _warped(moving, warps, side)
        weights = np.clip(8 * (inset - _MARGIN), 0, 1)
        weighted = design * weights[:, None]
        normal = weighted @ design.swapaxes(1, 2)
        normal += damping * (1e-4 * normal[:, 6:7, 6:7] + 1e-3)
        solution = np.linalg.solve(normal, weighted @ values[..., None])
        gains = np.maximum(solution[:, 6:7], 0.3)
        undo = np.tile(np.eye(3, dtype=np.float32), (count, 1, 1))
        undo[:, :2] -= np.clip(solution[:, :6].reshape(count, 2, 3) / gains, -0.15, 0.15)
        warps = warps @ undo
    return warps, _correlations(template[:, 0], values, weights)


def _coarse_warps(first: Thumbnails, second: Thumbnails) -> tuple[np.ndarray, np.ndarray]:
    """The places of the pairs that roughly align, and their warps, (places, 2, 3). Most pairs drop out early."""
    fixed = blurred(first.pixels, 1.8, 16)
    moving = blurred(second.pixels, 1.8, 16)
    places = np.arange(len(first))
    warps = np.tile(_IDENTITY, (len(first), 1, 1))
    for least in (0.65, 0.93):
        if len(places):
            warps, correlations = _aligned(fixed[places], moving[places], warps, steps=3)
            places = places[correlations > least]
            warps = warps[correlations > least]
    return places, warps


def _phase_agreement(first: np.ndarray, second: np.ndarray, inset: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mean cosine between the pictures' phases, over the frequencies that both hold above rounding noise."""
    window = np.sin(np.clip(4 * (inset - 0.05), 0, 1) * (np.pi / 2)) ** 2
    windowed = np.stack([_centred(first, window), _centred(second, window)]) * window
    spectra = np.fft.rfft2(windowed.reshape(2, -1, SIDE, SIDE)) / SIDE
    magnitudes = np.abs(spectra)
    cosines = (spectra[0] * spectra[1].conj()).real / (magnitudes[0] * magnitudes[1] + 1e-9)
    down, across = np.meshgrid(np.fft.fftfreq(SIDE, 1 / SIDE), np.fft.rfftfreq(SIDE, 1 / SIDE), indexing="ij")
    widest, tallest = np.minimum(0.3 * sizes, 17).T[..., None, None]  # cycles; a tiny image holds few
    band = (np.hypot(across, down) > 2) & ((across / widest) ** 2 + (down / tallest) ** 2 < 1)
    power = magnitudes.min(0) ** 2
    weights = band * power / (power + 1)
    return (weights * cosines).sum((1, 2)) / (weights.sum((1, 2)) + 0.1)


def _details(values: np.ndarray, shared: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The pictures, (pairs, SIDE, SIDE), without their shading and without what the smaller image cannot hold."""
    pictures = values.reshape(shared.shape)
    details = (pictures - blurred(pictures * shared, 2.5) / (blurred(shared, 2.5) + 1e-6)) * shared
    across, down = (np.array([gaussian_rows(SIDE, 28 / side) for side in sides]) for sides in sizes.clip(8, 96).T)
    return down @ details @ across.swapaxes(1, 2)


@dataclass(frozen=True)
class _Agreement:
    """How well aligned pairs agree. Each array is (pairs,).

    `phases` counts every frequency alike, and `places` every place, however faint; 1 is perfect. `worst` is the largest
    local mismatch, from 0. `warp` is how far the alignment is from none.
    """

    phases: np.ndarray
    places: np.ndarray
    worst: np.ndarray
    warp: np.ndarray


def _agreement(first: Thumbnails, second: Thumbnails, warps: np.ndarray) -> _Agreement:
    """Refine the coarse `warps` of some pairs, and compare the pairs' details."""
    # Sampling an enlarged picture blurs it less.
    warps, _ = _aligned(blurred(first.pixels, 1.1, 24), blurred(second.pixels, 1.1, 2 * SIDE), warps, steps=3)
    fixed = blurred(first.pixels, 0.7).reshape(len(first), -1)
    moved, inset = _warped(blurred(second.pixels, 0.7, 2 * SIDE), warps, SIDE)
    sizes = np.minimum(first.sizes, second.sizes)
    shared = (inset > _MARGIN).reshape(-1, SIDE, SIDE).astype(np.float32)

    ours = _details(fixed, shared, sizes)
    theirs = _details(moved, shared, sizes)
    energy = (ours**2).mean((1, 2), keepdims=True) + 1e-6
    theirs *= np.sqrt(energy / ((theirs**2).mean((1, 2), keepdims=True) + 1e-6))
    our_power, their_power, product = (blurred(values, 2, 16) for values in (ours**2, theirs**2, ours * theirs))
    weaker = np.minimum(our_power, their_power)
    weights = weaker / (weaker + 0.1)
    correlations = product / np.sqrt(our_power * their_power + 1e-9)
    contrast = (np.sqrt(our_power) - np.sqrt(their_power)) ** 2  # brightening clips, which changes this locally
    mismatch = our_power + their_power - 2 * product - 0.8 * contrast
    return _Agreement(
        phases=_phase_agreement(fixed, moved, inset, sizes),
        places=(weights * correlations).sum((1, 2)) / (weights.sum((1, 2)) + 1e-6),
        worst=(mismatch / (our_power + their_power + energy / 2 + 2)).max((1, 2)),
        warp=np.abs(warps - _IDENTITY).max((1, 2)),
    )


def _are_copies(first: Thumbnails, second: Thumbnails, warps: np.ndarray, turned: np.ndarray) -> np.ndarray:
    """The verdicts on roughly aligned pairs. The bounds come from `benchmarks/accuracy/copies.py`."""
    fit = _agreement(first, second, warps)
    ours = traits_of(first)
    theirs = traits_of(second)
    # Distinct images seldom align to a seventh of a pixel, so here more noise can be allowed.
    in_place = (fit.warp < 0.006) & (fit.phases > 0.87) & (fit.places > 0.85) & (fit.worst < 0.08)
    # Frames from a tripod keep their framing and their light, and differ only where something has moved.
    like_frames = (fit.warp < 0.03) & (log_ratio(ours.brightness, theirs.brightness) < 0.1)
    altered = (fit.phases > 0.95) & (fit.places > 0.9) & (fit.worst < np.where(like_frames, 0.03, 0.12))
    # Any two discs or gratings can be warped into each other.
    telling = ~(ours.plain & theirs.plain) | (fit.warp < 0.012)
    return (in_place | (altered & telling)) & ~tell_apart(ours, theirs, turned)


def _judge(first_rows: np.ndarray, second_rows: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    first = Thumbnails.unpacked(first_rows)
    second = Thumbnails.unpacked(second_rows).oriented(orientations)
    places, warps = _coarse_warps(first, second)
    if not len(places):
        return places
    return places[_are_copies(first.take(places), second.take(places), warps, orientations[places] >= QUARTER_TURNS)]


_MATCHER = Matcher(
    sketches=lambda rows: _sketches(rows)[0],
    posed_sketches=_sketches,
    inverses=INVERSES,
    least_similarity=0.6,
    same_scene=0.985,
    judge=_judge,
)
BY_THUMBNAILS = (_MATCHER,)
