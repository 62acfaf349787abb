"""A proxy's view, as discovery on demand reads it."""

from collections.abc import Iterable

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.on_demand.answers import closing_resume_listener
from meshpass._internal.xds.on_demand.source import Match
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import EMPTY, Table, table_of
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.generators.clusters.local import BLACK_HOLE
from meshpass_istiod.xds.generators.proxy_options import host_with_options


class ViewSource:
    """Implements `Source`. A gateway has all its listeners and routes, and asks for nothing."""

    def __init__(self, view: View, socket: str) -> None:
        self.view, self._lookup = view, view.outbound.on_demand
        self._is_gateway = view.merged_gateway is not None
        self._inputs, self._patcher = _inputs_of(view), view.patches.outbound
        self.required_clusters = view.required_clusters
        self.whole_ports: frozenset[int] = frozenset()
        self.whole_routes: frozenset[str] = frozenset()
        if self._is_gateway:
            served = self._patched(view.inbound[type_urls.LISTENER].resources.values())
            own = {type_urls.CLUSTER: [BLACK_HOLE], type_urls.LISTENER: served}
            self._own = view.inbound | {url: table_of(found) for url, found in own.items()}
            return
        ports, is_captured = self._lookup.ports, view.outbound.scope.scope_key.captured
        # The agent's copy has no secrets, so the clusters that need one cannot wait for a call.
        clusters = *ports.planner.own_clusters, *view.outbound.clusters_with_credentials
        resuming = closing_resume_listener(socket)
        listeners = (self._lookup.virtual_outbound, resuming) if is_captured else ()
        self._own = {type_urls.CLUSTER: table_of(clusters), type_urls.LISTENER: table_of(listeners)}
        # An ingress listener on every address keeps its port's connections from virtualOutbound.
        ingress = filter(None, map(names.address_in, view.inbound[type_urls.LISTENER].resources))
        self.whole_ports = ports.up_front.union(x.port for x in ingress if names.is_wildcard(x))
        self.whole_routes = self._lookup.with_grpc_web
        if self._patcher and self._patcher.touches(type_urls.ROUTES):
            self.whole_routes |= {*filter(self._patcher.needs_all_hosts, map(str, ports.numbers))}

    def follow(self, view: View) -> bool:
        """Takes a view that has the same answers, as after a new policy. Says whether it did."""
        if view is not self.view and not self._is_gateway and _inputs_of(view) == self._inputs:
            self.view = view
        return view is self.view

    def own(self, type_url: str) -> Table:
        return self._own.get(type_url, EMPTY)

    def find(self, type_url: str, name: str) -> Resource | None:
        if type_url == type_urls.CLUSTER:
            return self._one(self._lookup.of_cluster(name, self.view.outbound.scope.clusters_of))
        if type_url == type_urls.ENDPOINTS:
            return self._lookup.of_cluster(name, self.view.assignments.of_service)
        if self._is_gateway:
            return None
        if type_url == type_urls.LISTENER:
            return self._one(self._lookup.listener(name))
        return self._lookup.routes(name)

    def virtual_host(self, routes: str, host: str) -> Match | None:
        if self._is_gateway:
            return None
        found, domain = self._lookup.hosts.match(int(routes), host)
        resource = host_with_options(found.resource, self.view.proxy_options.routes)
        patched = self._patcher.host(resource, routes) if self._patcher else resource
        return Match(patched, domain == host) if patched else None

    def virtual_hosts(self, routes: str) -> Iterable[Resource]:
        hosts = () if self._is_gateway else self._lookup.hosts.of_routes(routes)
        found = (host_with_options(x.resource, self.view.proxy_options.routes) for x in hosts)
        return self._patcher.hosts(found, routes) if self._patcher and hosts else found

    def listeners_on(self, port: int) -> Iterable[Resource]:
        return () if self._is_gateway else self._patched(self._lookup.listeners_on(port))

    def has_address_listeners(self, port: int) -> bool:
        return not self._is_gateway and self._lookup.ports.has_address_listeners(port)

    def _one(self, plain: Resource | None) -> Resource | None:
        return self._patcher.for_loader(plain) if self._patcher and plain else plain

    def _patched(self, listeners: Iterable[Resource]) -> list[Resource]:
        return [*filter(None, map(self._one, listeners))]


def _inputs_of(view: View) -> tuple[object, ...]:
    """Returns all that a sidecar's answers depend on."""
    outbound = view.outbound, view.outbound.revision, view.assignments
    ingress = {*view.inbound[type_urls.LISTENER].resources}
    return outbound, ingress, view.required_clusters, view.proxy_options, view.patches.outbound
