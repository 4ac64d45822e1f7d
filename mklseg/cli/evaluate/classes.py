"""`mklseg evaluate classes`."""

from dataclasses import asdict
from itertools import count, takewhile

import click

from mklseg.cli.evaluate import common
from mklseg.metrics.classes import class_scores
from mklseg.reports.text import aligned, percent
from mklseg.support.errors import DataError, some

_MOST = 10


@click.command()
@common.scoring
@click.option("--target", default="label", metavar="COLUMN", help="The truth's column.")
@click.option("--per-class", is_flag=True, help=f"List every class and confusion, not the worst {_MOST}.")
def command(
    predictions: str,
    truth: str,
    only: str | None,
    allow_seen: bool,
    as_json: bool,
    output: str,
    target: str,
    per_class: bool,
) -> None:
    """Accuracy, mean per-class accuracy and confusions. Every row of the truth needs exactly one prediction.

    \b
    Example:
      mklseg classify kernels.npz --model model.npz --only test.tsv | mklseg evaluate classes - --truth test.tsv
    """
    found, wanted = common.read_both(predictions, truth, only, output)
    found = common.in_order_of(wanted, found)
    right, guessed = wanted.column(target), found.column("label")
    if len(set(right)) > 1 and set(right).isdisjoint(guessed):
        raise DataError(
            f"{wanted.name}: its labels, like {some(right, 1)}, never meet those predicted, like {some(guessed, 1)}"
        )
    scores = class_scores(right, guessed)
    result = {"kind": "classes", "rows": len(right), **common.check_seen(found, allow_seen), **asdict(scores)}
    table = [["mean class accuracy", percent(scores.mean_class_accuracy)], ["accuracy", percent(scores.accuracy)]]
    if ranks := [
        found.columns[name] for name in takewhile(found.columns.__contains__, (f"label{k}" for k in count(2)))
    ]:
        rate = sum(label in guesses for label, *guesses in zip(right, guessed, *ranks, strict=True)) / len(right)
        result |= {"top_k": len(ranks) + 1, "top_k_accuracy": rate}
        table.append([f"top-{len(ranks) + 1} accuracy", percent(rate)])
    if "score" in found.columns:
        wrong = [
            (score, row) for row, score in enumerate(found.numbers("score").tolist()) if right[row] != guessed[row]
        ]
        result["mistakes"] = [
            {"id": found.ids[row], "true": right[row], "predicted": guessed[row], "score": score}
            for score, row in sorted(wrong, reverse=True)[:24]
        ]
    most = None if per_class else _MOST
    worst = sorted(scores.per_class, key=scores.per_class.__getitem__)[:most]
    lines = [*aligned(table), f"{len(right)} rows, {len(scores.sizes)} classes; the worst:"]
    lines += aligned([[f"  {name}", percent(scores.per_class[name]), f"of {scores.sizes[name]}"] for name in worst])
    if scores.confusions:
        lines += ["confusions:", *aligned([[f"  {a} → {b}", n] for a, b, n in scores.confusions[:most]])]
    common.finish(result, lines, as_json, output)
