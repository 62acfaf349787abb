"""RDS: which cluster an HTTP request goes to."""

from typing import NamedTuple

from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.retry.host.previous_hosts.v3.previous_hosts_pb2 import PreviousHostsPredicate

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.discovery.generators.fragments import Fields, extension
from meshpass_istiod.discovery.generators.sharing import shared
from meshpass_istiod.model.services import cluster_name

_OUTBOUND_RETRIES: Fields = {
    "retry_on": "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes",
    "num_retries": {"value": 2},
    "retry_host_predicate": [
        extension("envoy.retry_host_predicates.previous_hosts", PreviousHostsPredicate())
    ],
    "host_selection_retry_max_attempts": 5,
}
_INBOUND_RETRIES: Fields = {"retry_on": "reset-before-request", "num_retries": {"value": 2}}
_UNKNOWN_HOST: Fields = {
    "name": "block_all",
    "domains": ["*"],
    "routes": [
        {
            "match": {"prefix": "/"},
            "direct_response": {
                "status": 502,
                "body": {"inline_string": "The Host header names no service on this port.\n"},
            },
        }
    ],
}


class Target(NamedTuple):
    host: str
    port: int
    addresses: tuple[str, ...]

    @property
    def cluster(self) -> str:
        return cluster_name(self.host, self.port)


@shared
def outbound_routes(name: str, port: int, targets: tuple[Target, ...]) -> Resource:
    # Envoy rejects a domain that stands twice. A host outranks another service's address.
    claimed = {target.host for target in targets}
    virtual_hosts = []
    for target in targets:
        aliases = [alias for alias in _aliases(target) if alias not in claimed]
        claimed.update(aliases)
        virtual_hosts.append(
            {
                "name": f"{target.host}:{port}",
                "domains": [target.host, *aliases],
                "routes": [_route_to(target.cluster, _OUTBOUND_RETRIES)],
            }
        )
    routes = RouteConfiguration(
        name=name,
        virtual_hosts=[*virtual_hosts, _UNKNOWN_HOST],
        ignore_port_in_host_matching=True,
    )
    return Resource(routes.name, routes)


def inbound_routes(cluster: str) -> Fields:
    host = {"name": cluster, "domains": ["*"], "routes": [_route_to(cluster, _INBOUND_RETRIES)]}
    return {"name": cluster, "virtual_hosts": [host], "validate_clusters": {"value": False}}


def _aliases(target: Target) -> list[str]:
    addresses = sorted({address.lower() for address in target.addresses if "/" not in address})
    return [f"{target.host}.", *(f"[{item}]" if ":" in item else item for item in addresses)]


def _route_to(cluster: str, retries: Fields) -> Fields:
    action = {"cluster": cluster, "timeout": {}, "retry_policy": retries}
    return {"name": "default", "match": {"prefix": "/"}, "route": action}
