"""CDS: how a proxy connects to a service. Every proxy gets each byte, so defaults are left out."""

from functools import lru_cache

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.extensions.clusters.dns.v3.dns_cluster_pb2 import DnsCluster
from envoy.extensions.network.dns_resolver.cares.v3.cares_dns_resolver_pb2 import (
    CaresDnsResolverConfig,
)
from envoy.extensions.transport_sockets.proxy_protocol.v3.upstream_proxy_protocol_pb2 import (
    ProxyProtocolUpstreamTransport,
)
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.destination_rule.balancing import LoadBalancer
from meshpass_istiod.config.destination_rule.client_tls import ClientTls
from meshpass_istiod.config.destination_rule.connections import ConnectionPool
from meshpass_istiod.ir.clusters import (
    ClusterPlan,
    ClusterSettings,
)
from meshpass_istiod.model.services import cluster_name
from meshpass_istiod.xds.generators.clusters import traffic_policy
from meshpass_istiod.xds.generators.clusters.endpoints import MTLS_MARK, load_assignment
from meshpass_istiod.xds.generators.fragments import Fields, duration, extension, packed
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.tls import contexts as tls
from meshpass_istiod.xds.generators.tls.server_identities import without_revoked

_NO_LIMITS = ConnectionPool()
_MESH_ALPN = {
    Protocol.HTTP: (tls.MESH_HTTP1_ALPN, tls.MESH_ALPN),
    Protocol.HTTP2: (tls.MESH_HTTP2_ALPN, tls.MESH_ALPN, "h2"),
}
_DNS_FAMILIES: dict[tuple[int, ...], str] = {(4,): "V4_ONLY", (6,): "V6_ONLY"}
# A UDP socket that is never replaced can stay tied to a DNS server that has gone.
_RESOLVER = extension(
    "envoy.network.dns_resolver.cares", CaresDnsResolverConfig(udp_max_queries={"value": 100})
)


@shared
def outbound_cluster(plan: ClusterPlan) -> Resource:
    name = cluster_name(plan.host, plan.port, plan.subset)
    # The semicolon shows the agent's stat tags where a name with dots ends.
    own = Cluster(name=name, alt_stat_name=f"{name};", **_transport(plan))
    if plan.settings.discovery.endswith("DNS"):
        own.load_assignment.CopyFrom(load_assignment(name, plan.names_to_resolve))
    body = own.SerializeToString(deterministic=True) + _common_part(plan.settings)
    return Resource(name, body, type_urls.CLUSTER)


@shared
def unreachable_cluster(name: str) -> Resource:
    return Resource(name, Cluster(name=name, alt_stat_name=f"{name};", type="STATIC"))


def http_options(
    spoken: Protocol, pool: ConnectionPool = _NO_LIMITS, origination: Fields | None = None
) -> Fields:
    fields: Fields = {}
    if lifetimes := traffic_policy.http_lifetimes(pool):
        fields["common_http_protocol_options"] = lifetimes
    if origination:
        fields["upstream_http_protocol_options"] = origination
    http1: Fields = {"http_protocol_options": {}}
    http2: Fields = {"http2_protocol_options": traffic_policy.http2_options(pool)}
    if spoken is Protocol.SNIFFED:
        fields["use_downstream_protocol_config"] = http1 | http2
    elif spoken.is_http2:
        fields["explicit_http_config"] = http2
    elif fields:
        fields["explicit_http_config"] = http1
    else:
        return {}
    return {HttpProtocolOptions.DESCRIPTOR.full_name: packed(HttpProtocolOptions(**fields))}


@lru_cache(maxsize=1024)
def _common_part(settings: ClusterSettings) -> bytes:
    policy = settings.policy
    pool, outliers = policy.connection_pool or _NO_LIMITS, policy.outlier_detection
    cluster = Cluster(
        **_discovery(settings),
        connect_timeout=duration(pool.tcp.connect_timeout or settings.connect_timeout),
        circuit_breakers=traffic_policy.circuit_breakers(pool, policy.retry_budget),
        upstream_connection_options=traffic_policy.connection_options(
            settings.keepalive, pool.tcp.tcp_keepalive
        ),
        outlier_detection=outliers and traffic_policy.outlier_detection(outliers),
        common_lb_config={
            # In a panic Envoy would use unhealthy endpoints too.
            "healthy_panic_threshold": {"value": outliers.min_health_percent if outliers else 0},
            "locality_weighted_lb_config": {} if settings.weighs_localities else None,
        },
        typed_extension_protocol_options=http_options(
            settings.spoken, pool, _names_from_requests(policy.tls)
        ),
    )
    if settings.protocol is Protocol.SNIFFED and not (
        policy.tls and policy.tls.uses_own_certificates
    ):
        metadata = cluster.metadata.filter_metadata[tls.HTTP_ALPN_METADATA]
        metadata["alpn"] = f"{tls.MESH_HTTP1_ALPN},{tls.MESH_ALPN}"
    return bytes(cluster.SerializeToString(deterministic=True))


def _discovery(settings: ClusterSettings) -> Fields:
    if settings.discovery == "ORIGINAL_DST":
        override = {"upstream_port_override": {"value": settings.target_port}}
        return {
            "type": "ORIGINAL_DST",
            "lb_policy": "CLUSTER_PROVIDED",
            "original_dst_lb_config": override if settings.target_port else None,
        }
    fields = traffic_policy.load_balancing(settings.policy.load_balancer or LoadBalancer())
    if settings.discovery == "EDS":
        source: Fields = {"ads": {}, "initial_fetch_timeout": {}}
        return fields | {"type": "EDS", "eds_cluster_config": {"eds_config": source}}
    by_dns = DnsCluster(
        dns_lookup_family=_DNS_FAMILIES.get(settings.ip_versions, "V4_PREFERRED"),
        respect_dns_ttl=True,
        dns_jitter=duration("100ms"),  # or all names with one TTL are looked up at once
        typed_dns_resolver_config=_RESOLVER,
        dns_refresh_rate=duration(settings.dns_refresh_rate),
        all_addresses_in_single_endpoint=settings.discovery == "LOGICAL_DNS",
    )
    return fields | {"cluster_type": extension("envoy.cluster.dns", by_dns)}


def _names_from_requests(asked: ClientTls | None) -> Fields | None:
    """With no `sni`, a request's Host is the server's name."""
    if not asked or not asked.uses_own_certificates or asked.sni:
        return None
    is_checked = not (asked.subject_alt_names or asked.insecure_skip_verify)
    return {"auto_sni": True, "auto_san_validation": is_checked}


def _transport(plan: ClusterPlan) -> Fields:
    policy, marked, default = plan.settings.policy, None, None
    if policy.tls is None:
        if plan.automatic_mtls and plan.settings.discovery == "ORIGINAL_DST":
            default = _mesh_tls(plan)
        elif plan.automatic_mtls:
            marked = _mesh_tls(plan)
    elif policy.tls.mode == "ISTIO_MUTUAL":
        default = _mesh_tls(plan, policy.tls.sni, policy.tls.subject_alt_names)
    elif policy.tls.uses_own_certificates:
        default = _originated_tls(plan, policy.tls)
    if policy.proxy_protocol:
        version = policy.proxy_protocol.version
        marked = marked and _after_proxy_header(version, marked)
        default = _after_proxy_header(version, default or tls.PLAIN_TEXT)
    match = {"name": "tlsMode-istio", "match": MTLS_MARK, "transport_socket": marked}
    return {"transport_socket": default, "transport_socket_matches": [match] if marked else None}


def _mesh_tls(plan: ClusterPlan, sni: str = "", names: tuple[str, ...] = ()) -> Fields:
    protocol = plan.settings.protocol
    if protocol.is_http:
        protocol = Protocol.HTTP2 if plan.settings.spoken is Protocol.HTTP2 else Protocol.HTTP
    return tls.mesh_tls(
        sni or f"outbound_.{plan.port}_.{plan.subset}_.{plan.host}",
        names or tls.with_aliases(plan.identities, plan.trust_domains),
        plan.trust_domains,
        _MESH_ALPN.get(protocol, (tls.MESH_ALPN,)),
        plan.mesh_mtls,
        plan.revoked,
        plan.federated_domains,
    )


def _originated_tls(plan: ClusterPlan, asked: ClientTls) -> Fields:
    return tls.originated_tls(
        asked,
        plan.host,
        without_revoked(asked.subject_alt_names or plan.identities, plan.revoked),
        plan.tls_defaults,
        http2=plan.settings.spoken is Protocol.HTTP2,
        named_by_requests=plan.settings.protocol.is_http,
    )


def _after_proxy_header(version: str, socket: Fields) -> Fields:
    wrapped = ProxyProtocolUpstreamTransport(config={"version": version}, transport_socket=socket)
    return extension("envoy.transport_sockets.upstream_proxy_protocol", wrapped)
