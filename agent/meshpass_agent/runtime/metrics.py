"""The agent's metrics, under Istio's names. prometheus_client would cost every pod 3 MB."""

from collections.abc import Callable, Iterator
from typing import Literal

from meshpass._internal.log_output import DROPPED

Labels = tuple[tuple[str, str], ...]


class Metric:
    def __init__(self, name: str, kind: Literal["counter", "gauge"], summary: str) -> None:
        self.name = f"istio_agent_{name}"
        self.kind = kind
        self.summary = summary
        self._counts: dict[Labels, float] = {}
        self._readers: dict[Labels, Callable[[], float | None]] = {}
        ALL.append(self)

    def add(self, amount: float = 1, **labels: str) -> None:
        key = tuple(labels.items())
        self._counts[key] = self._counts.get(key, 0) + amount

    def read_from(self, reader: Callable[[], float | None], **labels: str) -> None:
        """Ask `reader` at each scrape. None leaves the sample out."""
        self._readers[tuple(labels.items())] = reader

    def samples(self) -> dict[Labels, float]:
        read = {labels: reader() for labels, reader in self._readers.items()}
        return self._counts | {labels: value for labels, value in read.items() if value is not None}

    def lines(self) -> Iterator[str]:
        yield f"# HELP {self.name} {self.summary}"
        yield f"# TYPE {self.name} {self.kind}"
        for labels, value in self.samples().items():
            # Labels are our own constants, so none needs escaping.
            pairs = ",".join(f'{name}="{text}"' for name, text in labels)
            yield f"{self.name}{{{pairs}}} {value}" if pairs else f"{self.name} {value}"


def exposition() -> bytes:
    """Every metric, in Prometheus's text format."""
    return "".join(f"{line}\n" for metric in ALL for line in metric.lines()).encode()


ALL: list[Metric] = []

CERT_EXPIRY = Metric("cert_expiry_seconds", "gauge", "Seconds until the served chain expires.")
SECONDS_LEFT = Metric(
    "credential_expiry_seconds", "gauge", "Seconds left for the leaf, issuer, root and token."
)
EXPIRING = Metric(
    "certificates_expiring", "gauge", "Certificates in use that are near their end, or past it."
)
CSRS = Metric("num_outgoing_requests", "counter", "Calls to the CA.")
FAILED_CSRS = Metric("num_failed_outgoing_requests", "counter", "Calls that got no certificate.")
RETRIED_CSRS = Metric("num_outgoing_retries", "counter", "Calls after a renewal's first.")
CSR_LATENCY = Metric("outgoing_latency", "counter", "Milliseconds spent in calls to the CA.")
FILE_SECRET_FAILURES = Metric(
    "num_file_secret_failures_total", "counter", "Readings of certificate files that failed."
)
# Files are polled, so this stays at zero. Dashboards made for Istio expect it.
Metric("num_file_watcher_failures_total", "counter", "Watches of files that failed.").add(0)
OUTPUT_FAILURES = Metric(
    "num_output_failures_total", "counter", "Writes of OUTPUT_CERTS, and reloads, that failed."
)

XDS_REQUESTS = Metric("xds_proxy_requests", "counter", "Requests relayed to discovery.")
XDS_RESPONSES = Metric("xds_proxy_responses", "counter", "Responses relayed from discovery.")
CONNECTION_FAILURES = Metric(
    "istiod_connection_failures", "counter", "Streams that discovery never answered."
)
DISCOVERY_TERMINATIONS = Metric(
    "istiod_connection_terminations", "counter", "Streams that discovery ended."
)
CLIENT_TERMINATIONS = Metric(
    "envoy_connection_terminations", "counter", "Streams that the proxy ended."
)
OFFLINE = Metric("xds_offline", "gauge", "1 while Envoy runs on the stored configuration.")
STORE_AGE = Metric(
    "xds_offline_age_seconds", "gauge", "Seconds since discovery last confirmed that configuration."
)
SCOPE_COPY = Metric("scope_copy_bytes", "gauge", "Size of the stored copy of the sidecar's scope.")
ANSWERS_FROM_COPY = Metric(
    "scope_copy_streams", "counter", "Streams of Envoy's that the agent answered from that copy."
)

OUTAGE = Metric("outage", "gauge", "1 from a failed renewal, discovery or reload until a success.")
STARTUP = Metric("startup_duration_seconds", "gauge", "Seconds from the start to being ready.")
Metric("log_lines_dropped_total", "counter", "Log lines that could not be written.").read_from(
    DROPPED.total
)
TRAFFIC_FAULTS = Metric(
    "traffic_metrics_faults_total", "counter", "Series past the limit, and records not counted."
)
SCRAPES = Metric("scrapes_total", "counter", "Scrapes of the merged metrics.")
SCRAPE_FAILURES = Metric("scrape_failures_total", "counter", "Sources that a scrape left out.")
