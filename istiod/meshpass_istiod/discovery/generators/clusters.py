"""CDS: how a proxy connects to a service."""

from typing import NamedTuple

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol
from meshpass_istiod.config.services import Resolution
from meshpass_istiod.discovery.generators import tls
from meshpass_istiod.discovery.generators.endpoints import MTLS_MARK, Host, load_assignment
from meshpass_istiod.discovery.generators.fragments import FROM_ADS, Fields, packed
from meshpass_istiod.discovery.generators.sharing import shared
from meshpass_istiod.model.services import cluster_name

_UNLIMITED = {"value": 2**32 - 1}
_LIMITS = ("max_connections", "max_pending_requests", "max_requests", "max_retries")
DEFAULTS: Fields = {
    "connect_timeout": {"seconds": 10},
    "circuit_breakers": {"thresholds": [dict.fromkeys(_LIMITS, _UNLIMITED)]},
}
_ALPN = {
    Protocol.HTTP: (tls.MESH_HTTP1_ALPN, tls.MESH_ALPN),
    Protocol.HTTP2: (tls.MESH_HTTP2_ALPN, tls.MESH_ALPN, "h2"),
}


class ClusterPlan(NamedTuple):
    host: str
    port: int
    protocol: Protocol
    resolution: Resolution
    in_mesh: bool
    identities: tuple[str, ...]
    trust_domain: str
    names_to_resolve: tuple[Host, ...]


@shared
def outbound_cluster(plan: ClusterPlan) -> Resource:
    name = cluster_name(plan.host, plan.port)
    cluster = Cluster(
        name=name,
        **DEFAULTS,
        **_discovery(plan),
        typed_extension_protocol_options=http_options(plan.protocol),
        transport_socket_matches=_automatic_mtls(plan) if plan.in_mesh else [],
    )
    return Resource(name, cluster)


def _discovery(plan: ClusterPlan) -> Fields:
    name = cluster_name(plan.host, plan.port)
    if plan.resolution == "NONE":
        return {"type": "ORIGINAL_DST", "lb_policy": "CLUSTER_PROVIDED"}
    if plan.resolution == "STATIC":
        return {
            "type": "EDS",
            "lb_policy": "LEAST_REQUEST",
            "eds_cluster_config": {"service_name": name, "eds_config": FROM_ADS},
        }
    # Envoy's logical DNS takes exactly one name.
    logical = plan.resolution == "DNS_ROUND_ROBIN" and len(plan.names_to_resolve) == 1
    return {
        "type": "LOGICAL_DNS" if logical else "STRICT_DNS",
        "lb_policy": "LEAST_REQUEST",
        "dns_lookup_family": "V4_PREFERRED",
        "respect_dns_ttl": True,
        "load_assignment": load_assignment(name, plan.names_to_resolve),
    }


def http_options(protocol: Protocol) -> Fields:
    if protocol is Protocol.HTTP2:
        options = HttpProtocolOptions(explicit_http_config={"http2_protocol_options": {}})
    elif protocol is Protocol.SNIFFED:
        either: Fields = {"http_protocol_options": {}, "http2_protocol_options": {}}
        options = HttpProtocolOptions(use_downstream_protocol_config=either)
    else:
        return {}
    return {options.DESCRIPTOR.full_name: packed(options)}


def _automatic_mtls(plan: ClusterPlan) -> list[Fields]:
    sni = f"outbound_.{plan.port}_._.{plan.host}"
    alpn = _ALPN.get(plan.protocol, (tls.MESH_ALPN,))
    mutual = tls.client_tls(sni, plan.identities, plan.trust_domain, alpn)
    return [
        {"name": "tlsMode-istio", "match": MTLS_MARK, "transport_socket": mutual},
        {"name": "tlsMode-disabled", "match": {}, "transport_socket": tls.PLAIN_TEXT},
    ]
