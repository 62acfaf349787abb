"""Discovery's metrics, under Istio's names."""

from collections import Counter
from functools import cache
from typing import ClassVar

from prometheus_client import Gauge, Histogram

from meshpass import __version__
from meshpass._internal.xds import type_urls
from meshpass_istiod.serving.metrics import Count

_SECONDS = (0.01, 0.1, 0.5, 1, 3, 5, 10, 20, 30)
_BYTES = (1, 10_000, 1_000_000, 4_000_000, 10_000_000, 40_000_000)
_SHORT_NAMES = {
    type_urls.CLUSTER: "cds",
    type_urls.ENDPOINTS: "eds",
    type_urls.LISTENER: "lds",
    type_urls.ROUTES: "rds",
    type_urls.VIRTUAL_HOST: "vhds",
    type_urls.FILTERS: "ecds",
    type_urls.SECRET: "sds",
    type_urls.NAME_TABLE: "nds",
    type_urls.ROOT_BUNDLE: "pcds",
}

Gauge("pilot_info", "istiod's version.", ["version"]).labels(__version__).set(1)
PROXIES = Gauge("pilot_xds", "Connected proxies.", ["version"])
SERVICES = Gauge("pilot_services", "Known services.")
TRIGGERS = Count("pilot_push_triggers", "Proxies woken by a change.", ["type"])
UPDATES = Count("pilot_inbound_updates", "Changes taken from the registry.", ["type"])
PUSHES = Count("pilot_xds_pushes", "Responses sent.", ["type"])
REJECTS = Count("pilot_total_xds_rejects", "Responses that a proxy rejected.", ["type"])
WRITE_TIMEOUTS = Count("pilot_xds_write_timeout", "Responses that a proxy did not read in time.")
EXPIRED_NONCES = Count(
    "pilot_xds_expired_nonce", "Answers to a response that is not the last.", ["type"]
)
PUSH_TIME = Histogram(
    "pilot_xds_push_time", "Seconds to build and send one.", ["type"], buckets=_SECONDS
)
SIZE = Histogram("pilot_xds_config_size_bytes", "The size of one.", ["type"], buckets=_BYTES)
SEND_TIME = Histogram("pilot_xds_send_time", "Seconds to write one.", buckets=_SECONDS)
QUEUE_TIME = Histogram(
    "pilot_proxy_queue_time", "Seconds that a large one waited.", buckets=_SECONDS
)
CONVERGENCE = Histogram(
    "pilot_proxy_convergence_time",
    "Seconds from a change until a proxy was sent it.",
    buckets=_SECONDS,
)
# A sample for each proxy that is rejecting now.
REJECTING = {
    url: Gauge(
        f"pilot_xds_{name}_reject", "Proxies that reject their last response.", ["node", "err"]
    )
    for url, name in _SHORT_NAMES.items()
    if name not in ("nds", "pcds")
}


def short_name(type_url: str) -> str:
    """Returns a type's label. A client chooses its types, so unknown ones share one label."""
    return _SHORT_NAMES.get(type_url, "other")


def count_push(type_url: str, size: int, *, in_all: float, writing: float) -> None:
    PUSHES.add(kind := short_name(type_url))
    sizes, times = _histograms_of(kind)
    sizes.observe(size)
    times.observe(in_all)
    SEND_TIME.observe(writing)


@cache
def _histograms_of(kind: str) -> tuple[Histogram, Histogram]:
    return SIZE.labels(kind), PUSH_TIME.labels(kind)


def version_label(version: str) -> str:
    """Returns a version's label. A client chooses its version too, so the labels are bounded."""
    major, _, rest = version.partition(".")
    minor = rest.partition(".")[0]
    return f"1.{int(minor)}" if major == "1" and minor.isdecimal() and len(minor) < 3 else "unknown"


class Rejections:
    """Keeps the metrics of the responses that one stream has rejected."""

    # A node's streams overlap when it reconnects, and then share a series. The last one removes it.
    _streams: ClassVar[Counter[tuple[str, str, str]]] = Counter()

    def __init__(self, node: str) -> None:
        self._node = node
        self._reasons: dict[str, str] = {}

    def set(self, type_url: str, reason: str | None) -> None:
        if type_url in self._reasons:
            previous = self._reasons.pop(type_url)
            series = (type_url, self._node, previous)
            self._streams[series] -= 1
            if not self._streams[series]:
                del self._streams[series]
                REJECTING[type_url].remove(self._node, previous)
        if reason is not None and type_url in REJECTING:
            self._reasons[type_url] = reason[:200]
            self._streams[type_url, self._node, reason[:200]] += 1
            REJECTING[type_url].labels(self._node, reason[:200]).set(1)

    def close(self) -> None:
        for type_url in list(self._reasons):
            self.set(type_url, None)
