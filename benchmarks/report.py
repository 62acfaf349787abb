"""Figures, their budgets, and the table that shows both."""

import sys
from collections.abc import Iterable
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    unit: str
    ours: float
    istio: float | None = None
    tuned: float | None = None  # Istio, with its limits lifted
    most: float | None = None
    most_ratio: float | None = None
    peer: str = "Istio"  # whose figure `istio` is

    @property
    def ratio(self) -> float | None:
        return self.ours / self.istio if self.istio else None

    @property
    def is_over(self) -> bool:
        pairs = ((self.ours, self.most), (self.ratio, self.most_ratio))
        return any(value is not None and most is not None and value > most for value, most in pairs)


def print_table(title: str, rows: Iterable[Row]) -> bool:
    """Prints each row as soon as it is measured, and says whether all are within their budgets."""
    within_budget = True
    for number, row in enumerate(rows):
        if number == 0:
            print(f"{title:58}{'Meshpass':>10}{row.peer:>10}{'ratio':>9}{'tuned':>9}  budget")
        budgets = [f"{row.most:g} {row.unit}"] if row.most is not None else []
        budgets += [f"ratio {row.most_ratio:g}"] if row.most_ratio is not None else []
        print(
            f"  {f'{row.what}, {row.unit}':56}{_number(row.ours):>10}{_number(row.istio):>10}"
            f" {_number(row.ratio):>8} {_number(row.tuned):>8}"
            f"  {', '.join(budgets)}{'  OVER' if row.is_over else ''}",
            flush=True,
        )
        within_budget &= not row.is_over
    print(flush=True)
    return within_budget


def print_progress(what: str, unit: str, value: float) -> None:
    """Shows one side's figure, whose row must wait for the other side."""
    print(f"  ... {what}: {_number(value)} {unit}", file=sys.stderr, flush=True)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
