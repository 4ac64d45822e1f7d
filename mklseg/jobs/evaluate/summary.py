"""Summarises the files that `evaluate --json` and `inspect --json` wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mklseg.files.streams import check_output
from mklseg.reports.evaluation import Json
from mklseg.reports.pooling import main_models, mean_weights
from mklseg.reports.runs import Results, read_results
from mklseg.reports.summary import Summary, summarise
from mklseg.reports.text import aligned
from mklseg.support.errors import DataError, some

_MOST_WEIGHTS = 30


@dataclass(frozen=True)
class Overview:
    """A summary of scores, with the mean kernel `weights` of so many models of the main method."""

    summary: Summary
    weights: dict[str, float]
    model_count: int

    def as_json(self) -> Json:
        """What `evaluate summary --json` writes."""
        return self.summary.as_json() | ({"weights": self.weights} if self.weights else {})

    def text(self, grid: bool = False) -> str:
        """What `evaluate summary` prints. With `grid`, methods named COLUMN@ROW get a table of their own."""
        summary = self.summary
        listed = [estimate for estimate in summary.estimates if not (grid and "@" in estimate.method)]
        lines = [*aligned(summary.grid()), ""] if len(listed) < len(summary.estimates) else []
        lines += [*aligned(summary.table(listed)), *summary.explanation()]
        if left_out := sum(run.evaluation.copies_left_out for run in summary.main.runs):
            lines.append(f"Copies of training rows were left out of the tests: {left_out} in all.")
        if self.weights:
            largest = list(self.weights.items())[:_MOST_WEIGHTS]
            lines += ["", f"mean kernel weights of {self.model_count} models"]
            lines += aligned([[f"  {name}", f"{weight:.3f}"] for name, weight in largest])
        return "\n".join(lines) + "\n"


def overview_of(
    results: Results, metric: str | None = None, baseline: str | None = None, pool: bool = False, size_title: str = ""
) -> Overview:
    """Summarise results as `summarise` does. `size_title` says what their sizes count, if that is known."""
    summary = summarise(results.runs, metric, baseline, pool)
    models = main_models(results.models)
    return Overview(replace(summary, size_title=size_title or summary.size_title), mean_weights(models), len(models))


def summarise_files(
    names: Sequence[str], metric: str | None = None, baseline: str | None = None, pool: bool = False, output: str = "-"
) -> Overview:
    """Summarise these files or folders, as `summarise` does. None of them may be the `output`."""
    results = read_results(names)
    check_output(output, results.files)
    if not results.runs:
        raise DataError(f"{some(names)}: holds no scores; write some with `mklseg evaluate … --json`")
    return overview_of(results, metric, baseline, pool)
