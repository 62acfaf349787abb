"""DestinationRule: how a destination is connected to."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import msgspec

from meshpass_istiod.config import budget
from meshpass_istiod.config.common.policies import PolicySelector
from meshpass_istiod.config.destination_rule.balancing import LoadBalancer
from meshpass_istiod.config.destination_rule.client_tls import ClientTls, UnreadableTls
from meshpass_istiod.config.destination_rule.connections import (
    ConnectionPool,
    OutlierDetection,
    RetryBudget,
    UpstreamProxyProtocol,
)
from meshpass_istiod.config.fields import Labels, Model, PortSelector, is_host_as_written, require

_MOST_SUBSETS = 1000  # each is a cluster for every port of the host
_LABEL = re.compile(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
_PER_PORT = ("load_balancer", "connection_pool", "outlier_detection", "tls")


class PortPolicy(Model, frozen=True):
    port: PortSelector
    load_balancer: LoadBalancer | None = None
    connection_pool: ConnectionPool | None = None
    outlier_detection: OutlierDetection | None = None
    tls: ClientTls | None = None


class TrafficPolicy(Model, frozen=True, cache_hash=True):
    load_balancer: LoadBalancer | None = None
    connection_pool: ConnectionPool | None = None
    outlier_detection: OutlierDetection | None = None
    tls: ClientTls | None = None
    port_level_settings: tuple[PortPolicy, ...] = ()
    proxy_protocol: UpstreamProxyProtocol | None = None
    retry_budget: RetryBudget | None = None
    tunnel: dict[str, Any] | None = None

    def laid_over(self, base: "TrafficPolicy", port: int) -> "TrafficPolicy":
        """Each section that this sets replaces the base's. A port's entry replaces all four."""
        for entry in self.port_level_settings:
            if entry.port.number == port:
                sections = {name: getattr(entry, name) for name in _PER_PORT}
                break
        else:
            names = (*_PER_PORT, "proxy_protocol", "retry_budget")
            sections = {name: section for name in names if (section := getattr(self, name))}
        return msgspec.structs.replace(base, **sections)


class Subset(Model, frozen=True):
    name: str
    labels: Labels = {}
    traffic_policy: TrafficPolicy | None = None

    def __post_init__(self) -> None:
        is_label = _LABEL.fullmatch(self.name)
        require(is_label, "name", "expected up to 63 letters, digits and inner dashes")


class DestinationRule(Model, frozen=True):
    """The subsets of one host, and the traffic policy for connections to it."""

    host: str
    traffic_policy: TrafficPolicy | None = None
    subsets: tuple[Subset, ...] = ()
    export_to: tuple[str, ...] = ()
    workload_selector: PolicySelector | None = None

    def __post_init__(self) -> None:
        require(is_host_as_written(self.host), "host", f"{self.host!r} is not a DNS name")
        budget.require_few(len(self.subsets), _MOST_SUBSETS, "subsets", "their number")
        names = {subset.name for subset in self.subsets}
        require(len(names) == len(self.subsets), "subsets", "two subsets have one name")
        for name in self.export_to:
            is_valid = name in (".", "*") or _LABEL.fullmatch(name)
            require(is_valid, "exportTo", f"{name!r} is not a namespace, . or *")
        require(
            not (self.workload_selector and "*" in self.export_to),
            "exportTo",
            "a rule with a workloadSelector applies in its own namespace alone",
        )

    def policies(self) -> Iterator[TrafficPolicy | PortPolicy]:
        """Yields the traffic policies of the rule, its subsets and their ports."""
        for policy in (self.traffic_policy, *(item.traffic_policy for item in self.subsets)):
            if policy:
                yield policy
                yield from policy.port_level_settings

    @classmethod
    def in_place_of(cls, spec: Any) -> Self | None:
        """Replaces an invalid rule that asks for TLS by one that allows its host no plain text."""
        asked = [tls for tls in _tls_settings_in(spec) if tls != {"mode": "DISABLE"}]
        if not asked or not isinstance(spec, dict):
            return None
        is_mesh_tls = all(tls == {"mode": "ISTIO_MUTUAL"} for tls in asked)
        tls = ClientTls(mode="ISTIO_MUTUAL") if is_mesh_tls else UnreadableTls(mode="SIMPLE")
        # If it is unclear which clients were meant, it applies to all.
        for names in (("host", "exportTo", "workloadSelector"), ("host",)):
            with suppress(msgspec.ValidationError):
                rule = msgspec.convert({name: spec[name] for name in names if name in spec}, cls)
                return msgspec.structs.replace(rule, traffic_policy=TrafficPolicy(tls=tls))
        return None


def _tls_settings_in(content: Any) -> Iterator[Any]:
    """Finds TLS settings even where they are misplaced, or under a misspelled key."""
    if content == budget.UNREAD:
        yield content
    elif isinstance(content, list):
        for item in content:
            yield from _tls_settings_in(item)
    elif isinstance(content, dict):
        if "mode" in content:
            yield content
        for name, item in content.items():
            if name.lower() == "tls" and item:
                yield item
            elif name not in ("labels", "matchLabels"):
                yield from _tls_settings_in(item)
