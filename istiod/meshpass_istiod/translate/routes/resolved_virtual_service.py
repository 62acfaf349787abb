"""Resolves one VirtualService: expands its short names, and inlines its delegates' routes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import is_ip, selects, without_final_dot
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.virtual_service.matches import MESH, HttpMatch, SourceMatch
from meshpass_istiod.config.virtual_service.spec import (
    Destination,
    HttpRoute,
    TcpRoute,
    TlsRoute,
    VirtualService,
)
from meshpass_istiod.ir.routes import RouteRule
from meshpass_istiod.translate.routes.delegates import delegated

Route = TypeVar("Route", HttpRoute, TcpRoute, TlsRoute)


class RouteSource(NamedTuple):
    """The proxy that routes are selected for, as a match's source conditions see it."""

    namespace: str
    labels: Mapping[str, str]
    gateways: frozenset[str] = frozenset([MESH])

    def meets(self, match: SourceMatch, port: int) -> bool:
        if match.port not in (0, port):
            return False
        if match.gateways and self.gateways.isdisjoint(match.gateways):
            return False
        # As in Istio, an HTTP match that names gateways asks nothing more of them.
        if match.gateways and isinstance(match, HttpMatch):
            return True
        is_from_there = match.source_namespace in ("", self.namespace)
        return is_from_there and selects(match.source_labels, self.labels)


class NameQualifier(NamedTuple):
    """Writes short names in full, as they read in one namespace."""

    namespace: str
    domain: str

    def host(self, name: str) -> str:
        if "." in name or name == "*" or is_ip(name):
            return without_final_dot(name).lower()
        return f"{name.lower()}.{self.namespace}.svc.{self.domain}"

    def gateway(self, name: str) -> str:
        if name == MESH:
            return name
        if "/" in name:
            return self.namespace + name[1:] if name.startswith("./") else name
        name, namespace, *_ = *name.split("."), self.namespace  # the older name.namespace
        return f"{namespace}/{name}"

    def destination(self, destination: Destination) -> Destination:
        return replace(destination, host=self.host(destination.host))

    def route(self, route: Route) -> Route:
        matches = [
            replace(match, gateways=tuple(map(self.gateway, match.gateways)))
            for match in route.match
        ]
        # A lone destination needs no weight. Among several, one with none gets no traffic.
        kept = [
            replace(weighted, destination=self.destination(weighted.destination))
            for weighted in route.route
            if weighted.weight or len(route.route) == 1
        ]
        return replace(route, match=tuple(matches), route=tuple(kept))

    def http_route(self, route: HttpRoute) -> HttpRoute:
        mirrors = [
            replace(mirror, destination=self.destination(mirror.destination))
            for mirror in route.all_mirrors
            if mirror.percentage.value
        ]
        return replace(self.route(route), mirror=None, mirrors=tuple(mirrors))


class ResolvedVirtualService:
    """A VirtualService with full host and gateway names, and its delegates' routes inlined.

    It depends on no proxy. `rules` has one entry for each match of each HTTP route.
    """

    parent_host = ""  # set if it is attached to a Service, and so applies only to that one's ports

    def __init__(
        self, resource: ConfigResource[VirtualService], delegates: "Delegates", domain: str
    ) -> None:
        spec, names = resource.spec, NameQualifier(resource.key.namespace, domain)
        self.key, self.namespace = resource.key, names.namespace
        self.imported_as = self.namespace  # the namespace by which a Sidecar's egress names it
        self.warnings: list[Diagnostic] = []
        self.hosts = tuple(dict.fromkeys(map(names.host, spec.hosts)))
        # A request's Host may have a final dot for these.
        self.dotted_hosts = [names.host(x) for x in spec.hosts if x.endswith(".")]
        self.gateways = frozenset(map(names.gateway, spec.gateways or [MESH]))
        self.tcp = [names.route(route) for route in spec.tcp]
        self.tls = [names.route(route) for route in spec.tls]
        http = list(_http_routes(resource, delegates, names, self.warnings))
        self.rules = tuple(
            RouteRule(route, match) for route in http for match in route.match or [HttpMatch()]
        )
        matches: list[SourceMatch] = [rule.match for rule in self.rules]
        self._is_same_for_all = not any(
            item.port or item.gateways or item.source_labels or item.source_namespace
            for item in matches
        )
        destinations = [item for rule in self.rules for item in rule.destinations]
        connection_routes: list[TcpRoute | TlsRoute] = [*self.tcp, *self.tls]
        for route in connection_routes:
            matches += route.match
            destinations += (weighted.destination for weighted in route.route)
        self.label_keys = frozenset(key for match in matches for key in match.source_labels)
        self.source_namespaces = frozenset(match.source_namespace for match in matches) - {""}
        # With the port that each is matched on, or 0.
        self.subnets = [
            (subnet, match.port)
            for route in connection_routes
            for match in route.match
            for subnet in match.destination_subnets
        ]
        self.destination_hosts = frozenset(item.host for item in destinations)
        self.subsets = {(item.host, item.subset) for item in destinations if item.subset}

    @cached_property
    def host_set(self) -> frozenset[str]:
        return frozenset(self.hosts)

    def http_rules(
        self, source: RouteSource, port: int, port_name: str = ""
    ) -> tuple[RouteRule, ...]:
        """Returns the rules whose port and source conditions that proxy meets.

        `port_name` is the name of that port in the Service at `parent_host`.
        """
        if self._is_same_for_all:
            return self.rules
        return tuple(rule for rule in self.rules if source.meets(rule.match, port))


Delegates = Mapping[Key, VirtualService]

_in_use: WeakValueDictionary[tuple[Key, str, bytes], ResolvedVirtualService] = WeakValueDictionary()


def resolve_virtual_service(
    resource: ConfigResource[VirtualService], delegates: Delegates, domain: str
) -> ResolvedVirtualService:
    """Returns the same object for an unchanged VirtualService, so its routes are not rebuilt."""
    content = msgspec.msgpack.encode((resource.spec, list(delegates.items())))
    identity = (resource.key, domain, content)
    if (virtual_service := _in_use.get(identity)) is None:
        virtual_service = _in_use[identity] = ResolvedVirtualService(resource, delegates, domain)
    return virtual_service


def delegate_key(root: Key, route: HttpRoute) -> Key | None:
    if not route.delegate:
        return None
    return root._replace(
        namespace=route.delegate.namespace or root.namespace, name=route.delegate.name
    )


def _http_routes(
    resource: ConfigResource[VirtualService],
    delegates: Delegates,
    names: NameQualifier,
    warnings: list[Diagnostic],
) -> Iterator[HttpRoute]:
    root = resource.key
    for route in map(names.http_route, resource.spec.http):
        if not (key := delegate_key(root, route)):
            yield route
        elif key not in delegates:
            problem = "is missing, has hosts, or is not exported to this namespace"
            text = f"a route is left out, as its delegate {key} {problem}"
            warnings.append(Code.DELEGATE_UNUSABLE.at(root, (), text, related=key))
        else:
            own_names = names._replace(namespace=key.namespace)
            for index, inner in enumerate(map(own_names.http_route, delegates[key].http)):
                if joined := delegated(route, inner):
                    yield joined
                else:
                    problem = "it matches more than the route that delegates to it"
                    text = f"http[{index}] of {key} is left out: {problem}"
                    warnings.append(Code.DELEGATE_ROUTE_TOO_WIDE.at(root, (), text, related=key))
