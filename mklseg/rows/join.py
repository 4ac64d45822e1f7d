"""The one join: finds rows by their ids, and refuses an id that fits two."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from mklseg.rows.ids import without_extension
from mklseg.support.errors import DataError, some

Spelling = Callable[[str], str]


def _trimmed(name: str) -> str:
    return name.strip()


def _stem(name: str) -> str:
    return without_extension(name.strip())


def _file_name(name: str) -> str:
    return name.rpartition("/")[2].strip()


def _file_stem(name: str) -> str:
    return _stem(_file_name(name))


# How to spell the wanted and the offered ids, the strictest way first. Only one side ever loses its extension or its
# folders, so that `a.png` never meets `a.jpg`, nor `train/1.png` meet `test/1.png`.
_SPELLINGS: tuple[tuple[Spelling, Spelling], ...] = (
    (_trimmed, _trimmed),
    (_trimmed, _stem),
    (_stem, _trimmed),
    (_trimmed, _file_name),
    (_trimmed, _file_stem),
)


def _candidates(wanted: Sequence[str], offered: Sequence[str], spellings: tuple[Spelling, Spelling]) -> list[list[int]]:
    """For each wanted id, the places of all the offered ones that are spelt alike."""
    spell_wanted, spell_offered = spellings
    places = defaultdict(list)
    for place, name in enumerate(offered):
        places[spell_offered(name)].append(place)
    return [places.get(spell_wanted(name), []) for name in wanted]


def _unambiguous(wanted: Sequence[str], offered: Sequence[str], candidates: list[list[int]]) -> np.ndarray:
    owners: dict[int, str] = {}
    for name, places in zip(wanted, candidates, strict=True):
        if len(places) > 1:
            raise DataError(f"the id {name!r} fits {some(offered[place] for place in places)}; write it in full")
        for place in places:
            owner = owners.setdefault(place, name)
            if owner != name:
                raise DataError(f"the ids {owner!r} and {name!r} both fit {offered[place]!r}; write it in full")
    return np.array([places[0] if places else -1 for places in candidates], np.int64)


def find(wanted: Sequence[str], offered: Sequence[str]) -> np.ndarray:
    """Each wanted id's place among the distinct `offered` ones, or −1: (len(wanted),).

    One side may leave out the extensions, and the wanted ids may leave out the folders. One spelling serves for all
    the ids: the one that finds most.
    """
    exact = {name: place for place, name in enumerate(offered)}
    best = [[exact[name]] if name in exact else [] for name in wanted]
    for spellings in _SPELLINGS:
        if all(best):
            break
        candidates = _candidates(wanted, offered, spellings)
        if candidates.count([]) < best.count([]):
            best = candidates
    return _unambiguous(wanted, offered, best)


def join(wanted: Sequence[str], offered: Sequence[str], source: str, numbered: bool = False) -> np.ndarray:
    """As `find`, but every id must be there. `source` names the offered rows, which are row numbers if `numbered`."""
    places = find(wanted, offered)
    if absent := list(compress(wanted, places < 0)):
        hint = "its rows count from 0" if numbered else f"its ids look like {some(offered[:1])}"
        raise DataError(f"{source} has no row for id {some(dict.fromkeys(absent))}; {hint}")
    return places
