"""LDS for the ports on which a proxy takes its application's calls."""

from typing import NamedTuple

from envoy.extensions.filters.http.cors.v3.cors_pb2 import Cors
from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.filters.http.set_filter_state.v3 import set_filter_state_pb2

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol
from meshpass_istiod.discovery.generators import filters, tls
from meshpass_istiod.discovery.generators.fragments import FROM_ADS, Fields, extension
from meshpass_istiod.discovery.generators.sharing import shared
from meshpass_istiod.model.services import cluster_name

# A sniffed port's cluster carries HTTP and TCP alike, so each request tells the server which it is.
_ANNOUNCE_HTTP = extension(
    "envoy.filters.http.set_filter_state",
    set_filter_state_pb2.Config(
        on_request_headers=[
            {
                "object_key": "envoy.network.application_protocols",
                "format_string": {
                    "text_format_source": {
                        "inline_string": f"{tls.MESH_HTTP1_ALPN},{tls.MESH_ALPN}"
                    }
                },
            }
        ]
    ),
)
# These two do nothing until a route configures them.
_FAULT = extension("envoy.filters.http.fault", HTTPFault())
_CORS = extension("envoy.filters.http.cors", Cors())


class Target(NamedTuple):
    host: str
    port: int
    addresses: tuple[str, ...]

    @property
    def cluster(self) -> str:
        return cluster_name(self.host, self.port)


class OutboundPort(NamedTuple):
    bind: Address
    protocol: Protocol
    targets: tuple[Target, ...]  # of the traffic that is not HTTP


@shared
def outbound_listener(port: OutboundPort) -> Resource:
    if port.protocol.is_http:
        inspectors, chains = [], [_chain(_http_proxy(port.bind))]
    elif port.protocol is Protocol.TLS:
        inspectors = [filters.TLS_INSPECTOR]
        chains = [
            _chain(filters.tcp_proxy(target.cluster), server_names=[target.host])
            for target in port.targets
        ]
    else:
        inspectors, chains = [], [_chain(filters.tcp_proxy(port.targets[0].cluster))]
        if port.protocol is Protocol.SNIFFED:
            inspectors.append(filters.HTTP_INSPECTOR)
            chains.append(
                _chain(_http_proxy(port.bind), application_protocols=filters.SNIFFED_HTTP)
            )
    return filters.bound_listener(port.bind, "OUTBOUND", inspectors, chains)


def _chain(proxy: Fields, **match: object) -> Fields:
    return {"filter_chain_match": match, "filters": [proxy]}


def _http_proxy(bind: Address) -> Fields:
    return filters.http_proxy(
        f"outbound_{filters.listener_name(bind)}",
        [_ANNOUNCE_HTTP, _FAULT, _CORS],
        rds={"route_config_name": str(bind.port), "config_source": FROM_ADS},
    )
