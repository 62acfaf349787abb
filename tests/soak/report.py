"""A run's figures, as Markdown tables."""

import statistics
from typing import NamedTuple

from tests.soak.faults import FAULTS
from tests.soak.mesh import CERTIFICATE_SECONDS
from tests.soak.schedule import Round


class Played(NamedTuple):
    round: Round
    seconds_to_converge: float
    has_lapse: bool


def tables(counts, played, usages):
    requests = [(outcome, f"{count:,}") for outcome, count in sorted(counts.items())]
    return "\n\n".join(
        [
            _table(("Requests", "Count"), requests),
            _table(
                ("Rounds", "Count", "With an expiry", "Converged, median", "Slowest"),
                [_rounds_row(name, some) for name, some in _groups(played) if some],
            ),
            _table(
                ("Process", "MB: start, end, most", "Open files: start, end, most", "Last life"),
                [_usage_row(name, [usage[name] for usage in usages]) for name in usages[0]],
            ),
        ]
    )


def _groups(played):
    yield "all", played
    yield "that outlast a certificate", [x for x in played if x.round.seconds > CERTIFICATE_SECONDS]
    for fault in FAULTS:
        yield fault.name, [x for x in played if any(s.fault is fault for s in x.round.steps)]


def _rounds_row(name, played):
    times = [it.seconds_to_converge for it in played]
    lapses = sum(it.has_lapse for it in played)
    return name, len(played), lapses, f"{statistics.median(times):.1f} s", f"{max(times):.1f} s"


def _usage_row(name, usages):
    megabytes, files, ages = zip(*usages, strict=True)
    figures = (f"{it[0]:.0f}, {it[-1]:.0f}, {max(it):.0f}" for it in (megabytes, files))
    return name, *figures, f"{ages[-1]:.0f} s"


def _table(heads, rows):
    head, *body = (f"| {' | '.join(map(str, row))} |" for row in (heads, *rows))
    return "\n".join([head, "|---" * len(heads) + "|", *body])
