"""Decides which namespace owns each host and credential of one gateway proxy."""

import math
import posixpath
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple, Self

from msgspec.structs import replace

from meshpass._internal.pacing import Steps, at_once
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.resources import Key
from meshpass_istiod.ir.credential_names import checked_credential
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateway_api.attachment import Attachment
from meshpass_istiod.translate.gateways.ingress_wildcards import IngressWildcards
from meshpass_istiod.translate.gateways.servers import (
    GatewayServer,
    ServerKey,
    common_hosts,
    host_in,
)
from meshpass_istiod.translate.ownership.losses import remedy_for
from meshpass_istiod.translate.ownership.reach import Reach
from meshpass_istiod.translate.routes.resolved_virtual_service import ResolvedVirtualService
from meshpass_istiod.translate.routes.virtual_service_index import VirtualServices

Bound = list[tuple[ResolvedVirtualService, list[str]]]  # each with the hosts that it routes
_Route = ResolvedVirtualService | Attachment


class _Claim(NamedTuple):
    """A claim to a host: a server names it exactly, and a namespace that it allows routes it."""

    is_restricted: bool
    since: float  # when both the server's and the route's namespaces had claimed the host
    server: GatewayServer
    host: str
    router: str

    @property
    def precedence(self) -> float:
        """The claim does not displace what other namespaces began to serve before this time."""
        return self.since if self.is_restricted else -math.inf


class _WildcardUse(NamedTuple):
    """A VirtualService's route for an exact host, on a server that has only a wildcard for it."""

    since: float
    server: GatewayServer
    virtual_service: _Route


class GatewayHostOwnership:
    """Keeps one namespace from taking over another's hosts or credentials at a shared gateway.

    A host is protected once a Gateway names it exactly and a VirtualService that the Gateway allows
    routes it. The oldest such claim owns the host. `servers` and `bound` are the servers and their
    VirtualServices without what they may not have, and `losses` reports each removal.
    """

    def __init__(self, virtual_services: VirtualServices, reach: Reach) -> None:
        """Use `of` or `deciding`, as this leaves it empty."""
        self.servers: list[GatewayServer] = []
        self.bound: dict[GatewayServer, Bound] = {}
        self.losses: list[Diagnostic] = []
        self._reach, self._virtual_services = reach, virtual_services
        self._wildcards = IngressWildcards((), reach.unrestricted)
        self._visible: dict[str, Sequence[_Route]] = {}  # by a Gateway's name
        self._uses: dict[str, list[_WildcardUse]] = {}  # by host
        self._routed_since: dict[ServerKey, float] = {}
        self._named_since: dict[tuple[str, str], float] = {}  # by a Gateway's namespace, and host
        self._wildcard_since: dict[tuple[int, str, str], float] = {}  # by port, wildcard, author
        self._owners: dict[str, _Claim] = {}  # by host
        self._shared_on: dict[str, set[ServerKey]] = {}  # by protected host
        self._routers: dict[str, set[str]] = {}  # by host: these may route it on any server
        self._barred: set[tuple[str, str]] = set()  # namespaces, each with a host
        self._credentials: dict[str, _Claim] = {}
        self._under: dict[str, list[str]] = {}  # the protected hosts under each wildcard
        self._named: set[tuple[int, str]] = set()  # ports, each with a host
        self._unnamed: dict[tuple[int, str], list[str]] = {}  # by port and wildcard

    @classmethod
    def of(
        cls, servers: Sequence[GatewayServer], virtual_services: VirtualServices, reach: Reach
    ) -> Self:
        return at_once(cls.deciding(servers, virtual_services, reach))

    @classmethod
    def deciding(
        cls, servers: Sequence[GatewayServer], virtual_services: VirtualServices, reach: Reach
    ) -> Steps[Self]:
        """`servers` select one proxy, and the oldest comes first."""
        ownership = cls(virtual_services, reach)
        # Among listeners alone, the Gateway API's own rules say who has a host.
        is_shared = not all(server.listener for server in servers)
        for name, server in {server.gateway_name: server for server in servers}.items():
            if server.listener:
                ownership._visible[name] = server.routes if is_shared else ()
            else:
                ownership._visible[name] = virtual_services.visible(reach.namespace, name)
            yield
        yield from ownership._deciding(servers)
        return ownership

    def _deciding(self, servers: Sequence[GatewayServer]) -> Steps[None]:
        claims: list[_Claim] = []
        self._wildcards = IngressWildcards(servers, self._reach.unrestricted)
        for server in servers:
            yield from self._note_routes(server)
        for server in servers:
            claims += yield from self._claims_of(server)
        for claim in sorted(claims, key=_rank):
            self._grant(claim)
            yield
        kept = []
        for server in servers:
            if part := (yield from self._permitted_part(server)):
                kept.append(part)
            yield
        self.servers = self._with_protected_before_tcp(kept)
        for host in self._owners:
            yield
            for wildcard in wildcards_over(host):
                self._under.setdefault(wildcard, []).append(host)
        self._named = {(item.spec.port.number, host) for item in kept for host in item.scopes}
        self._named.update(
            (use.server.spec.port.number, host)
            for host, shared in self._shared_on.items()
            for use in self._uses.get(host, ())
            if use.server.key in shared
        )
        for server in self.servers:
            self.bound[server] = [] if server.listener else (yield from self._bound_to(server))

    def hosts_under(self, wildcard: str) -> list[str]:
        """Returns the protected hosts that the wildcard covers."""
        return self._under.get(wildcard, [])

    def routers_among(self, authors: Iterable[str], host: str, port: int) -> set[str]:
        """Returns the namespaces in `authors` whose wildcards may route that protected host."""
        always = self._reach.unrestricted | self._routers[host]
        return {x for x in authors if x in always or self._had_it_by_wildcard(x, host, port)}

    def allows(self, server: GatewayServer, author: str, host: str) -> bool:
        """Says whether a VirtualService of that namespace may route the host on that server."""
        if author in self._reach.unrestricted:
            return True
        if (service := self._reach.service_named(host)) and service.namespace != author:
            return False
        if (author, host) in self._barred:
            return False
        is_given = server.gateway.namespace in self._reach.unrestricted and host in server.scopes
        if not is_given and self._wildcards.holder(host, author):
            return False
        if host not in self._owners or author in self._routers[host]:
            return True
        if server.key in self._shared_on[host]:
            return True
        if self._had_it_by_wildcard(author, host, server.spec.port.number):
            return True
        return not {"*", author}.isdisjoint(server.scopes.get(host, ()))

    def note_route_loss(self, route: Attachment, host: str) -> None:
        """Reports a host of a Gateway API route that `allows` refuses."""
        holder = self._holder(host, route.namespace)
        owner = f"belongs to {holder}" if holder else "is not shared with its namespace"
        text = f"it does not route {host} at the gateway, as that {owner}"
        remedy = remedy_for(route.namespace, "use a host that no other namespace has")
        self.losses.append(Code.HOST_NOT_OWNED.at(route.key, ("spec", "hostnames"), text, remedy))

    def since(self, server: GatewayServer, route: _Route, host: str) -> float:
        """Returns when both the server's namespace and the route's had claimed the host."""
        if isinstance(route, Attachment):
            return max(server.host_since(host), route.since(host))
        return max(server.host_since(host), self._virtual_services.routed_since(route, host))

    def _had_it_by_wildcard(self, author: str, host: str, port: int) -> bool:
        """Says whether its wildcard had the host before the claim, on a port where nothing names
        it.
        """
        if (port, host) in self._named:
            return False
        times = (
            self._wildcard_since.get((port, x, author), math.inf) for x in wildcards_over(host)
        )
        return min(times) < self._owners[host].precedence

    def _note_routes(self, server: GatewayServer) -> Steps[None]:
        """Notes when each of the server's routes began."""
        scopes, oldest = server.scopes, math.inf
        for virtual_service in self._visible[server.gateway_name]:
            yield
            for host in common_hosts(
                server.hosts(virtual_service.namespace), virtual_service.hosts
            ):
                since = self.since(server, virtual_service, host)
                if host[0] == "*":  # it holds nothing but on this port
                    since = max(since, server.port_since)
                oldest = min(oldest, since)
                if host[0] == "*":
                    route = server.spec.port.number, host, virtual_service.namespace
                    self._wildcard_since[route] = min(since, self._wildcard_since.get(route, since))
                elif host in scopes:
                    named = server.gateway.namespace, host
                    self._named_since[named] = min(since, self._named_since.get(named, since))
                else:
                    self._uses.setdefault(host, []).append(
                        _WildcardUse(since, server, virtual_service)
                    )
            if self._wildcards:
                self._note_for_wildcards(server, virtual_service)
        self._routed_since[server.key] = oldest

    def _note_for_wildcards(self, server: GatewayServer, route: _Route) -> None:
        hosts = common_hosts(server.hosts(route.namespace), route.hosts)
        passed = route.tls if isinstance(route, ResolvedVirtualService) else ()
        names = (name.lower() for item in passed for x in item.match for name in x.sni_hosts)
        for host in (*hosts, *common_hosts(names, hosts)):
            self._wildcards.note_route(
                server, route.namespace, host, self.since(server, route, host)
            )

    def _earlier_uses(self, server: GatewayServer, host: str) -> list[_WildcardUse]:
        """Returns other namespaces' wildcard uses of the host that predate this server's route.

        A VirtualService that also binds to this server's Gateway accepts it, and so is left out.
        """
        own = server.gateway.namespace
        if own in self._reach.unrestricted or not (uses := self._uses.get(host)):
            return []
        since = self._named_since.get((own, host), server.host_since(host))
        return [
            use
            for use in uses
            if use.since < since
            and own not in (use.virtual_service.namespace, use.server.gateway.namespace)
            and server.gateway_name not in use.virtual_service.gateways
        ]

    def _claims_of(self, server: GatewayServer) -> Steps[list[_Claim]]:
        own, claims = server.gateway.namespace, []
        exact = {host: scopes for host, scopes in server.scopes.items() if host[0] != "*"}
        is_restricted = own not in self._reach.unrestricted
        for virtual_service in self._visible[server.gateway_name] if exact else ():
            author = virtual_service.namespace
            for host in common_hosts(virtual_service.hosts, [*exact]):
                yield
                scopes, service = exact[host], self._reach.service_named(host)
                is_meant = author in scopes or (author == own and not scopes.isdisjoint(("", "*")))
                is_anothers = is_restricted and service and service.namespace != own
                if is_meant and not (is_anothers or self._wildcards.holder(host, own)):
                    since = self.since(server, virtual_service, host)
                    claims.append(_Claim(is_restricted, since, server, host, author))
            yield
        return claims

    def _grant(self, claim: _Claim) -> None:
        server, own = claim.server, claim.server.gateway.namespace
        if claim.host not in self._owners:
            self._owners[claim.host] = claim
            uses = self._earlier_uses(server, claim.host)
            self._shared_on[claim.host] = {use.server.key for use in uses}
        if self._owners[claim.host].server.gateway.namespace == own:
            self._routers.setdefault(claim.host, {own}).add(claim.router)
            for name, since in _credentials_of(server, self._reach.namespace):
                later = claim._replace(since=max(claim.since, since))
                self._credentials[name] = min(self._credentials.get(name, later), later, key=_rank)

    def _permitted_part(self, server: GatewayServer) -> Steps[GatewayServer | None]:
        own = server.gateway.namespace
        if own in self._reach.unrestricted:
            return server
        lost = set()
        for host in server.scopes:
            if holder := self._holder(host, own):
                lost.add(host)
                text = f"does not get {host}, as that belongs to {holder}"
                kind = "an Ingress" if holder.kind == "Ingress" else "a Gateway"
                self._lose(server, "hosts", text, f"serve it from {kind} in {holder.namespace}")
            yield
        for host in server.scopes:
            if host not in lost and (yield from self._yields(server, host)):
                lost.add(host)
            yield
        hosts = tuple(x for x in server.spec.hosts if host_in(x) not in lost)
        is_asking = hosts and not server.listener  # a listener's credentials are granted
        for name, since in _credentials_of(server, self._reach.namespace) if is_asking else ():
            if not (claim := self._credentials.get(name)):
                continue
            user = claim.server.gateway
            if user.namespace != own and claim.precedence <= max(
                since, self._routed_since[server.key]
            ):
                text = f"is left out, as its credential {name} belongs to {user}"
                self._lose(server, "tls", text, "give it a credential of its own")
                return None
        if not lost:
            return server
        return server._replace(spec=replace(server.spec, hosts=hosts)) if hosts else None

    def _yields(self, server: GatewayServer, host: str) -> Steps[bool]:
        """Says whether it gives up the host, as it would displace an earlier wildcard's routes."""
        own, port, tls = server.gateway.namespace, server.spec.port.number, server.spec.tls
        for use in self._earlier_uses(server, host):
            yield
            is_open = common_hosts([host], use.server.hosts(own))
            merges = is_open and server.spec.reads_http and not tls
            if use.server.spec.port.number == port and not merges:
                other = use.server.gateway
                first = use.virtual_service.key
                text = f"does not get {host}, as {first} routed it first through {other}"
                self._lose(server, "hosts", text, f"serve it through {other}")
                if tls and tls.verifies_clients:  # the wildcard must not be a way round that
                    self._barred.add((own, host))
                return True
        return False

    def _holder(self, host: str, claimant: str) -> Key | None:
        """Returns the resource that owns the host, if that is in another namespace."""
        if service := self._reach.service_named(host):
            return service.source if service.namespace != claimant else None
        if host not in self._owners:
            return self._wildcards.holder(host, claimant)
        owner = self._owners[host].server.gateway
        return owner if owner.namespace != claimant else None

    def _with_protected_before_tcp(self, servers: list[GatewayServer]) -> list[GatewayServer]:
        """Plain TCP takes every host of its port, so a shared server of that kind goes last."""

        def claims_of(server: GatewayServer) -> list[_Claim]:
            return [self._owners[host] for host in server.scopes if host in self._owners]

        needed: dict[int, float] = {}  # by port: the precedence of its first protected host
        for server in servers:
            for claim in () if _is_plain_tcp(server) else claims_of(server):
                port = server.spec.port.number
                needed[port] = min(needed.get(port, math.inf), claim.precedence)
        return sorted(
            servers,
            key=lambda item: (
                _is_plain_tcp(item)
                and item.spec.port.number in needed
                and needed[item.spec.port.number]
                <= max(item.port_since, self._routed_since[item.key])
                and item.gateway.namespace not in self._reach.unrestricted
                and not claims_of(item)
            ),
        )

    def _bound_to(self, server: GatewayServer) -> Steps[Bound]:
        # One tcp route takes all of a server's connections, whichever host they are for.
        is_opaque = not server.spec.reads_http and (
            server.spec.termination or not server.spec.is_tls
        )
        protected = [host for host in server.scopes if host in self._owners]
        found: list[tuple[tuple[int, float], ResolvedVirtualService, list[str]]] = []
        for virtual_service in self._visible[server.gateway_name]:
            yield
            assert isinstance(virtual_service, ResolvedVirtualService)
            if not (
                hosts := common_hosts(
                    server.hosts(virtual_service.namespace), virtual_service.hosts
                )
            ):
                continue
            touched = dict.fromkeys([*hosts, *(protected if is_opaque else ())])
            refused = set()
            for host in touched:
                if not self.allows(server, virtual_service.namespace, host):
                    refused.add(host)
                    self.losses.append(self._route_loss(virtual_service, host))
                yield
            if (hosts := [x for x in hosts if x not in refused]) and not (refused and is_opaque):
                by_time: dict[float, list[str]] = {}  # it may be first for one host and not another
                for host in hosts:
                    since = self._virtual_services.routed_since(virtual_service, host)
                    by_time.setdefault(since, []).append(host)
                group = self._virtual_services.group_of(virtual_service, self._reach.namespace)
                found += (((group, time), virtual_service, some) for time, some in by_time.items())
                yield from self._note_wildcard_loss(server, virtual_service, hosts)
        return [(item, hosts) for _, item, hosts in sorted(found, key=itemgetter(0))]

    def _note_wildcard_loss(
        self, server: GatewayServer, virtual_service: ResolvedVirtualService, hosts: list[str]
    ) -> Steps[None]:
        """Reports the first protected host that the VirtualService's wildcards do not get.

        A host with a server of its own on the port is skipped, as no wildcard would have had it.
        """
        port = server.spec.port.number
        for wildcard in () if virtual_service.namespace in self._reach.unrestricted else hosts:
            if (port, wildcard) not in self._unnamed:
                under = self.hosts_under(wildcard)
                self._unnamed[port, wildcard] = [x for x in under if (port, x) not in self._named]
            for host in self._unnamed[port, wildcard]:
                if not self.allows(server, virtual_service.namespace, host):
                    self.losses.append(self._route_loss(virtual_service, host))
                    return
                yield

    def _route_loss(self, virtual_service: ResolvedVirtualService, host: str) -> Diagnostic:
        author = virtual_service.namespace
        if (author, host) in self._barred:
            text = f"it does not route {host}, for which its Gateway cannot check clients"
            fix = "use a host that no other namespace routes"
            return Code.HOST_NOT_OWNED.at(
                virtual_service.key,
                ("spec", "hosts"),
                text,
                remedy_for(author, fix),
            )
        holder = self._holder(host, author) or self._owners[host].server.gateway
        fix = f"write the host as {author}/{host} or */{host} in {holder} and bind to that"
        if holder.kind in ("Service", "Ingress"):
            fix = f"move it to {holder.namespace}"
        text = f"it does not route {host} at the gateway, as that belongs to {holder}"
        return Code.HOST_NOT_OWNED.at(
            virtual_service.key, ("spec", "hosts"), text, remedy_for(author, fix)
        )

    def _lose(self, server: GatewayServer, field: str, text: str, fix: str) -> None:
        path, key = server.path, server.gateway
        if not (server.listener or server.binding):
            path = (*path, field)
        text = f"this server {text}"
        self.losses.append(Code.HOST_NOT_OWNED.at(key, path, text, remedy_for(key.namespace, fix)))


def _rank(claim: _Claim) -> tuple[bool, float]:
    return claim.is_restricted, claim.since


def _is_plain_tcp(server: GatewayServer) -> bool:
    return not (server.spec.is_tls or server.spec.reads_http)


def _credentials_of(server: GatewayServer, namespace: str) -> list[tuple[str, float]]:
    """Returns the Secrets or the files that hold the server's keys, each with its claim's time."""
    if not (tls := server.spec.termination):
        return []
    found = [(checked_credential(x, namespace), server.key_since(x)) for x in tls.credentials]
    paths = (item.private_key for item in tls.files)
    return found + [(posixpath.normpath("/" + x.lstrip("/")), server.key_since(x)) for x in paths]
