"""Which hosts and credentials of one gateway proxy belong to a namespace."""

import posixpath
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from meshpass_istiod.config.resources import Key
from meshpass_istiod.discovery.gateways.servers import GatewayServer, common_hosts
from meshpass_istiod.discovery.ownership.losses import Loss, remedy_for
from meshpass_istiod.discovery.ownership.reach import Reach
from meshpass_istiod.discovery.route_book import RouteBook
from meshpass_istiod.discovery.virtual_services import VirtualServices
from meshpass_istiod.model.services import wildcards_over

Bound = list[tuple[RouteBook, list[str]]]  # each with the hosts that it routes


class _Claim(NamedTuple):
    """A server names a host exactly, and a namespace that it means by that routes the host."""

    is_restricted: bool
    since: float  # when both the Gateway and the VirtualService existed
    server: GatewayServer
    host: str
    router: str


class Protection:
    def __init__(
        self,
        servers: Sequence[GatewayServer],
        virtual_services: VirtualServices,
        reach: Reach,
    ) -> None:
        """`servers` select one proxy, and the oldest comes first."""
        self.losses: list[Loss] = []
        self._reach, self._created = reach, virtual_services.created
        self._visible = {
            name: virtual_services.visible(reach.namespace, name)
            for name in {server.gateway_name for server in servers}
        }
        self.owners: dict[str, GatewayServer] = {}  # by host
        self._routers: dict[str, set[str]] = {}  # by host: these may route it on any server
        self._credentials: dict[str, GatewayServer] = {}
        claims = (claim for server in servers for claim in self._claims_of(server))
        for claim in sorted(claims, key=lambda item: (item.is_restricted, item.since)):
            self._grant(claim)
        kept = list(filter(None, map(self._permitted_part, servers)))
        self.servers = self._with_protected_before_tcp(kept)
        self._under: dict[str, list[str]] = {}  # the protected hosts under each wildcard
        for host in self.owners:
            for wildcard in wildcards_over(host):
                self._under.setdefault(wildcard, []).append(host)
        self._named = {(item.spec.port.number, host) for item in kept for host in item.scopes}
        self._unnamed: dict[tuple[int, str], list[str]] = {}  # by port and wildcard
        self.bound = {server: self._bound_to(server) for server in self.servers}

    def hosts_under(self, wildcard: str) -> list[str]:
        """Those that are protected."""
        return self._under.get(wildcard, [])

    def routers_of(self, host: str) -> frozenset[str]:
        """The namespaces whose wildcards may take requests for that protected host."""
        return self._reach.unrestricted | self._routers[host]

    def allows(self, server: GatewayServer, author: str, host: str) -> bool:
        """Whether a VirtualService of that namespace may decide about the host on that server."""
        if author in self._reach.unrestricted:
            return True
        if (service := self._reach.service_named(host)) and service.namespace != author:
            return False
        if host not in self.owners or author in self._routers[host]:
            return True
        return not {"*", author}.isdisjoint(server.scopes.get(host, ()))

    def _claims_of(self, server: GatewayServer) -> Iterator[_Claim]:
        own = server.gateway.namespace
        exact = {host: scopes for host, scopes in server.scopes.items() if host[0] != "*"}
        is_restricted = own not in self._reach.unrestricted
        for book in self._visible[server.gateway_name] if exact else ():
            since, author = max(server.created, self._created[book.key]), book.namespace
            for host in common_hosts(book.hosts, [*exact]):
                scopes, service = exact[host], self._reach.service_named(host)
                is_meant = author in scopes or (author == own and not scopes.isdisjoint(("", "*")))
                if is_meant and not (is_restricted and service and service.namespace != own):
                    yield _Claim(is_restricted, since, server, host, author)

    def _grant(self, claim: _Claim) -> None:
        server, own = claim.server, claim.server.gateway.namespace
        if self.owners.setdefault(claim.host, server).gateway.namespace == own:
            self._routers.setdefault(claim.host, {own}).add(claim.router)
            for name in _credentials_of(server):
                self._credentials.setdefault(name, server)

    def _permitted_part(self, server: GatewayServer) -> GatewayServer | None:
        own = server.gateway.namespace
        if own in self._reach.unrestricted:
            return server
        taken = {host: holder for host in server.scopes if (holder := self._holder(host, own))}
        for host, holder in taken.items():
            text = f"does not get {host}, as that belongs to {holder}"
            self._lose(server, "hosts", text, f"serve it from a Gateway in {holder.namespace}")
        hosts = tuple(x for x in server.spec.hosts if x.lower().rpartition("/")[2] not in taken)
        for name in _credentials_of(server) if hosts else ():
            user = self._credentials.get(name, server).gateway
            if user.namespace != own:
                text = f"is left out, as its credential {name} belongs to {user}"
                self._lose(server, "tls", text, "give it a credential of its own")
                return None
        if not taken:
            return server
        return server._replace(spec=replace(server.spec, hosts=hosts)) if hosts else None

    def _holder(self, host: str, claimant: str) -> Key | None:
        """The Service or the Gateway of another namespace's that has the host."""
        if service := self._reach.service_named(host):
            return service.source if service.namespace != claimant else None
        owner = self.owners.get(host)
        return owner.gateway if owner and owner.gateway.namespace != claimant else None

    def _with_protected_before_tcp(self, servers: list[GatewayServer]) -> list[GatewayServer]:
        """Plain TCP takes every host of its port, so a shared server of that kind goes last."""

        def is_protected(server: GatewayServer) -> bool:
            return any(host in self.owners for host in server.scopes)

        needed = {x.spec.port.number for x in servers if not _is_plain_tcp(x) and is_protected(x)}
        return sorted(
            servers,
            key=lambda item: (
                _is_plain_tcp(item)
                and item.spec.port.number in needed
                and item.gateway.namespace not in self._reach.unrestricted
                and not is_protected(item)
            ),
        )

    def _bound_to(self, server: GatewayServer) -> Bound:
        # One tcp route takes all of a server's connections, whichever host they are for.
        is_opaque = not server.spec.reads_http and (
            server.spec.termination or not server.spec.is_tls
        )
        protected = [host for host in server.scopes if host in self.owners]
        found: Bound = []
        for book in self._visible[server.gateway_name]:
            if not (hosts := common_hosts(server.hosts(book.namespace), book.hosts)):
                continue
            touched = dict.fromkeys([*hosts, *(protected if is_opaque else ())])
            refused = [host for host in touched if not self.allows(server, book.namespace, host)]
            self.losses += (self._route_loss(book, host) for host in refused)
            if (hosts := [x for x in hosts if x not in refused]) and not (refused and is_opaque):
                found.append((book, hosts))
                self.losses += islice(self._wildcard_losses(server, book, hosts), 1)
        return found

    def _wildcard_losses(
        self, server: GatewayServer, book: RouteBook, hosts: list[str]
    ) -> Iterator[Loss]:
        """Where the port also has a server for the host itself, a wildcard never had it."""
        port = server.spec.port.number
        for wildcard in () if book.namespace in self._reach.unrestricted else hosts:
            if (port, wildcard) not in self._unnamed:
                under = self.hosts_under(wildcard)
                self._unnamed[port, wildcard] = [x for x in under if (port, x) not in self._named]
            for host in self._unnamed[port, wildcard]:
                if not self.allows(server, book.namespace, host):
                    yield self._route_loss(book, host)

    def _route_loss(self, book: RouteBook, host: str) -> Loss:
        holder = self._holder(host, book.namespace) or self.owners[host].gateway
        choice = (
            f"write the host as {book.namespace}/{host} or */{host} in {holder} and bind to that"
        )
        if holder.kind == "Service":
            choice = f"move it to {holder.namespace}"
        text = f"it does not route {host} at the gateway, as that belongs to {holder}"
        return Loss(book.key, ("spec", "hosts"), text, remedy_for(book.namespace, choice))

    def _lose(self, server: GatewayServer, field: str, text: str, choice: str) -> None:
        path, key = ("spec", "servers", server.position, field), server.gateway
        text = f"spec.servers[{server.position}] {text}"
        self.losses.append(Loss(key, path, text, remedy_for(key.namespace, choice)))


def _is_plain_tcp(server: GatewayServer) -> bool:
    return not (server.spec.is_tls or server.spec.reads_http)


def _credentials_of(server: GatewayServer) -> list[str]:
    """The Secrets or the files that hold its private keys."""
    if not (tls := server.spec.termination):
        return []
    paths = (posixpath.normpath("/" + item.private_key.lstrip("/")) for item in tls.files)
    return [*tls.credentials, *paths]
