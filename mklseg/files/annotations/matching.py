"""Finds the image that each annotation means. Tools name images from other folders than we do."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from mklseg.files.annotations.shapes import Annotation
from mklseg.rows.ids import clean_id, without_extension
from mklseg.rows.join import find
from mklseg.rows.parts import PARTS
from mklseg.support.errors import DataError, about

Images = Mapping[str, Path] | Collection[str]  # paths by id, or just the ids


def _part_of(path: str) -> str | None:
    """The part of a split (train, val or test) that the last such folder in a path names."""
    folders = reversed(path.casefold().split("/")[:-1])
    return next((PARTS[folder] for folder in folders if folder in PARTS), None)


def _folders_above(images: Images) -> list[str]:
    """The folders from the root down to the one that the ids count from, if the paths are known."""
    if not isinstance(images, Mapping) or not images:
        return []
    name, path = next(iter(images.items()))
    return clean_id(os.path.abspath(path)).split("/")[: -len(name.split("/"))]


def _spellings(names: Sequence[str], ids: Sequence[str], above: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The names with ever fewer of their leading folders, against the ids from each folder that they may start at."""
    split = [name.split("/") for name in names]
    for dropped in range(max(map(len, split))):
        wanted = [pieces[min(dropped, len(pieces) - 1) :] for pieces in split]
        starts = {pieces[0] for pieces in wanted}
        shortened = ["/".join(pieces) for pieces in wanted]
        for level, folder in enumerate(above):
            if folder in starts:
                yield shortened, ["/".join([*above[level:], name]) for name in ids]
        yield shortened, list(ids)


def _in_other_parts(name: str, image: str, above: Sequence[str]) -> bool:
    """Whether one is, say, in `train/` and the other in `test/`. Only their nearest folders count."""
    parts = {_part_of("/".join(path.split("/")[-3:])) for path in (name, "/".join([*above, image]))}
    return len(parts - {None}) > 1


def _places(names: Sequence[str], ids: Sequence[str], above: Sequence[str]) -> np.ndarray:
    """Each name's place among the ids, or −1, under the longest spelling that finds any."""
    for wanted, offered in _spellings(names, ids, above):
        places = find(wanted, offered)
        for row in np.flatnonzero(places >= 0).tolist():
            if _in_other_parts(names[row], ids[places[row]], above):
                places[row] = -1
        if (places >= 0).any():
            return places
    return np.full(len(names), -1)


def _guesses(annotations: Sequence[Annotation]) -> Iterator[list[str]]:
    """Every annotation's first guess at its image, then every one's second, and so on."""
    earlier = []
    for rank in range(max(len(annotation.names) for annotation in annotations)):
        names = [annotation.names[min(rank, len(annotation.names) - 1)] for annotation in annotations]
        if names not in earlier:
            earlier.append(names)
            yield names


def _as_uploaded(ids: Sequence[str]) -> list[str]:
    """The ids as Label Studio stores uploads: `a b (1).jpg` becomes `a_b_1.jpg`, unless another image does too."""
    stored = [re.sub(r"[^-\w./]", "", name.replace(" ", "_")) for name in ids]
    counts = Counter(stored)
    return [new if counts[new] == 1 else old for old, new in zip(ids, stored, strict=True)]


def image_places(annotations: Sequence[Annotation], images: Images) -> np.ndarray:
    """Each annotation's place among the images, or −1: (annotations,). A name that fits two images is an error."""
    ids = list(images)
    above = _folders_above(images)
    places = np.full(len(annotations), -1)
    if not annotations:
        return places
    for offered, names in product((ids, _as_uploaded(ids)), _guesses(annotations)):
        try:
            found = _places(names, offered, above)
        except DataError:
            if (places < 0).all():
                raise
            continue  # a likelier guess has told the images apart
        places = np.where((places >= 0) | np.isin(found, places), places, found)
        if (places >= 0).all():
            break
    if (places < 0).all():  # the images may have been converted to another format
        places = _places([without_extension(annotation.names[0]) for annotation in annotations], ids, above)
    return places


def by_image(annotations: Sequence[Annotation], images: Images, source: str) -> dict[str, Annotation]:
    """The annotations of those images that have one, in the images' order. `source` names them all."""
    with about(source):
        places = image_places(annotations, images)
    ids = list(images)
    found: dict[int, Annotation] = {}
    for place, annotation in zip(places.tolist(), annotations, strict=True):
        if place >= 0 and found.setdefault(place, annotation) is not annotation:
            files = " and ".join(dict.fromkeys([str(found[place].source), str(annotation.source)]))
            raise DataError(f"{files}: two annotations fit the image {ids[place]!r}; keep one, or tell them apart")
    return {ids[place]: found[place] for place in sorted(found)}
