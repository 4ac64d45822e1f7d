"""`mklseg evaluate values`."""

import click
import numpy as np

from mklseg.cli.evaluate import common
from mklseg.files.tables.labels import Labels
from mklseg.files.text import number
from mklseg.files.training_rows import target_of, value_column
from mklseg.metrics.values import roc_scores, value_scores
from mklseg.reports.text import aligned
from mklseg.support.errors import DataError, OptionError, unknown

_NORMAL = {"normal", "inlier", "yes", "true", "positive"}
_ODD = {"novel", "novelty", "outlier", "anomaly", "abnormal", "background", "clutter", "no", "false", "negative"}


def _positives(truth: Labels, column: str, positive: str | None) -> np.ndarray | None:
    """Which rows should score high, if the truth has two kinds of row."""
    cells = truth.column(column)
    kinds = sorted(set(cells))
    if positive is not None:
        if positive not in kinds:
            raise OptionError(f"--positive: {unknown('label', positive, kinds)}")
        if len(kinds) < 2:
            raise DataError(f"{truth.name}: every row is {positive!r}; a ROC curve needs other rows too")
        return np.array(cells) == positive
    if all(number(kind) is not None for kind in kinds):
        values = truth.numbers(column)
        return values == values.max() if len(np.unique(values)) == 2 else None
    high = [kind for kind in kinds if kind.casefold() in _NORMAL] or [
        kind for kind in kinds if kind.casefold() not in _ODD
    ]
    if len(high) != 1 or len(kinds) < 2:
        if sum(number(kind) is not None for kind in kinds) > len(kinds) / 2:
            truth.numbers(column)  # names the stray word's line
        raise DataError(
            f"{truth.name}: {column} holds text; name the label that should score high with --positive, or set --target"
        )
    return np.array(cells) == high[0]


@click.command()
@common.scoring
@click.option("--target", metavar="COLUMN", help="The truth's column.  [default: value, else label]")
@click.option(
    "--positive", metavar="LABEL", help="The label that should score high.  [default: the larger of two numbers]"
)
def command(
    predictions: str,
    truth: str,
    only: str | None,
    allow_seen: bool,
    as_json: bool,
    output: str,
    target: str | None,
    positive: str | None,
) -> None:
    """Score predicted numbers.

    Against numbers: mean absolute and root mean square error, correlation and Kendall's τ. Against two kinds of
    row: ROC area and equal error. Against `better` and `worse` columns: the share of pairs in the right order.

    \b
    Example:
      mklseg evaluate values predictions.tsv --truth test.tsv --target age
    """
    found, wanted = common.read_both(predictions, truth, only, output)
    wanted, ranked = target_of(wanted, "rank", None) if "better" in wanted.columns else (wanted, None)
    found = common.in_order_of(wanted, found)
    if "value" not in found.columns and "label" in found.columns and "x0" not in found.columns and not found.plain:
        raise DataError(f"{found.name}: holds classes, not values; use `mklseg evaluate classes`")
    values = found.numbers("value" if "value" in found.columns else "score")
    if ranked and ranked.pairs is not None:
        scores = {
            "pair_accuracy": float(1 + np.sign(values[ranked.pairs[:, 0]] - values[ranked.pairs[:, 1]]).mean()) / 2
        }
    else:
        column = value_column(wanted, target)
        positives = _positives(wanted, column, positive)
        scores = {} if positives is None else roc_scores(positives, values)
        if positive is None and number(wanted.column(column)[0]) is not None:
            scores = value_scores(wanted.numbers(column), values) | scores
    result = {"kind": "values", "rows": len(values), **common.check_seen(found, allow_seen), **scores}
    common.finish(
        result,
        aligned([["rows", len(values)], *([key, f"{value:.4f}"] for key, value in scores.items())]),
        as_json,
        output,
    )
