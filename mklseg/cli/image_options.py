"""The options that say how deep, many-band and multi-page images are read."""

import functools
from collections.abc import Callable
from typing import Any

import click

from mklseg.cli.options import listed
from mklseg.files.images.rendering import Rendering


def _bands(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    return tuple(click.IntRange(1)(entry, parameter, ctx) for entry in listed([text])) or None


def _range(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    ends = [click.FLOAT(entry, parameter, ctx) for entry in listed([text])]
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < float("inf"):
        raise click.BadParameter("give LOW,HIGH, with LOW below HIGH")
    return ends[0], ends[1]


def rendering(command: Callable[..., None]) -> Callable[..., None]:
    """Add --bands, --page and --range; the command gets them as `rendering`."""

    @click.option("--bands", metavar="N,…", callback=_bands, help="Use these bands of each image, counted from 1.")
    @click.option("--page", type=click.IntRange(1), metavar="N", help="Use this page of each TIFF, counted from 1.")
    @click.option(
        "--range",
        "value_range",
        metavar="LOW,HIGH",
        callback=_range,
        help="Black and white in images deeper than 8 bits.  [default: measured on the set]",
    )
    @functools.wraps(command)
    def wrapped(
        bands: tuple[int, ...] | None, page: int | None, value_range: tuple[float, float] | None, **rest: Any
    ) -> None:
        command(rendering=Rendering(bands, page, value_range), **rest)

    return wrapped
