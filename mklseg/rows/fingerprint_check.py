"""Decides whether two fingerprints are of the same picture.

A copy that has not moved agrees in its sums. For one that has, a speckle is turned and stretched onto the other: a warp
is a matrix, (2, 2), on frequencies, refined by Gauss-Newton steps as in Baker and Matthews (2004).
The bounds come from `benchmarks/accuracy/copies.py`.
"""

from functools import cache

import numpy as np

from mklseg.rows.copy_search import Matcher
from mklseg.rows.fingerprints import CYCLES, FREQUENCIES, HIGHEST, Fingerprints, patterns, speckles_in, sums_in
from mklseg.rows.thumbnails import INVERSES, ORIENTATIONS, QUARTER_TURNS, oriented, sampled, unit_rows
from mklseg.rows.traits import are_simple, tell_apart

_POINTS = FREQUENCIES.astype(np.float32)
_SKETCH_CYCLES = 7  # a light crop or turn moves frequencies up to here by less than a grain of the speckle
_FEWEST_CYCLES = 5
_LEAST_SIDE = 24  # pixels; smaller pictures are copies only if they are all but equal
_TURN = 0.1  # radians; a pose stands for the turns up to about twice this
_STAGES = ((8, 0.72), (11, 0.68))  # the cycles that align a pair, and the cosine that it then needs to go on
_IDENTITY = np.eye(2, dtype=np.float32)
# A half turn changes no magnitude, so four orientations stand for all eight.
_ORIENTATIONS = np.array([[[1, 0], [0, 1]], [[-1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1], [1, 0]]], np.float32)
_SPECKLE_ORIENTATIONS = np.array([0, 1, 1, 0, 2, 3, 3, 2])  # for each of a picture's
_TURNS = np.array([[[1, -turn], [turn, 1]] for turn in (-_TURN, _TURN)]) / np.hypot(1, _TURN)
_POSES = (_ORIENTATIONS[:, None] @ _TURNS).reshape(-1, 2, 2).astype(np.float32)


@cache
def _count_up_to(cycles: float) -> int:
    """How many of the frequencies have at most so many cycles."""
    return int((np.hypot(*FREQUENCIES) <= cycles).sum())


def _lanczos(offsets: np.ndarray) -> np.ndarray:
    """The weights of samples this far from a place that is read between them."""
    return (np.sinc(offsets) * np.sinc(offsets / 3) * (np.abs(offsets) < 3)).astype(np.float32)


def _reading(points: np.ndarray, count: int) -> np.ndarray:
    """The matrix, (count, points), that reads speckles at points, (2, points), from their `count` lowest values."""
    across, down = _lanczos(points[..., None] - CYCLES)
    ours = FREQUENCIES[:, :count] - CYCLES[0]
    opposite = -FREQUENCIES[:, :count] - CYCLES[0]
    return across.T[ours[0]] * down.T[ours[1]] + across.T[opposite[0]] * down.T[opposite[1]]


@cache
def _posing() -> np.ndarray:
    """The matrices that give a speckle's sketch in each pose: (poses, frequencies, width)."""
    points = _POINTS[:, : _count_up_to(_SKETCH_CYCLES)]
    return np.array([_reading(pose @ points, _count_up_to(_SKETCH_CYCLES + 2)) for pose in _POSES])


def _sketches(rows: np.ndarray) -> np.ndarray:
    return unit_rows(speckles_in(rows, _count_up_to(_SKETCH_CYCLES)))


def _posed_sketches(rows: np.ndarray) -> np.ndarray:
    return unit_rows(speckles_in(rows, _posing().shape[1]) @ _posing())


@cache
def _sloping(count: int) -> np.ndarray:
    """The matrices that give the slopes across and down of a speckle's `count` lowest values: (2, count, count)."""
    points = _POINTS[:, :count]
    half_steps = _IDENTITY[:, :, None] / 2
    return np.array([_reading(points + step, count) - _reading(points - step, count) for step in half_steps])


def _spectra(speckles: np.ndarray, cycles: int) -> np.ndarray:
    """Speckles, up to so many cycles, as square pictures with a pixel for every half cycle."""
    count = _count_up_to(cycles)
    side = 2 * cycles + 1
    spectra = np.zeros((len(speckles), side, side), np.float32)
    for across, down in (cycles + FREQUENCIES[:, :count], cycles - FREQUENCIES[:, :count]):
        spectra[:, down, across] = speckles[:, :count]
    enlarging = _lanczos(np.arange(2 * side - 1)[:, None] / 2 - np.arange(side))
    return enlarging @ spectra @ enlarging.T


def _warped(spectra: np.ndarray, warps: np.ndarray, count: int) -> np.ndarray:
    """The spectra where the warps send the lowest `count` frequencies: (pairs, count)."""
    return sampled(spectra, 2 * warps @ _POINTS[:, :count] + spectra.shape[1] // 2)


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (unit_rows(first) * unit_rows(second)).sum(-1)


def _aligned(fixed: np.ndarray, moving: np.ndarray, warps: np.ndarray, cycles: int) -> tuple[np.ndarray, np.ndarray]:
    """Better warps between speckles, from their frequencies up to `cycles`, and the values of `moving` under them."""
    count = _count_up_to(cycles)
    fixed = fixed[:, :count]
    spectra = _spectra(moving, cycles + 1)
    across, down = (fixed @ _sloping(count))[:, :, None]
    design = np.concatenate([across * _POINTS[:, :count], down * _POINTS[:, :count], fixed[:, None]], 1)
    inverses = np.linalg.inv(design @ design.swapaxes(1, 2) + 1e-2 * np.eye(5, dtype=np.float32))
    for _ in range(2):
        solution = inverses @ (design @ _warped(spectra, warps, count)[..., None])
        gains = np.maximum(solution[:, 4:], 0.4)
        warps = warps @ (_IDENTITY - np.clip(solution[:, :4].reshape(-1, 2, 2) / gains, -0.1, 0.1))
    return warps, _warped(spectra, warps, count)


@cache
def _reorderings() -> np.ndarray:
    """Where each of a fingerprint's sums goes when its picture takes each orientation: (orientations, sums)."""
    flat = patterns().reshape(len(patterns()), -1)
    turned = np.array([oriented(patterns(), orientation) for orientation in range(ORIENTATIONS)])
    return (turned.reshape(ORIENTATIONS, *flat.shape) @ flat.T).argmax(2)


def _posed_sums(rows: np.ndarray) -> np.ndarray:
    return sums_in(rows)[:, _reorderings()].swapaxes(0, 1)


def _likeness(first: Fingerprints, second: Fingerprints, warps: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """The cosine between the first speckle and the `moved` second, over the frequencies that both pictures hold."""
    finest = np.minimum(first.finest, second.finest).clip(_FEWEST_CYCLES)
    shared = (np.hypot(*_POINTS) <= finest[:, None]) & (np.linalg.norm(warps @ _POINTS, axis=1) < HIGHEST)
    return _cosines(first.speckles * shared, moved * shared)


def _judge_unmoved(first_rows: np.ndarray, second_rows: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """The places of the copies among pairs whose sums agree in these orientations."""
    first = Fingerprints.unpacked(first_rows)
    second = Fingerprints.unpacked(second_rows)
    warps = _ORIENTATIONS[_SPECKLE_ORIENTATIONS[orientations]]
    likeness = _likeness(first, second, warps, _warped(_spectra(second.speckles, HIGHEST), warps, _POINTS.shape[1]))
    sums = _cosines(first.sums, np.take_along_axis(second.sums, _reorderings()[orientations], 1))
    side = np.minimum(first.side, second.side)
    # Noise and compression drown the speckle of a small or smooth picture, but leave its sums.
    small = side <= 64
    smooth = np.minimum(first.finest, second.finest) < 12
    least = np.where(sums > 0.99, 0.82, 0.95)
    least[(small | smooth) & (side >= _LEAST_SIDE) & ~are_simple(first.traits, second.traits)] = 0.6
    least[first.periodic | second.periodic] = 0.995  # two takes of one pattern differ only in their noise
    distinct = tell_apart(first.traits, second.traits, turned=orientations >= QUARTER_TURNS)
    return np.flatnonzero((likeness > least) & ~distinct)


def _are_moved_copies(first: Fingerprints, second: Fingerprints, warps: np.ndarray) -> np.ndarray:
    """The verdicts on roughly aligned pairs."""
    warps, moved = _aligned(first.speckles, second.speckles, warps, HIGHEST)
    warp = np.abs(warps - warps.round()).max((1, 2))
    sums = (first.sums[:, None] * second.sums[:, _reorderings()]).sum(2).max(1)
    two_toned = first.traits.two_toned & second.traits.two_toned
    shifted = (sums < 0.8) & ~two_toned
    unmoved = (sums > 0.9) & (warp < 0.008)
    # A crop, a turn or a shift costs some likeness. Frames from a tripod have none, and few cycles agree by chance.
    allowance = np.maximum(np.interp(warp, [0.02, 0.1], [0.05, 0.18]), 0.14 * shifted)
    allowance *= (np.minimum(first.finest, second.finest) / HIGHEST) ** 2
    alike = _likeness(first, second, warps, moved) > 1 - allowance
    # Any two discs have one speckle, as have any two chessboards.
    telling = ~(first.traits.plain & second.traits.plain) & ~(first.periodic & second.periodic)
    telling &= np.minimum(first.side, second.side) >= _LEAST_SIDE
    distinct = tell_apart(first.traits, second.traits, turned=np.abs(warps[:, 0, 0]) < 0.5)
    return alike & telling & ~unmoved & ~distinct


def _judge_moved(first_rows: np.ndarray, second_rows: np.ndarray, poses: np.ndarray) -> np.ndarray:
    places = np.arange(len(poses))
    warps = _POSES[poses]
    for cycles, least in _STAGES:
        count = _count_up_to(cycles + 1)
        fixed = speckles_in(first_rows[places], count)
        warps, moved = _aligned(fixed, speckles_in(second_rows[places], count), warps, cycles)
        alike = _cosines(fixed[:, : moved.shape[1]], moved) > least
        places = places[alike]
        warps = warps[alike]
        if not len(places):
            return places
    first = Fingerprints.unpacked(first_rows[places])
    second = Fingerprints.unpacked(second_rows[places])
    return places[_are_moved_copies(first, second, warps)]


_UNMOVED = Matcher(
    sketches=sums_in,
    posed_sketches=_posed_sums,
    inverses=INVERSES,
    least_similarity=0.97,
    same_scene=0.97,
    judge=_judge_unmoved,
)
_MOVED = Matcher(
    sketches=_sketches,
    posed_sketches=_posed_sketches,
    inverses=(1, 0, 2, 3, 4, 5, 7, 6),  # a mirroring undoes itself, and a turn the opposite one
    least_similarity=0.5,
    same_scene=0.9,
    judge=_judge_moved,
)
BY_FINGERPRINTS = (_UNMOVED, _MOVED)
