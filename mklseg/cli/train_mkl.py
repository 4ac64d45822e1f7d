"""`mklseg train-mkl`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mklseg.cli import options
from mklseg.files.shards import Shard
from mklseg.files.sources import read_sources
from mklseg.jobs.train import TrainingFiles, train_model
from mklseg.learning.losses import LOSSES
from mklseg.learning.options import COMBINES
from mklseg.learning.penalties import PENALTIES
from mklseg.reports.models import model_lines
from mklseg.rows.groups import Grouping
from mklseg.support.messages import note

_CLASS_WEIGHTS = ("auto", "none", "offsets", "balanced")


def _numbers(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    """Numbers with commas between them, or NAME=NUMBER pairs."""
    if text is None:
        return None
    entries = options.listed([text])
    try:
        if "=" not in text:
            return [float(entry) for entry in entries]
        pairs = [entry.rpartition("=") for entry in entries]
        return {name: float(number) for name, _, number in pairs}
    except ValueError:
        raise click.BadParameter("give numbers, or NAME=NUMBER pairs, with commas between them") from None


def _numbers_or_table(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or not Path(text).is_file():
        return _numbers(ctx, parameter, text)
    (table,) = read_sources([text])
    return next(iter(table.channels.values())).values


def _class_weight(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or text in _CLASS_WEIGHTS:
        return text
    if "=" not in text:
        raise click.BadParameter(f"give {', '.join(_CLASS_WEIGHTS)}, or CLASS=NUMBER pairs with commas between them")
    return _numbers(ctx, parameter, text)


@click.command()
@click.argument("inputs", metavar="KERNELS...|FEATURES...", nargs=-1, required=True)
@click.option("--labels", "label_file", metavar="FILE", help="The training rows and their targets.")
@click.option("--features", metavar="FILE", help="The kernels' features; makes a model that works on new images.")
@click.option("-c", "--config", metavar="FILE", help="[train] options, and kernels or a [bank] for features.")
@click.option("--channels", metavar="NAMES", multiple=True, help="Use only these.  [default: all]")
@click.option("--distances", is_flag=True, help="Other people's matrices hold distances, not Gram matrices.")
@click.option(
    "--normalize",
    type=click.Choice(["diagonal", "trace", "none"]),
    help="Scale each kernel's mean diagonal, or trace, to 1.  [default: diagonal]",
)
@click.option("--ids", metavar="LIST", help="An id for each row, in order, of matrices that have none.")
@options.kernel_form
@options.grouping
@click.option("--task", type=click.Choice(list(LOSSES)), help="[default: classify]")
@click.option(
    "--target", metavar="COLUMN", help="What to predict.  [default: label; for numbers, value if there is one]"
)
@click.option(
    "--combine",
    type=click.Choice(COMBINES),
    metavar="NAME",
    help=f"{', '.join(COMBINES)}.  [default: auto; sum if a penalty is named]",
)
@click.option(
    "--penalty",
    type=click.Choice(list(PENALTIES)),
    help="On the weights d. Without σ, l1, l2 and lp mean ‖d‖ ≤ 1.  [default: l1]",
)
@click.option(
    "--sigma", callback=_numbers, metavar="NUMBERS", help="σ in Σ σ·d: one, one a kernel, or NAME=NUMBER pairs."
)
@click.option("--p", "-p", type=float, help="The norm of lp.  [default: by validation]")
@click.option("--ratio", type=float, help="The l1 share of elastic-net.  [default: 0.5]")
@click.option(
    "--mean",
    callback=_numbers_or_table,
    metavar="NUMBERS|FILE",
    help="Of the gaussian penalty.  [default: even weights]",
)
@click.option(
    "--covariance",
    callback=_numbers_or_table,
    metavar="NUMBERS|FILE",
    help="A variance, one a kernel, or a matrix.  [default: 1]",
)
@click.option(
    "--log-det", type=options.positive, metavar="X", help="Add −½·X·log|K(d)|; X = C is the probabilistic reading."
)
@click.option(
    "--negative", is_flag=True, default=None, help="Allow negative weights while K(d) stays positive definite."
)
@click.option(
    "--path", callback=_numbers, metavar="NUMBERS", help="Fit at these multiples of σ in turn, and keep the best."
)
@click.option("--terms", type=click.IntRange(1), help="Of sum-of-products.  [default: 2]")
@click.option("--dimensions", type=click.IntRange(1), help="Of projection.  [default: 2]")
@click.option(
    "--weights",
    type=click.Choice(["per-class", "shared"]),
    help="Weights for each binary problem, or one set.  [default: shared]",
)
@click.option("--multiclass", type=click.Choice(["one-vs-all", "one-vs-one", "joint"]), help="[default: one-vs-all]")
@click.option(
    "--class-weight",
    callback=_class_weight,
    metavar="NAME|PAIRS",
    help="none, offsets, balanced, or CLASS=NUMBER.  [default: by validation for unbalanced classes; none with -C]",
)
@click.option(
    "--machine",
    type=click.Choice(["svm", "ridge"]),
    help="[default: ridge for three classes or more if C is open, else svm]",
)
@click.option("-C", "C", type=options.positive, help="The cost of the loss.  [default: by validation]")
@click.option(
    "--epsilon", type=click.FloatRange(0), help="Regression's free error.  [default: 0.05 of the target's deviation]"
)
@click.option("--nu", type=float, help="The share of new normal rows that novelty rejects.  [default: 0.1]")
@click.option(
    "--mirror",
    type=float,
    metavar="SHARE",
    help="How much mirror images count, up to 1; -1 if they negate the target.  [default: by validation; 0 with -C]",
)
@click.option(
    "--calibrate", is_flag=True, default=None, help="Validate even if nothing is open, to allow probabilities."
)
@click.option("--folds", type=click.IntRange(2), help="For validation.  [default: 5]")
@click.option(
    "--gap", type=options.positive, help="Stop at this relative duality gap, or stationarity.  [default: 0.001]"
)
@click.option("--iterations", type=click.IntRange(1), help="The most steps on the weights.  [default: 1000]")
@click.option(
    "--solver", type=click.Choice(["fast", "libsvm"]), help="libsvm: projected gradient around LIBSVM.  [default: fast]"
)
@click.option(
    "--landmarks", type=click.IntRange(2), help="Past exact kernels: fit all rows on this many, from features."
)
@options.shard
@options.seed
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    label_file: str | None,
    features: str | None,
    config: str | None,
    channels: tuple[str, ...],
    distances: bool,
    ids: str | None,
    form: dict[str, Any],
    grouping: Grouping,
    target: str | None,
    shard: Shard,
    output: str,
    **flags: Any,
) -> None:
    """Learn kernel weights and a predictor. What the options leave open is chosen by validation on the training rows.

    \b
    Examples:
      mklseg train-mkl kernels.npz --labels train.tsv -o model.npz
      mklseg train-mkl kernels.npz --labels train.tsv --penalty l1 --weights per-class -C 100 -o model.npz
      mklseg train-mkl features.npz --labels train.tsv --task regress --target age -o model.npz
    """
    if click.get_current_context().get_parameter_source("seed") is ParameterSource.DEFAULT:
        del flags["seed"]  # a config may give one
    files = TrainingFiles(
        inputs, label_file, features, config, options.listed(channels), distances, ids, form, target, grouping
    )
    model = train_model(files, output, flags, shard)
    note("\n".join(model_lines(model)))
