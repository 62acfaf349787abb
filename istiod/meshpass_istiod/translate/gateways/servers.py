"""Selects the Gateway servers that a proxy runs, and their hosts."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from meshpass_istiod.config import claims
from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.fields import selects, without_final_dot
from meshpass_istiod.config.gateway.spec import Gateway, GatewayPlaceholder, Server
from meshpass_istiod.config.resources import NO_CLAIMS, ClaimTimes, Config, ConfigResource, Key
from meshpass_istiod.model.services import Workload, wildcards_over
from meshpass_istiod.translate.gateway_api.attachment import Attachment
from meshpass_istiod.translate.gateway_api.listeners import ServedListener

ServerKey = tuple[Key, int]  # the Gateway, and the position in it


class GatewayServer(NamedTuple):
    """One entry of a Gateway's `servers` or `listeners`, with the resource that it came from."""

    gateway: Key
    position: int
    spec: Server
    created: float = 0.0
    listener: ServedListener | None = None  # if it is of the Gateway API
    routes: tuple[Attachment, ...] = ()  # those of that listener
    binding: str = ""  # of an Ingress's server: the name that its routes are bound to
    field: FieldPath = ()  # of an Ingress's server: the field that asks for it
    claimed: ClaimTimes = NO_CLAIMS  # its resource's
    port_since: float = 0.0  # when its namespace first claimed the port for this protocol
    is_placeholder: bool = False

    def host_since(self, host: str) -> float:
        """Returns when its namespace first claimed the host, by name or by one of its wildcards."""
        if not self.claimed:
            return self.created
        name = closest_to(host, self.scopes) or host
        return self.claimed.get(claims.served_host(name), self.created)

    def key_since(self, name: str) -> float:
        """Returns when its namespace first named a Secret or a key's file."""
        return self.claimed.get(claims.key_pair(name), self.created)

    @property
    def key(self) -> ServerKey:
        return self.gateway, self.position

    @property
    def scopes(self) -> Mapping[str, frozenset[str]]:
        """Maps each host to its namespace prefixes: a name, `*`, or "" where it has none."""
        return _scopes(self.spec.hosts, self.gateway.namespace)

    @property
    def gateway_name(self) -> str:
        """Returns the Gateway's name as a VirtualService's `gateways` field writes it."""
        name = self.binding or f"{self.gateway.namespace}/{self.gateway.name}"
        # No VirtualService can write a listener's.
        return f"{self.gateway.kind}/{name}/{self.listener.spec.name}" if self.listener else name

    def hosts(self, namespace: str | None = None) -> list[str]:
        """Returns all hosts, or those that the VirtualServices of one namespace may route."""
        return [
            host
            for host, scopes in self.scopes.items()
            if namespace is None or not scopes.isdisjoint(("", "*", namespace))
        ]

    @property
    def dotted_hosts(self) -> list[str]:
        """The hosts for which a request's Host may have a final dot."""
        return [host_in(x) for x in self.spec.hosts if x.endswith(".") or host_in(x) == "*"]

    @property
    def path(self) -> FieldPath:
        return (
            self.listener.path
            if self.listener
            else self.field or ("spec", "servers", self.position)
        )

    def __str__(self) -> str:
        if self.binding:
            return str(self.gateway)
        return f"{self.gateway}: spec.{self.path[1]}[{self.position}]"


class Gateways:
    """The mesh's Gateways, from which the servers of each gateway proxy are selected."""

    def __init__(
        self,
        config: Config,
        of_ingresses: Callable[[Workload], list[GatewayServer]],
        *,
        are_local: bool,
    ) -> None:
        """With `are_local`, a Gateway selects proxies of its own namespace alone."""
        self._gateways = config.all(Gateway)
        self._of_ingresses, self._are_local = of_ingresses, are_local

    def servers_of(self, workload: Workload) -> tuple[GatewayServer, ...]:
        """Returns servers by their claims to their ports, the oldest first.

        Placeholders come last, and so displace no valid one.
        """
        labels = dict(workload.labels)
        selecting = [
            (_server_of(item, position), item.spec)
            for item in self._gateways
            if selects(item.spec.selector, labels)
            and not (self._are_local and item.key.namespace != workload.namespace)
            for position in range(len(item.spec.servers))
        ]
        valid = [server for server, spec in selecting if not isinstance(spec, GatewayPlaceholder)]
        valid += self._of_ingresses(workload)
        valid.sort(key=attrgetter("port_since", "created"))
        closed = (
            _exposed_part(server, valid, has_selector=bool(spec.selector))
            for server, spec in selecting
            if isinstance(spec, GatewayPlaceholder)
        )
        return (*valid, *filter(None, closed))


def _server_of(gateway: ConfigResource[Gateway], position: int) -> GatewayServer:
    spec = gateway.spec.servers[position]
    return GatewayServer(
        gateway.key,
        position,
        spec,
        gateway.created,
        claimed=gateway.claimed,
        port_since=gateway.since(claims.server_port(spec, gateway.spec.selector)),
        is_placeholder=isinstance(gateway.spec, GatewayPlaceholder),
    )


def _exposed_part(
    closed: GatewayServer, valid: Sequence[GatewayServer], *, has_selector: bool
) -> GatewayServer | None:
    """Narrows a placeholder's server to the hosts that a valid wildcard server would take."""

    def is_exposed(host: str) -> bool:
        # With no selector it reaches every gateway, where a wildcard would close others' hosts.
        may_narrow_any = has_selector or host[0] != "*"
        return any(
            other.spec.is_tls
            and (may_narrow_any or other.gateway.namespace == closed.gateway.namespace)
            and closest_to(host, other.scopes) not in (None, host)
            for other in valid
        )

    hosts = tuple(f"~/{host}" for host in closed.scopes if is_exposed(host))
    return closed._replace(spec=replace(closed.spec, hosts=hosts)) if hosts else None


def host_in(entry: str) -> str:
    """Returns the host in one of a server's `hosts`, in its one spelling."""
    return without_final_dot(entry.rpartition("/")[2]).lower()


@lru_cache(maxsize=2**12)
def _scopes(entries: tuple[str, ...], own_namespace: str) -> Mapping[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for entry in entries:
        scope, host = entry.lower().rpartition("/")[0], host_in(entry)
        found[host] = found.get(host, frozenset()) | {own_namespace if scope == "." else scope}
    return found


def common_hosts(some: Iterable[str], others: Sequence[str]) -> list[str]:
    """Intersects two lists of hosts: where one host covers another, the narrower is kept.

    Each list may have thousands of hosts, so it does not compare them in pairs.
    """
    ranks = {host: rank for rank, host in enumerate(dict.fromkeys(others))}
    matches: dict[str, list[tuple[int, str]]] = {host: [] for host in some}
    for other, rank in ranks.items() if any(host[0] == "*" for host in matches) else ():
        for wildcard in wildcards_over(other):
            if wildcard in matches:
                matches[wildcard].append((rank, other))
    for host, found in matches.items():
        found += ((ranks[x], host) for x in (host, *wildcards_over(host)) if x in ranks)
    return list(dict.fromkeys(host for found in matches.values() for _, host in sorted(found)))


def closest_to(host: str, patterns: Container[str]) -> str | None:
    """Returns the pattern that Envoy would pick: the name itself, or else the longest wildcard."""
    return next((item for item in (host, *wildcards_over(host)) if item in patterns), None)
