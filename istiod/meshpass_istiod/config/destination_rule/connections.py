"""A DestinationRule's limits on connections, and its ejection of failing endpoints."""

from typing import Annotated, Literal

import msgspec

from meshpass_istiod.config.fields import (
    Count,
    Model,
    Percentage,
    WholePercent,
    check_duration,
    require,
)


class TcpKeepalive(Model, frozen=True):
    """Past Linux's bounds, every connection would fail."""

    probes: Annotated[int, msgspec.Meta(ge=0, le=127)] = 0
    time: str | None = None
    interval: str | None = None

    def __post_init__(self) -> None:
        check_duration("time", self.time, "1s", "32767s")
        check_duration("interval", self.interval, "1s", "32767s")

    def laid_over(self, base: "TcpKeepalive") -> "TcpKeepalive":
        return TcpKeepalive(
            probes=self.probes or base.probes,
            time=self.time or base.time,
            interval=self.interval or base.interval,
        )


class TcpPool(Model, frozen=True):
    max_connections: Count = 0
    connect_timeout: str | None = None
    tcp_keepalive: TcpKeepalive | None = None
    max_connection_duration: str | None = None
    idle_timeout: str | None = None

    def __post_init__(self) -> None:
        check_duration("connectTimeout", self.connect_timeout)
        check_duration("maxConnectionDuration", self.max_connection_duration)
        check_duration("idleTimeout", self.idle_timeout, "0s")


class HttpPool(Model, frozen=True):
    http1_max_pending_requests: Count = 0
    http2_max_requests: Count = 0
    max_requests_per_connection: Count = 0
    max_retries: Count = 0
    idle_timeout: str | None = None
    h2_upgrade_policy: Literal["DEFAULT", "DO_NOT_UPGRADE", "UPGRADE"] = "DEFAULT"
    use_client_protocol: bool = False
    max_concurrent_streams: Count = 0

    def __post_init__(self) -> None:
        check_duration("idleTimeout", self.idle_timeout, "0s")
        require(
            not (self.use_client_protocol and self.h2_upgrade_policy == "UPGRADE"),
            "useClientProtocol",
            "this contradicts h2UpgradePolicy: UPGRADE",
        )


class ConnectionPool(Model, frozen=True):
    """A limit of zero is no limit."""

    tcp: TcpPool = TcpPool()
    http: HttpPool = HttpPool()


class RetryBudget(Model, frozen=True):
    percent: Percentage = 20.0
    min_retry_concurrency: Count = 0


class UpstreamProxyProtocol(Model, frozen=True):
    version: Literal["V1", "V2"] = "V1"


class OutlierDetection(Model, frozen=True):
    consecutive_errors: Count = 0
    split_external_local_origin_errors: bool = False
    consecutive_local_origin_failures: Count = 0
    consecutive_gateway_errors: Count = 0
    consecutive_5xx_errors: Count = msgspec.field(default=5, name="consecutive5xxErrors")
    interval: str = "10s"
    base_ejection_time: str = "30s"
    max_ejection_percent: WholePercent = 0
    min_health_percent: WholePercent = 0

    def __post_init__(self) -> None:
        check_duration("interval", self.interval)
        check_duration("baseEjectionTime", self.base_ejection_time)
        require(
            self.split_external_local_origin_errors or not self.consecutive_local_origin_failures,
            "consecutiveLocalOriginFailures",
            "this needs splitExternalLocalOriginErrors: true",
        )
