"""Settles the rendering of a set: which bands make which views, and their ranges. Every shard finds the same."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mklseg.files.images.bands import OpenImage, band_places, chosen_pages, contents, is_ordinary, view_places
from mklseg.files.images.decoding import ImageLike, UnreadableImage, decoding
from mklseg.files.images.pages import Page
from mklseg.files.images.ranges import Spread, ranges_of, spread_of
from mklseg.files.images.rendering import RGB, Rendering, View
from mklseg.support.compatibility import option
from mklseg.support.errors import DataError, OptionError, about
from mklseg.support.threads import each

T = TypeVar("T")

MOST_VIEWS = 256
_MOST_SAMPLED = 128  # images
_SAMPLED_VALUES = 2**29  # fewer images are sampled if they are large


@dataclass(frozen=True)
class Member:
    """An image of a set: its `name` in messages, the path, Pillow image or array, and its pages."""

    name: str
    item: ImageLike
    pages: Sequence[Page]

    @property
    def deep(self) -> bool:
        """Whether any page has more than 8 bits."""
        return any(page.deep for page in self.pages)


def member_for(name: str, item: ImageLike, pillow_only: bool = False) -> Member:
    """Read an image's header."""
    with decoding(item, None, pillow_only) as decoder:
        return Member(name, item, decoder.pages)


def evenly_spaced(items: Sequence[T], most: int) -> list[T]:
    """So many of the sorted items at most, taken so that every folder has its share."""
    places = np.linspace(0, len(items) - 1, min(len(items), most))
    return [items[round(place)] for place in places]


def _sample(members: Sequence[Member], most: int) -> list[Member]:
    values = max(sum(page.size[0] * page.size[1] * page.samples for page in member.pages) for member in members)
    return evenly_spaced(members, min(most, max(_SAMPLED_VALUES // values, 4)))


def _looks_like_data(member: Member) -> bool:
    """Whether the sample that is marked as opacity is none."""
    with suppress(UnreadableImage), decoding(member.item) as decoder:
        return not OpenImage(decoder).band(0, member.pages[0].samples - 1).could_be_opacity()
    return False


def _alpha_is_band(members: Sequence[Member], asked: Rendering) -> bool:
    layouts = {member.pages[0].samples for member in members}
    marked = [member for member in members if member.pages[0].alpha]
    samples = layouts.pop()
    if layouts or samples in (1, 3):
        return False
    if len(marked) < len(members) or samples in (asked.bands or ()):
        return True
    votes = each(_looks_like_data, _sample(marked, 9))
    return 2 * sum(votes) >= len(votes)


def _places(member: Member, rendering: Rendering) -> list[tuple[int, int]]:
    with about(member.name):
        return band_places(member.pages, rendering)


def _every_view(pages: Sequence[Page], rendering: Rendering) -> list[View]:
    """A view for each page's colours, and one for every other band."""
    numbers = chosen_pages(pages, rendering)
    views: list[View] = []
    first = 1
    for number in numbers:
        count = pages[number].bands(rendering.alpha_is_band)
        groups: dict[str, tuple[int, ...]] = {"rgb": RGB} if pages[number].colour or count == 3 else {}
        groups |= {f"band{band}": (band,) for band in range(4 if groups else 1, count + 1)}
        for name, bands in groups.items():
            if len(numbers) > 1:
                name = f"page{number + 1}" if len(groups) == 1 else f"page{number + 1}-{name}"
            views.append(View(name, tuple(first - 1 + band for band in bands)))
        first += count
    return views


def _chosen_views(bands: tuple[int, ...], every_band: bool) -> list[View]:
    if every_band and len(bands) not in (1, 3):
        return [View(f"band{band}", (band,)) for band in dict.fromkeys(bands)]
    if len(bands) > 3:
        raise OptionError(f"this can use three bands at most, but {option('bands')} names {len(bands)}")
    return [View(bands=bands)]


def _ask_for_choice(member: Member, places: list[tuple[int, int]], limit: str) -> OptionError:
    if isinstance(member.item, np.ndarray):
        remedy = "pass only the bands to use, such as array[..., :3]"
    elif places[0][0] == places[-1][0]:
        remedy = f"choose some, such as {option('bands', '1,2,3')}"
    else:
        remedy = f"choose one, such as {option('page', 1)}, or choose {option('bands')}, which count on through pages"
    return OptionError(f"{member.name}: has {contents(places)}, but this can use {limit}; {remedy}")


def _with_views(members: Sequence[Member], rendering: Rendering, every_band: bool) -> Rendering:
    """The views that suit most of the members."""
    if rendering.bands:
        return replace(rendering, views=tuple(_chosen_views(rendering.bands, every_band)))
    places = [_places(member, rendering) for member in members]
    counts = [None if is_ordinary(found) else len(found) for found in places]
    count = Counter(counts).most_common(1)[0][0]
    if count is None:
        return replace(rendering, views=(View(),))
    typical = counts.index(count)
    member = members[typical]
    if every_band:
        views = _every_view(member.pages, rendering)
    elif count == 2 and len(chosen_pages(member.pages, rendering)) == 1:
        views = [View(bands=(1, 2))]
    else:
        raise _ask_for_choice(member, places[typical], "one page and three bands")
    if len(views) > MOST_VIEWS:
        raise _ask_for_choice(member, places[typical], f"{MOST_VIEWS} at most")
    return replace(rendering, views=tuple(views), band_count=count)


def _spreads(member: Member, rendering: Rendering) -> Mapping[int, Spread | None]:
    """The spread of each deep band in use, by its number. The task that owns a bad file reports it."""
    spreads: dict[int, Spread | None] = {}
    with suppress(DataError), decoding(member.item) as decoder:
        image = OpenImage(decoder)
        by_place: dict[tuple[int, int], Spread | None] = {}
        for view in rendering.views:
            for number, place in zip(view.bands, view_places(image.pages, rendering, view), strict=True):
                if place not in by_place and image.pages[place[0]].deep:
                    band = image.band(*place)
                    by_place[place] = spread_of(band.values, band.raster.no_data)
                spreads[number] = by_place.get(place)
    return spreads


def with_ranges(rendering: Rendering, members: Sequence[Member], stretch: bool = True) -> Rendering:
    """The rendering with the user's range, or with ranges measured on a sample of the deep members."""
    deep = [member for member in members if member.deep]
    if not deep:
        return rendering
    if rendering.range:
        views = [replace(view, ranges=(rendering.range,) * len(view.bands)) for view in rendering.views]
        return replace(rendering, views=tuple(views))
    measured = each(lambda member: _spreads(member, rendering), _sample(deep, _MOST_SAMPLED))

    def spreads(band: int) -> list[Spread]:
        return list(filter(None, (image.get(band) for image in measured)))

    views = [replace(view, ranges=ranges_of(list(map(spreads, view.bands)), stretch)) for view in rendering.views]
    return replace(rendering, views=tuple(views))


def with_views(asked: Rendering, members: Sequence[Member], every_band: bool = False) -> Rendering:
    """The rendering with its views settled. Unless the caller can use `every_band`, the user must choose among many."""
    return _with_views(members, replace(asked, alpha_is_band=_alpha_is_band(members, asked)), every_band)


def checked_size(member: Member, rendering: Rendering) -> tuple[int, int]:
    """The width and height of a member's pictures, once it is sure that the member suits the rendering."""
    with about(member.name):
        sizes = {member.pages[view_places(member.pages, rendering, view)[0][0]].size for view in rendering.views}
        if len(sizes) > 1:
            raise DataError(f"its pages differ in size; choose one with {option('page')}")
    return sizes.pop()
