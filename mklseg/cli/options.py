"""Options that several commands share."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import click

from mklseg.cli import PROGRAM
from mklseg.files.shards import Shard
from mklseg.files.tables.roles import Layout
from mklseg.rows.groups import Grouping
from mklseg.support.processes import allow_forks
from mklseg.support.resources import keep_freed_memory
from mklseg.support.threads import set_threads, thread_count


def _use_threads(ctx: click.Context, parameter: click.Parameter, count: int | None) -> None:
    """Only heavy commands take --threads."""
    set_threads(count or thread_count())
    keep_freed_memory()
    if ctx.obj == PROGRAM:
        allow_forks()


positive = click.FloatRange(0, min_open=True)
crop = click.option(
    "--crop", metavar="BOXES", help="Describe these boxes; several an image give channels for each part."
)
output = click.option("-o", "--output", default="-", metavar="FILE", help="Where to write; - is standard output.")
only = click.option("--only", metavar="LIST", help="Use just these ids: any label file, or one id a line.")
seed = click.option("--seed", default=0, type=click.IntRange(0, 2**32 - 1), help="Seeds every random draw.")
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON instead of text.")
threads = click.option(
    "--threads",
    type=click.IntRange(1),
    callback=_use_threads,
    expose_value=False,
    help="Caps all threads.  [default: the cores this process may use]",
)


def _shard(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Shard:
    index, _, count = (text or "1/1").partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise click.BadParameter("give I/N, with I from 1 to N")
    return Shard(int(index), int(count))


shard = click.option("--shard", metavar="I/N", callback=_shard, help="Do part I of N; `mklseg merge` joins the parts.")
skip_bad = click.option("--skip-bad", is_flag=True, help="List unreadable images and leave them out.")


def _pose(ctx: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, float]:
    periods = {}
    for entry in listed([text or ""]):
        name, _, period = entry.partition(":")
        periods[name.casefold()] = positive(period, parameter, ctx) if period else 0.0
    return periods


pose = click.option(
    "--pose", metavar="COLUMN[:PERIOD],…", callback=_pose, help="Pose columns; an angle that wraps has a period."
)


def listed(values: Iterable[str]) -> tuple[str, ...]:
    """The entries of an option that is repeated, or given with commas."""
    return tuple(entry.strip() for value in values for entry in value.split(",") if entry.strip())


def table_layout(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how to read a table; the command gets them as `layout`."""

    @click.option("--id-column", metavar="COLUMN", help="A table's ids: a name, or a position from 0; -1 is the last.")
    @click.option("--label-column", metavar="COLUMN", help="A table's labels, which never become a feature.")
    @click.option("--drop", metavar="COLUMNS", multiple=True, help="A table's columns to leave out.")
    @click.option("--header/--no-header", default=None, help="Whether a table has a header.  [default: detect]")
    @click.option("--ids", metavar="LIST", help="An id for each row, in order, of a table or array that has none.")
    @functools.wraps(command)
    def wrapped(
        id_column: str, label_column: str, drop: tuple[str, ...], header: bool | None, ids: str | None, **rest: Any
    ) -> None:
        command(layout=Layout(id_column, label_column, listed(drop), header, ids), **rest)

    return wrapped


def grouping(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say which rows belong together; the command gets them as `grouping`."""

    @click.option(
        "--group-column",
        metavar="COLUMN",
        help="Rows that share it stay on one side; or `none`.  [default: group, patient, subject_id and the like]",
    )
    @click.option("--group-pattern", metavar="REGEX", help="Take groups from the file names, as in '^(.+?)_'.")
    @functools.wraps(command)
    def wrapped(group_column: str | None, group_pattern: str | None, **rest: Any) -> None:
        command(grouping=Grouping(group_column, group_pattern), **rest)

    return wrapped


def kernel_form(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose a kernel for channels of features; the command gets those given as `form`."""
    from mklseg.kernels.forms import COMPUTED

    @click.option("--kernel", type=click.Choice(COMPUTED), help="For every channel.  [default: the channel's own]")
    @click.option("--gamma", type=positive, help="γ.  [default: 1 / the mean training distance, or mean x·x]")
    @click.option("--degree", type=click.IntRange(1), help="k in poly, (γ x·y + c)^k.  [default: 3]")
    @click.option("--offset", type=click.FloatRange(0), help="c in poly and in sigmoid, tanh(γ x·y − c).  [default: 1]")
    @click.option(
        "--scale",
        type=click.Choice(["none", "standard", "whiten"]),
        help="Scale columns by the training rows; whiten gives xᵀΣ⁻¹y.  [default: standard for tables, else none]",
    )
    @functools.wraps(command)
    def wrapped(**rest: Any) -> None:
        given = {key: rest.pop(key) for key in ("kernel", "gamma", "degree", "offset", "scale")}
        command(form={key: value for key, value in given.items() if value is not None}, **rest)

    return wrapped
