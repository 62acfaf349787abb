"""Metrics under Istio's exact names, which dashboards and alerts depend on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import REGISTRY, CollectorRegistry, Metric
from prometheus_client.core import GaugeMetricFamily, UnknownMetricFamily
from prometheus_client.registry import Collector


class Count(Collector):
    """A counter whose name has no `_total`.

    prometheus_client appends that to whatever is typed as a counter, so this is served untyped.
    """

    def __init__(
        self,
        name: str,
        meaning: str,
        labels: Sequence[str] = (),
        registry: CollectorRegistry = REGISTRY,
    ) -> None:
        self._name = name
        self._meaning = meaning
        self._labels = labels
        self._counts: Counter[tuple[str, ...]] = Counter({} if labels else {(): 0})
        registry.register(self)

    def add(self, *label_values: str, amount: int = 1) -> None:
        """An amount of 0 makes the series appear before its first event."""
        self._counts[label_values] += amount

    def collect(self) -> Iterator[Metric]:
        family = UnknownMetricFamily(self._name, self._meaning, labels=self._labels)
        for label_values, count in self._counts.items():
            family.add_metric(label_values, count)
        yield family


class Reading(Collector):
    """A gauge that is read at each scrape, and has no sample while `read` gives None."""

    def __init__(
        self,
        name: str,
        meaning: str,
        read: Callable[[], float | None],
        registry: CollectorRegistry = REGISTRY,
    ) -> None:
        self._name = name
        self._meaning = meaning
        self._read = read
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(self._name, self._meaning, self._read())
