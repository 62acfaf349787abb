"""Decides where TCP goes on a port that several services with no address share.

Such a connection does not say which service it is for. Giving all of them to the first service
would send it the others' data and credentials.
"""

from collections.abc import Sequence
from typing import NamedTuple

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER, PASSTHROUGH_CLUSTER
from meshpass_istiod.ir.listeners import TcpUpstream
from meshpass_istiod.model.services import Service, cluster_name
from meshpass_istiod.translate.routes.route_tables import opaque_routes, tcp_upstream
from meshpass_istiod.translate.sidecar_scope import SidecarScope


class TcpCandidate(NamedTuple):
    """A service that would take every TCP connection on a port, and where it would send them."""

    service: Service
    upstream: TcpUpstream


def candidates_by_port(scope: SidecarScope) -> dict[int, list[TcpCandidate]]:
    """Lists a scope's entries that have no address, without planning any listener."""
    found: dict[int, list[TcpCandidate]] = {}
    imports = scope.imports[-1]
    for service in imports.services.values():
        if service.short_name or service.addresses or service.dialled_members:
            continue
        for port in service.ports:
            if port.protocol in (Protocol.TCP, Protocol.SNIFFED):
                route = opaque_routes(scope, imports, service, port.number)[-1]
                candidate = TcpCandidate(service, tcp_upstream(scope, route.clusters))
                found.setdefault(port.number, []).append(candidate)
    return found


def settle(
    scope: SidecarScope, port: int, candidates: Sequence[TcpCandidate]
) -> tuple[TcpUpstream, str]:
    """Returns the upstream, and a warning if there is a conflict. The first has precedence."""
    first = candidates[0]
    if not (rivals := [item for item in candidates[1:] if not _lead_to_one_place(first, item)]):
        return first.upstream, ""
    peers = [item for item in rivals if _may_close_port(scope, port, item, first.service)]
    if _keeps_destination(first, port) and not any(_adds_tls(scope, port, x) for x in peers):
        cluster, effect = None, "goes to the address that was dialled"
    elif scope.passes_unknown and all(_may_pass(scope, port, item) for item in (first, *peers)):
        cluster, effect = PASSTHROUGH_CLUSTER, "goes to the address that was dialled"
    elif peers:
        cluster, effect = BLACK_HOLE_CLUSTER, "is refused"
    else:
        cluster, effect = None, f"goes to {first.service.host} alone"
    warning = (
        f"{first.service.host} and {(peers or rivals)[0].service.host} have no address on port "
        f"{port}, so its TCP {effect}; give them addresses or an exportTo, or turn on DNS capture"
    )
    return TcpUpstream(((cluster, 1),)) if cluster else first.upstream, warning


def _may_close_port(scope: SidecarScope, port: int, rival: TcpCandidate, first: Service) -> bool:
    """Says whether to refuse the port's connections, sooner than give the rival's to `first`.

    Another namespace may not close the port of an older entry that owns its host, or merely by
    having an entry where the callers have their own. The callers may, by naming the rival in their
    rules. Anyone can come to own a new host, so that must not win an older entry's connections.
    """
    trusted, service = scope.reach.unrestricted, rival.service
    if service.namespace == first.namespace or service.namespace in trusted:
        return True
    rule = scope.destination(service)
    if not rule.is_wildcard and any(key.namespace in trusted for key in rule.keys):
        return True
    if any(x.endswith(f"/{service.host}") for egress in scope.sidecar.egress for x in egress.hosts):
        return True
    if scope.reach.owners.owns_its_host(first):
        return first.namespace not in trusted and service.port_since(port) < first.port_since(port)
    return first.namespace not in trusted or _adds_tls(scope, port, rival)


def _lead_to_one_place(one: TcpCandidate, other: TcpCandidate) -> bool:
    """The hosts of one entry share its endpoints, unless each host is looked up itself."""
    a, b = one.service, other.service
    has_same_members = a.members == b.members and (bool(a.members) or a.source == b.source)
    return has_same_members or one.upstream == other.upstream


def _is_unrouted(candidate: TcpCandidate, port: int) -> bool:
    return candidate.upstream.clusters == ((cluster_name(candidate.service.host, port), 1),)


def _keeps_destination(candidate: TcpCandidate, port: int) -> bool:
    """Says whether it connects to the address and the port that the caller dialled."""
    service = candidate.service
    has_target_port = port in dict(service.target_ports)
    return service.resolution == "NONE" and not has_target_port and _is_unrouted(candidate, port)


def _adds_tls(scope: SidecarScope, port: int, candidate: TcpCandidate) -> bool:
    tls = scope.destination(candidate.service).policy(port).tls
    return tls is not None and tls.mode != "DISABLE"


def _may_pass(scope: SidecarScope, port: int, candidate: TcpCandidate) -> bool:
    """Says whether the dialled address is where its cluster would send the same bytes anyway."""
    service = candidate.service
    policy = scope.rules.destination_rules.policy_for(scope.scope_key, service, port, "")
    adds_bytes = policy.proxy_protocol or _adds_tls(scope, port, candidate)
    if service.in_mesh or adds_bytes or not _is_unrouted(candidate, port):
        return False
    if service.resolution == "NONE":
        return _keeps_destination(candidate, port)
    members = (item for item in service.members if item.service_port == port)
    return {(x.address.removesuffix("."), x.port) for x in members} == {(service.host, port)}
