"""Drawn concrete with cracks, among pores and stains that are as dark, and brush strokes on some of the pictures."""

import numpy as np

from mklseg.recipes.examples.painting import Canvas, as_mask, class_list
from mklseg.recipes.examples.writing import Files

_WIDTH = 160
_HEIGHT = 128
_PICTURES = 6
_SCRIBBLED = 3
_CONCRETE = 1
_CRACK = 2


def _concrete(canvas: Canvas) -> list[complex]:
    """Draw the surface, and return the places of its pores."""
    canvas.paint(canvas.rng.uniform(0.85, 1.1) * np.array([172, 168, 160]))
    canvas.shade(0.05 * canvas.noise(40) + 0.04 * canvas.noise(6) + 0.06 * canvas.noise(1.5))
    canvas.paint((85, 78, 65), 0.55 * (canvas.noise(30) + 0.2 * canvas.noise(4) - 0.7).clip(0, 1))
    pores = [canvas.anywhere() for _ in range(25)]
    ragged = 0.5 * canvas.noise(3)
    for pore in pores:
        canvas.paint((55, 52, 50), 0.7 * canvas.disc(pore, canvas.rng.uniform(0.5, 2.2) + ragged))
    return pores


def _crack(canvas: Canvas) -> tuple[np.ndarray, list[np.ndarray]]:
    """Draw a crack with a thinner branch, and return its pixels and the paths of both."""
    step = 4 * canvas.direction()
    trunk = canvas.wander(canvas.anywhere(45) - 22 * step, step, 56, wobble=0.6)
    branch = canvas.wander(trunk[22], step * np.exp(1j * canvas.rng.choice([-0.9, 0.9])), 16, wobble=0.6)
    shape = np.maximum(canvas.line(trunk, 4), canvas.line([trunk[22], *branch], 3))
    depth = (0.62 + 0.15 * canvas.noise(14)).clip(0.3, 0.9)
    canvas.paint((45, 42, 40), depth * shape)
    return shape > 0, [trunk, branch]


def _strokes(canvas: Canvas, cracked: np.ndarray, paths: list[np.ndarray], pores: list[complex]) -> np.ndarray:
    """What a person might draw: along parts of the crack, beside it, and across a few pores."""
    trunk, branch = paths
    beside = 6j * (trunk[-1] - trunk[0]) / abs(trunk[-1] - trunk[0])
    lines = [trunk[12:20] + beside, trunk[24:32] - beside]
    for pore in pores[:5]:
        step = 4 * canvas.direction()
        lines.append(canvas.wander(pore - 4 * step, step, 8, wobble=0.15))
    strokes = np.zeros(cracked.shape, int)
    for line in lines:
        strokes[(canvas.line(line, 3) > 0) & ~cracked] = _CONCRETE
    for line in (trunk[12:20], trunk[26:32], branch[4:10]):
        strokes[(canvas.line(line, 3) > 0) & cracked] = _CRACK
    return strokes


def files() -> Files:
    """images/, strokes/ for the first three, classes.tsv, and the true masks of the others in truth/."""
    rng = np.random.default_rng(0)
    made: Files = {"classes.tsv": class_list({_CONCRETE: "background", _CRACK: "crack"})}
    for number in range(1, _PICTURES + 1):
        canvas = Canvas(_WIDTH, _HEIGHT, rng)
        pores = _concrete(canvas)
        cracked, paths = _crack(canvas)
        made[f"images/{number}.png"] = canvas.photograph(blur=0.7, grain=4)
        if number <= _SCRIBBLED:
            made[f"strokes/{number}.png"] = as_mask(_strokes(canvas, cracked, paths, pores))
        else:
            made[f"truth/{number}.png"] = as_mask(np.where(cracked, _CRACK, _CONCRETE))
    return made
