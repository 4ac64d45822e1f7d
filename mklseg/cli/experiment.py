"""`mklseg experiment`."""

import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from mklseg.cli import image_options, main, options
from mklseg.cli.split import size
from mklseg.jobs.experiment.data import ROW_TASKS, Inputs
from mklseg.jobs.experiment.learners import Describing
from mklseg.jobs.experiment.protocol import Protocol
from mklseg.jobs.experiment.run import STEPS, Experiment, Request
from mklseg.rows.splitting import Size

_TYPED = "mklseg.typed"
_PREPARE = "prepare"
_STAND_INS = {"train-mkl": ["-"], "detect train": ["-", "--labels=-"], "segment train": ["-", "--masks=-"]}


class _Remembering(click.Command):
    """Keeps its arguments as they were typed, for the report. Which step a scheduler asked for is left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        before = ["", *args]
        ctx.meta[_TYPED] = [word for word, last in zip(args, before, strict=False) if "--step" not in (word, last)]
        return super().parse_args(ctx, args)


def _sizes(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[Size, ...]:
    return tuple(size(ctx, parameter, entry) for entry in options.listed([text or ""]))


def _step(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    name, _, task = text.partition("/")
    return click.Choice([_PREPARE, *STEPS])(name, parameter, ctx), click.IntRange(1)(task or 1, parameter, ctx)


def _trainer_options(ctx: click.Context, text: str, trainer: str) -> dict[str, Any]:
    """The options in `text`, as the command `trainer` reads them."""
    if not text.strip():
        return {}
    command: Any = main
    for word in trainer.split():
        command = command.get_command(ctx, word)
    try:
        parsed = command.make_context(trainer, [*_STAND_INS[trainer], *shlex.split(text)])
    except (click.UsageError, ValueError) as error:
        message = error.format_message() if isinstance(error, click.UsageError) else error
        raise click.BadParameter(f"for `mklseg {trainer}`: {message}", param_hint="--options") from None
    typed = [name for name in parsed.params if parsed.get_parameter_source(name) is ParameterSource.COMMANDLINE]
    given = {name: parsed.params[name] for name in typed if not _is_stand_in(parsed.params[name])}
    return given | {"channels": options.listed(given["channels"])} if "channels" in given else given


def _is_stand_in(value: object) -> bool:
    return isinstance(value, str | tuple) and tuple(value) == ("-",)


@click.command(cls=_Remembering)
@click.argument("images")
@click.option("--labels", metavar="PATH", help="Classes, values or boxes.  [default: a folder for each class]")
@click.option("--masks", metavar="PATH", help="A mask for each image, or polygons.")
@click.option("--classes", metavar="FILE", help="The masks' classes.  [default: their colours]")
@options.only
@click.option("--target", metavar="COLUMN", help="What to predict.  [default: label, value, or the only column]")
@click.option("--task", type=click.Choice(ROW_TASKS), help="[default: by the labels]")
@click.option(
    "-c", "--config", default=Describing.config, metavar="NAME|FILE", help="best; or default or fast, with no download."
)
@click.option("--folds", type=click.IntRange(2), help="Of cross-validation.  [default: 5, or the labels' own parts]")
@click.option(
    "--train", metavar="SIZE,…", callback=_sizes, help="Draw splits, as `split` does; several counts give a curve."
)
@click.option("--test", metavar="SIZE", callback=size, help="The size of their tests.  [default: rest]")
@click.option("--repeats", type=click.IntRange(1), help="How many times to draw.  [default: 1; with --train, 5]")
@click.option("--ignore-parts", is_flag=True, help="Draw from all rows, though they are marked train, val and test.")
@options.grouping
@click.option("--methods", metavar="NAMES", multiple=True, help="Names, or a TOML file of your own.  [default: usual]")
@click.option("--options", "option_text", metavar="TEXT", help="The default method's training options.")
@click.option("--fit-vocabularies", is_flag=True, help="Learn them from each split's training images.")
@image_options.rendering
@options.skip_bad
@click.option("--shards", default=1, type=click.IntRange(1), help="How many tasks share the features and the kernels.")
@click.option("--step", metavar="NAME/TASK", callback=_step, help="Do one task; `prepare` lists those still to do.")
@options.seed
@options.threads
@click.option("-o", "--output", required=True, metavar="DIR", help="Gets model.npz, report.html and summary.json.")
@click.pass_context
def command(
    ctx: click.Context,
    config: str,
    folds: int | None,
    train: tuple[Size, ...],
    test: Size,
    repeats: int | None,
    ignore_parts: bool,
    methods: Sequence[str],
    option_text: str | None,
    fit_vocabularies: bool,
    shards: int,
    step: tuple[str, int] | None,
    seed: int,
    output: str,
    **inputs: Any,
) -> None:
    """Estimate how well the labels can be learned, train a model on all the images, and write a report.

    Run it again after a kill or a change, and it does only what is missing.

    \b
    Examples:
      mklseg experiment photos/ -o out/
      mklseg experiment photos/ --labels boxes.tsv -o out/
      mklseg experiment photos/ --masks masks/ -o out/
      mklseg experiment photos/ --train 1,5,10,15 --repeats 20 -o out/
    """
    request = Request(
        Inputs(**inputs),
        output,
        Protocol(train, test, folds, repeats, seed, ignore_parts),
        Describing(config, shards, fit_vocabularies),
        options.listed(methods),
        partial(_trainer_options, ctx, option_text or ""),
        shlex.join(["mklseg", "experiment", *ctx.meta[_TYPED]]),
    )
    experiment = Experiment(request)
    if step is None:
        click.echo(experiment.run())
    elif step[0] != _PREPARE:
        experiment.run_task(*step)
    else:
        for name, tasks in experiment.pending().items():
            if tasks:
                click.echo(" ".join(f"{name}/{task}" for task in tasks))
