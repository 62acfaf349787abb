"""Plans for clusters and their endpoints."""

from typing import Literal, NamedTuple

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.common.tls_parameters import TlsParameters
from meshpass_istiod.config.destination_rule.connections import (
    ConnectionPool,
    HttpPool,
    RetryBudget,
    TcpKeepalive,
)
from meshpass_istiod.config.destination_rule.spec import TrafficPolicy

PASSTHROUGH_CLUSTER = "PassthroughCluster"
BLACK_HOLE_CLUSTER = "BlackHoleCluster"
# Envoy would keep an idle connection for an hour, long after a NAT gateway has forgotten it.
PASSTHROUGH_POOL = ConnectionPool(http=HttpPool(idle_timeout="300s"))

Discovery = Literal["EDS", "STRICT_DNS", "LOGICAL_DNS", "ORIGINAL_DST"]
Locality = tuple[str, str, str]


def parts_of(locality: str) -> Locality:
    region, zone, subzone, *_ = f"{locality}//".split("/")
    return region, zone, subzone


class LbEndpoint(NamedTuple):
    """One endpoint of a cluster, with its weight and priority for one client locality."""

    locality: str
    address: str
    port: int
    weight: int
    mtls: bool
    is_healthy: bool = True
    priority: int = 0  # from 0, with no gaps
    locality_weight: int = 0  # in place of the sum of its locality's weights


class ClusterSettings(NamedTuple):
    """The part of a cluster's plan that many clusters share, and that is serialised once."""

    discovery: Discovery
    protocol: Protocol  # the port's
    spoken: Protocol  # in requests to it; SNIFFED keeps the caller's HTTP version
    policy: TrafficPolicy
    connect_timeout: str  # unless the policy has one
    weighs_localities: bool = False
    ip_versions: tuple[int, ...] = ()  # to look up, if it uses DNS
    target_port: int = 0  # for ORIGINAL_DST, in place of the port that the caller dialled
    dns_refresh_rate: str | None = None
    keepalive: TcpKeepalive | None = None  # the mesh's, which the policy's fields override


class LocalSettings(NamedTuple):
    """The limits of a cluster that is no service: the application's, or a passthrough."""

    connect_timeout: str  # unless the pool has one
    keepalive: TcpKeepalive | None  # the mesh's, which the pool's fields override
    pool: ConnectionPool = ConnectionPool()
    retry_budget: RetryBudget | None = None


class ClusterPlan(NamedTuple):
    """Everything that the Envoy cluster for one port and subset of a service depends on."""

    host: str
    port: int
    subset: str
    settings: ClusterSettings
    automatic_mtls: bool  # unless the policy says otherwise
    identities: tuple[str, ...]
    trust_domains: tuple[str, ...]
    mesh_mtls: TlsParameters
    tls_defaults: TlsParameters
    names_to_resolve: tuple[LbEndpoint, ...] = ()
    revoked: frozenset[str] = frozenset()
    federated_domains: tuple[str, ...] = ()


class AcceptedServers(NamedTuple):
    """The server identities that a proxyless gRPC client accepts over mutual TLS."""

    identities: tuple[str, ...]
    trust_domains: tuple[str, ...]
    revoked: frozenset[str]
