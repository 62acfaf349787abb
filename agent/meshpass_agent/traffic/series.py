"""Keeps a bounded number of series for one metric, and writes them in Prometheus's text format."""

from collections.abc import Iterator
from itertools import accumulate, islice

from meshpass._internal.sidecar.traffic_records import LABELS
from meshpass_agent.runtime import metrics
from meshpass_agent.traffic.labels import Labels, as_overflow

# A counter has one number. A histogram has one for each bucket, one for the rest, and the sum.
Numbers = list[int]

# These are Envoy's defaults, which Istio uses for times and sizes alike.
BOUNDS = (
    *(0.5, 1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000),
    *(10_000, 30_000, 60_000, 300_000, 600_000, 1_800_000, 3_600_000),
)
MOST_SERIES = 5000  # of each metric
IDLE_SECONDS = 600  # after which a series may give way to a new one

_BUCKET_ENDS = [f'le="{bound}"}} ' for bound in (*BOUNDS, "+Inf")]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Family:
    """One metric's series, the least recently used first."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_counter = name.endswith("_total")
        self._series: dict[Labels, tuple[Numbers, float]] = {}

    def blank(self) -> Numbers:
        return [0] * (1 if self._is_counter else len(BOUNDS) + 2)

    def numbers_of(self, labels: Labels, now: float) -> Numbers:
        """The caller must ask again well within `IDLE_SECONDS` for a series that it still uses."""
        if labels not in self._series and len(self._series) >= MOST_SERIES:
            ((oldest, (_, used)),) = islice(self._series.items(), 1)
            if now - used > IDLE_SECONDS:
                del self._series[oldest]
            else:
                labels = as_overflow(labels)
                metrics.TRAFFIC_FAULTS.add(reason="overflow")
        numbers, _ = self._series.pop(labels) if labels in self._series else (self.blank(), now)
        self._series[labels] = numbers, now
        return numbers

    def texts(self) -> Iterator[str]:
        """Yields whole lines, one series at a time. Counting may go on in between."""
        name = self._name
        if self._series:
            yield f"# TYPE {name} {'counter' if self._is_counter else 'histogram'}\n"
        for labels, (numbers, _) in list(self._series.items()):
            pairs = ",".join(
                f'{label}="{value.translate(_ESCAPES)}"'
                for label, value in zip(LABELS, labels, strict=True)
                if value
            )
            if self._is_counter:
                yield f"{name}{{{pairs}}} {numbers[0]}\n"
                continue
            counts, start = (
                list(accumulate(numbers[:-1])),
                f"{name}_bucket{{{pairs and pairs + ','}",
            )
            lines = [f"{start}{end}{x}\n" for end, x in zip(_BUCKET_ENDS, counts, strict=True)]
            lines.append(f"{name}_sum{{{pairs}}} {numbers[-1]}\n")
            lines.append(f"{name}_count{{{pairs}}} {counts[-1]}\n")
            yield "".join(lines)
