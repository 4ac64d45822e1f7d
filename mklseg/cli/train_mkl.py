"""`mklseg train-mkl`."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from mklseg.cli import options
from mklseg.cli.inspect import model_lines
from mklseg.files.config import config_path, read_config
from mklseg.files.models import Lineage, write_model
from mklseg.files.shards import Shard
from mklseg.files.sources import Source, configured, named_apart, read_source
from mklseg.files.streams import check_output
from mklseg.files.tables.features import Layout
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.files.training_rows import TrainingRows, chosen_channels, target_of, training_rows, with_groups
from mklseg.learning.model import Model
from mklseg.learning.options import COMBINES, PENALTIES, Options
from mklseg.learning.targets import Target
from mklseg.support import settings
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.messages import note
from mklseg.support.resources import require, spills


def _numbers(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    """Numbers with commas between them, NAME=NUMBER pairs, or a table of numbers in a file."""
    if text is None or text == "balanced":
        return text
    if parameter.name in ("mean", "covariance") and Path(text).is_file():
        return next(iter(read_source(text).channels.values())).values.ravel().tolist()
    try:
        if "=" in text:
            return {entry.rpartition("=")[0]: float(entry.rpartition("=")[2]) for entry in options.listed([text])}
        return [float(entry) for entry in options.listed([text])]
    except ValueError:
        raise click.BadParameter("give numbers, or NAME=NUMBER pairs, with commas between them") from None


def _feature_rows(features: Source, labels: Labels, rows: TrainingRows) -> np.ndarray:
    """The training rows' places in `--features`, once it is sure that the kernels came from these."""
    if features.columns is not None or not features.hashes:
        raise DataError(f"{features.name}: is a kernels archive, but --features needs features")
    for name, channel in rows.channels.items():
        if (
            name not in features.channels
            or features.channels[name].signature != channel.signature
            or channel.form.kernel == "gram"
        ):
            raise DataError(f"{features.name}: the kernel {name!r} was not made from it, or was finished with --fit-on")
    places = features.rows(labels)
    if [features.hashes[place] for place in places] not in rows.hashes:
        raise DataError(f"{features.name}: its rows differ from those of the kernels; make both again")
    return places


def _lineage(sources: list[Source], rows: TrainingRows, described: Source | None) -> Lineage:
    facts = {
        n: {"signature": c.signature, "kernel": c.form.kernel, "table": bool(c.columns)}
        for n, c in rows.channels.items()
    }
    seen = {pair for hashes in rows.hashes for pair in zip(rows.ids, hashes, strict=True)}
    lineage = Lineage(rows.ids, facts, sorted(seen.union(*(source.fitted.items() for source in sources))))
    if not described or not described.archive or "config" not in described.archive.meta:
        return lineage
    archive = described.archive
    vocabularies = {f"vocabulary/{name}": array for name, array in archive.under("vocabulary").items()}
    return replace(lineage, described=({key: archive.meta[key] for key in ("config", "parts")}, vocabularies))


def _check_room(sources: list[Source], count: int, chosen: Options) -> None:
    channels = {name: channel for source in sources for name, channel in source.channels.items()}
    if chosen.landmarks and any(channel.paired for channel in channels.values()):
        raise OptionError("--landmarks works from features, so that no kernel of all rows is needed; give the features")
    kernels, size = (
        sum(len(c.forms(name)) for name, c in channels.items()),
        4 * min(chosen.landmarks or count, count) ** 2,
    )
    blocks = sum(1 + (channel.mirror is not None) for channel in channels.values())
    whole = chosen.landmarks or (chosen.learned and (chosen.combine != "sum" or chosen.log_det or chosen.negative))
    remedy = f"give features and --landmarks {min(chosen.landmarks or 10_000, count) // 2}"
    require(
        f"training on {count} rows",
        remedy,
        10 * size * bool(whole),
        (kernels + blocks + 1) * size * spills(kernels * size) * (not chosen.landmarks),
    )


def _trained(rows: TrainingRows, target: Target, chosen: Options) -> Model:
    from mklseg.learning.training import train

    if not chosen.landmarks:
        return train(rows.channels, target, chosen)
    from mklseg.learning.landmarks import train_on_landmarks

    return train_on_landmarks(lambda part: {name: c.take(part) for name, c in rows.channels.items()}, target, chosen)


def _warn(model: Model) -> None:
    report = model.report
    if not report.converged.all():
        names = np.array(report.problems)[~report.converged]
        warnings.warn(
            f"did not converge for {some(names)}: the gap is {report.gaps.max():.2g}; "
            "raise --iterations or --gap, or lower -C",
            stacklevel=2,
        )
    if not report.weights.any(1).all():
        warnings.warn(
            "the penalty removed every kernel, so predictions are constant; lower --sigma or raise -C", stacklevel=2
        )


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
@options.kernel_form
@click.option(
    "--task", type=click.Choice(["classify", "regress", "novelty", "ordinal", "rank"]), help="[default: classify]"
)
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
    type=click.Choice(PENALTIES),
    help="On the weights d. Without σ, l1, l2 and lp mean ‖d‖ ≤ 1.  [default: l1]",
)
@click.option(
    "--sigma", callback=_numbers, metavar="NUMBERS", help="σ in Σ σ·d: one, one a kernel, or NAME=NUMBER pairs."
)
@click.option("--p", "-p", type=float, help="The norm of lp.  [default: by validation]")
@click.option("--ratio", type=float, help="The l1 share of elastic-net.  [default: 0.5]")
@click.option(
    "--mean", callback=_numbers, metavar="NUMBERS|FILE", help="Of the gaussian penalty.  [default: even weights]"
)
@click.option(
    "--covariance",
    callback=_numbers,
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
    "--class-weight", callback=_numbers, metavar="balanced|PAIRS", help="Multiplies C: by class size, or CLASS=NUMBER."
)
@click.option("-C", "C", type=options.positive, help="The cost of the loss.  [default: by validation]")
@click.option(
    "--epsilon", type=click.FloatRange(0), help="Regression's free error.  [default: 0.05 of the target's deviation]"
)
@click.option("--nu", type=float, help="The share of training rows that novelty may reject.  [default: 0.1]")
@click.option(
    "--mirror",
    type=float,
    metavar="SHARE",
    help="How much mirror images count, up to 1; -1 if they negate the target.  [default: 0; auto validates]",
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
    form: dict[str, Any],
    target: str | None,
    shard: Shard,
    seed: int,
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
    check_output(output, [*inputs, label_file, features, config and config_path(config)], binary=True)
    if [*inputs, label_file, features].count("-") > 1:
        raise OptionError("only one input can be standard input")
    tables, given = read_config(config), {key: value for key, value in flags.items() if value is not None}
    given |= {"shard": [shard.index, shard.count]} if shard.count > 1 else {}
    from_flags = settings.build(Options, given)
    chosen = replace(
        tables.section("train", Options), seed=seed, **{key: getattr(from_flags, key) for key in given}
    ).checked()
    if label_file is None and chosen.task != "novelty":
        raise OptionError("--labels is needed: a file with the columns id and label")
    labels = read_labels(label_file) if label_file else None
    sources = [read_source(name, Layout(), "distances" if distances else "grams") for name in inputs]
    if form and all(channel.paired for source in sources for channel in source.channels.values()):
        raise OptionError(f"--{next(iter(form))} is for features, but these are kernels; give it to `mklseg kernels`")
    sources = chosen_channels(configured(named_apart(sources), tables, form), options.listed(channels))
    if chosen.combine != "auto" and not chosen.mirror:  # spares reading half of every archive
        sources = [replace(s, channels={n: replace(c, mirror=None) for n, c in s.channels.items()}) for s in sources]
    everything = Labels(sources[0].name, {"id": sources[0].ids}, list(range(len(sources[0].ids))))
    labels, wanted = target_of(labels or everything, chosen.task, target)
    _check_room(sources, len(labels), chosen)
    rows = training_rows(sources, labels)
    described = (
        read_source(features) if features else sources[0] if len(sources) == 1 and sources[0].columns is None else None
    )
    places = _feature_rows(described, labels, rows) if described and features else None
    wanted = with_groups(wanted, labels, rows)
    with about(labels.name):
        model = _trained(rows, wanted, chosen)
    if described and places is not None:
        for name in model.inputs.channels:
            model = model.with_features(name, described.channels[name].take(places[model.support]))
    lineage = _lineage(sources, rows, described)
    job = (
        repr(replace(chosen, shard=None)),
        lineage.seen,
        lineage.channels,
        wanted.values.tolist(),
        form,
        bool(features),
    )
    write_model(output, model, lineage, shard.meta("train-mkl", job))
    note("\n".join(model_lines(model)))
    _warn(model)
