"""Names what a resource claims for its namespace, where age settles a conflict with another.

An edit keeps `creationTimestamp`, so that says nothing of when a resource began to name a host.
Each claim therefore has a time of its own, which `ConfigResource.since` gives. These names are
hashed into a stored record, so a change to one makes all such claims new.
"""

from collections.abc import Iterator
from ipaddress import ip_network
from typing import cast

from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.fields import Labels, Model, is_ip, without_final_dot
from meshpass_istiod.config.gateway.spec import Gateway, Server
from meshpass_istiod.config.gateway_api.gateway import KubernetesGateway, ListenerSet
from meshpass_istiod.config.gateway_api.http_route import CommonRoute, HTTPRouteMatch, size_of
from meshpass_istiod.config.gateway_api.references import Route
from meshpass_istiod.config.ingress import CLASS_ANNOTATION, KubernetesIngress
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.service_entry import ServiceEntry
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.config.virtual_service.spec import VirtualService

CLAIMANTS = (
    *(Gateway, KubernetesGateway, ListenerSet, KubernetesIngress),
    *(VirtualService, Route, DestinationRule, ServiceEntry),
)
ENDPOINTS = "Endpoints"  # the kind under which a service's ListedEndpoints are kept
_KEY_PAIR = "key "


class ListedEndpoints(Model, frozen=True):
    """The endpoints that callers dial by an address that is not a Pod's. Other objects add them."""

    places: frozenset[tuple[str, int]]  # each an address, with the service's port


def served_host(host: str) -> str:
    """A gateway has a server or a listener for the host."""
    return f"host {host}"


def routed_host(host: str) -> str:
    """A route of any kind names the host at a gateway."""
    return f"route {host}"


def sidecar_host(host: str) -> str:
    """A VirtualService routes the host for other namespaces' sidecars."""
    return f"mesh {host}"


def gateway_port(number: int, protocol: str, bind: str = "", selector: Labels | None = None) -> str:
    """Most gateways have the same ports, so a claim to one holds for a single selector."""
    return f"port {number} {protocol.upper()} {bind} {sorted((selector or {}).items())}"


def server_port(server: Server, selector: Labels | None = None) -> str:
    return gateway_port(server.port.number, server.port.protocol, server.bind, selector)


def key_pair(name: str) -> str:
    """A gateway presents the key in this Secret or file."""
    return f"{_KEY_PAIR}{name}"


def is_key_pair(claim: str) -> bool:
    return claim.startswith(_KEY_PAIR)


def ingress_key_pair(ingress: ConfigResource[KubernetesIngress], secret: str) -> str:
    """The class decides in which namespace the Secret is."""
    of_class = ingress.annotations.get(CLASS_ANNOTATION, ingress.spec.ingress_class_name)
    return key_pair(f"{secret} {of_class}")


def entry_host(spec: ServiceEntry, host: str) -> str:
    return f"{_reach_of(spec)} host {host}"


def entry_address(spec: ServiceEntry, address: str) -> str:
    return f"{_reach_of(spec)} address {ip_network(address, strict=False)}"


def entry_port(spec: ServiceEntry, number: int, protocol: str) -> str:
    """An entry with no address competes for the whole port."""
    return f"{_reach_of(spec)} port {number} {protocol.upper()} {bool(spec.addresses)}"


def listed_endpoint(address: str, port: int) -> str:
    return f"endpoint {address} {port}"


def claims_of(resource: ConfigResource[Model]) -> Iterator[str]:
    """Yields all that the resource claims. It may repeat one."""
    match spec := resource.spec:
        case Gateway():
            yield from _of_gateway(spec)
        case KubernetesGateway() | ListenerSet():
            yield from (served_host(item.hostname or "*") for item in spec.listeners)
            yield from (gateway_port(item.port, item.protocol) for item in spec.listeners)
        case KubernetesIngress():
            yield from _of_ingress(cast(ConfigResource[KubernetesIngress], resource))
        case VirtualService():
            yield from _of_virtual_service(spec)
        case Route() if any(item.kind != "Service" for item in spec.parent_refs):
            yield from map(routed_host, spec.hostnames or ["*"])
            if isinstance(spec, CommonRoute):
                yield from _of_copies(f"{resource.key.kind} {resource.key.name}", spec)
        case DestinationRule() if not (spec.workload_selector or _is_private(spec.export_to)):
            mutual = (x.tls for x in spec.policies() if x.tls and x.tls.mode == "MUTUAL")
            yield from (key_pair(tls.credential) for tls in mutual if tls.credential)
        case ListedEndpoints():
            yield from (listed_endpoint(*place) for place in spec.places)
        case ServiceEntry():
            yield from (entry_host(spec, _spelling_of(host)) for host in spec.hosts)
            yield from (entry_port(spec, item.number, item.protocol) for item in spec.ports)
            in_status = (address for _, address in resource.status_addresses if is_ip(address))
            yield from (entry_address(spec, item) for item in (*spec.addresses, *in_status))


def _of_gateway(spec: Gateway) -> Iterator[str]:
    for server in spec.servers:
        yield server_port(server, spec.selector)
        yield from (served_host(_spelling_of(x.rpartition("/")[2])) for x in server.hosts)
        if tls := server.termination:
            yield from map(key_pair, (*tls.credentials, *(x.private_key for x in tls.files)))


def _of_ingress(ingress: ConfigResource[KubernetesIngress]) -> Iterator[str]:
    spec = ingress.spec
    for host in spec.hosts:
        yield from (served_host(host), routed_host(host))
    yield gateway_port(80, "HTTP")
    for entry in spec.tls:
        yield from (gateway_port(443, "HTTPS"), ingress_key_pair(ingress, entry.secret_name))


def _of_virtual_service(spec: VirtualService) -> Iterator[str]:
    """A Service's names always belong to its namespace, so they need no claim."""
    server_names = (name for item in spec.tls for match in item.match for name in match.sni_hosts)
    hosts = [_spelling_of(x) for x in (*spec.hosts, *server_names) if not _names_a_service(x)]
    if any(name != MESH for name in spec.gateways):
        yield from map(routed_host, hosts)
    if MESH in (spec.gateways or [MESH]) and not _is_private(spec.export_to):
        yield from map(sidecar_host, hosts)


def _of_copies(name: str, spec: CommonRoute) -> Iterator[str]:
    """Yields a route's share of its listener's limit on copies. Only growth gives a new claim."""
    if not spec.hostnames or any(host[0] == "*" for host in spec.hostnames):
        yield from (f"match {name} {number}" for number in range(1, size_of(spec.rules)))
    if not any(not rule.matches or HTTPRouteMatch() in rule.matches for rule in spec.rules):
        yield f"copies {name}"


def _reach_of(spec: ServiceEntry) -> str:
    if spec.location == "MESH_INTERNAL":
        return "internal"
    return "private" if _is_private(spec.export_to) else "external"


def _names_a_service(host: str) -> bool:
    """It knows only the usual domain. In another, a full name costs a claim and does no harm."""
    is_short = not {*".:"} & {*host}
    return "*" not in host and (is_short or host.endswith(".svc.cluster.local"))


def _is_private(export_to: tuple[str, ...]) -> bool:
    return export_to in ((".",), ("~",))


def _spelling_of(host: str) -> str:
    return without_final_dot(host).lower()
