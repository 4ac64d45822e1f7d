"""A measured figure with its goal, and the table of all figures."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """`shown` formats the `value`, and the goal: at `least` or at `most` so much. `beside` is the paper or the peer."""

    what: str
    value: float
    shown: str = "{:.1f}"
    least: float | None = None
    most: float | None = None
    beside: str = ""
    note: str = ""
    deviation: float | None = None

    def cells(self) -> list[str]:
        ours = self.shown.format(self.value).replace(
            "%", "%" if self.deviation is None else f" ± {self.deviation:.2f}%"
        )
        goal = "".join(
            f"{sign} {self.shown.format(v)}" for sign, v in (("≥", self.least), ("≤", self.most)) if v is not None
        )
        met = (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)
        return [self.what, ours, goal + " **short**" * (not met), self.beside, self.note]


def rate(
    what: str, rates: float | Sequence[float], least: float | None = None, beside: str = "", note: str = ""
) -> Figure:
    """Fractions as a mean and a sample deviation, in per cent."""
    values = [100 * value for value in (rates if isinstance(rates, Sequence) else [rates])]
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Figure(what, statistics.fmean(values), "{:.2f}%", least, None, beside, note, deviation)


def speed_up(what: str, ours: float, peer: str, theirs: float, least: float, note: str = "") -> Figure:
    return Figure(
        what, theirs / ours, "{:.1f}×", least, beside=f"{peer}: {theirs:.3g} s against our {ours:.3g} s", note=note
    )


def table(figures: Mapping[str, Sequence[Figure]]) -> str:
    rows = [["Target", "Figure", "Ours", "Goal", "Paper or peer", "Notes"], ["---"] * 6]
    rows += [[f"`{name}`" * (k == 0), *f.cells()] for name, own in figures.items() for k, f in enumerate(own)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
