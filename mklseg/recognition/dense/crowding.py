"""Pastes objects against each other, where the training images show them only apart.

A detector that has only seen lone cells on a plain ground takes that ground for part of a cell, and misses every
cell in a clump. Copy and paste (Ghiasi et al. 2021) shows it clumps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageFilter

from mklseg.features.picture import crop
from mklseg.recognition.dense.geometry import around
from mklseg.recognition.examples import IGNORED, Example
from mklseg.recognition.held_out import part_of
from mklseg.support.boxes import centres, intersections, sizes, with_margin

_CLUMPS = 8
_PASTED = 11  # objects in a clump
_TRIES = 200
_ROOM = 4.5  # the side of a clump's picture, in objects
_TOUCHING = 0.3  # where this share of the objects touch, there is no need
_CONTRAST = 3  # of an object, in units of its ground's own variation
_DISTANCES = (0.85, 1.15)  # between neighbours' centres, in sums of their radii


@dataclass(frozen=True)
class _Cutout:
    image: Image.Image
    mask: Image.Image
    label: int


def _cutout(image: Image.Image, box: np.ndarray, label: int) -> _Cutout | None:
    """The object with its outline, if it stands out from a plain ground and fills its box."""
    from scipy.ndimage import binary_fill_holes

    piece = crop(image, box)
    border = max(min(piece.size) // 6, 2)
    wider = crop(image, np.add(box, [-border, -border, border, border])).filter(ImageFilter.GaussianBlur(0.8))
    pixels = np.asarray(wider, np.float32)
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    ground = np.median(rim, 0)
    variation = np.quantile(np.linalg.norm(rim - ground, axis=1), 0.8) + 2
    distances = np.linalg.norm(pixels[border:-border, border:-border] - ground, axis=2)
    contrast = np.quantile(distances, 0.8)
    outline = binary_fill_holes(distances > max(contrast / 3, 1.5 * variation))
    if contrast < _CONTRAST * variation or min(outline.any(0).mean(), outline.any(1).mean()) < 0.8:
        return None
    return _Cutout(piece, Image.fromarray(outline).convert("L").resize(piece.size), label)


def _clump(example: Example, rng: np.random.Generator) -> Example | None:
    """The surroundings of one of the example's objects, with copies of its objects pasted against it."""
    image = example.load()
    rows = rng.permutation(np.flatnonzero(example.classes != IGNORED))[:_PASTED]
    first = example.boxes[rows[:1]]
    side = sizes(first).max()
    similar = [row for row in rows if sizes(example.boxes[row]).max() < 1.5 * side]
    found = (_cutout(image, example.boxes[row], example.classes[row]) for row in similar)
    cutouts = [cutout for cutout in found if cutout]
    if not cutouts or 3 * side > min(example.size):
        return None
    extent = np.minimum(_ROOM * side, example.size)
    region = around(np.clip(centres(first), extent / 2, example.size - extent / 2), extent)[0]
    part = part_of(replace(example, load=lambda: image), np.rint(region).astype(int).tolist())
    picture = part.load()
    boxes = part.boxes
    classes = part.classes
    for _ in range(_TRIES):
        cutout = cutouts[rng.integers(len(cutouts))]
        size = np.array(cutout.image.size)
        radii = (sizes(boxes) + size) / 2
        neighbour = rng.integers(len(boxes))
        angle = rng.uniform(0, 2 * np.pi)
        step = radii[neighbour] * (np.cos(angle), np.sin(angle)) * rng.uniform(*_DISTANCES)
        corner = np.rint(centres(boxes[neighbour]) + step - size / 2)
        apart = np.linalg.norm((corner + size / 2 - centres(boxes)) / radii, axis=1).min() >= _DISTANCES[0]
        if apart and (corner >= 0).all() and (corner + size <= part.size).all():
            picture.paste(cutout.image, tuple(corner.astype(int).tolist()), cutout.mask)
            boxes = np.vstack([boxes, np.append(corner, corner + size)])
            classes = np.append(classes, cutout.label)
        if len(boxes) == len(part.boxes) + _PASTED:
            break
    return Example(picture.copy, part.size, boxes, classes)


def _touching(example: Example) -> np.ndarray:
    """Which objects' boxes meet another's, (objects,)."""
    grown = with_margin(example.boxes, 0.03)
    return np.array([np.count_nonzero(intersections(box[None], grown)) > 1 for box in grown], bool)


def clumps(examples: Sequence[Example], rng: np.random.Generator) -> list[tuple[int, Example]]:
    """A few pictures of clumps, each with the number of the example that it was made of."""
    if np.concatenate([_touching(example) for example in examples]).mean() >= _TOUCHING:
        return []
    boxed = [number for number, example in enumerate(examples) if (example.classes != IGNORED).any()]
    numbers = np.resize(rng.permutation(boxed), _CLUMPS).tolist()
    made = [(number, _clump(examples[number], rng)) for number in numbers]
    kept = [(number, clump) for number, clump in made if clump]
    return kept if 2 * len(kept) >= len(made) else []  # else plain grounds are the exception in this set
