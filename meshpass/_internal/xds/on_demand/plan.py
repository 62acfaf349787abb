"""Decides which listeners, routes and virtual hosts a proxy should hold, given its interests."""

from collections import Counter
from collections.abc import Iterable, Set
from itertools import filterfalse
from typing import Literal, NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import answers, names
from meshpass._internal.xds.on_demand.interests import Interests, PortHosts
from meshpass._internal.xds.on_demand.references import clusters_in, references_of
from meshpass._internal.xds.on_demand.source import Source
from meshpass._internal.xds.resource import Resource

_NONE: frozenset[str] = frozenset()
_MOST_SHARED_ROUTES = 8192  # a client could name 65,535
_LARGEST_COPIED_LISTENER = 16_384  # bytes; a larger one is not worth a copy for each address


class Wanted(NamedTuple):
    """A resource, and the clusters that must be warm before Envoy gets it."""

    resource: Resource
    needs: frozenset[str] = _NONE


class Loaded(NamedTuple):
    """One name that a proxy has asked for, as operators see it."""

    name: str
    kind: Literal["host", "address", "cluster"]
    is_known: bool  # it is a service's own name or address
    is_dormant: bool  # an unused address keeps its listener
    since: float  # when it was first asked for on this stream
    clusters: frozenset[str] = _NONE
    mirrors: frozenset[str] = _NONE


class Plan:
    """The resources for a proxy's interests. Making it turns ports with too many names whole.

    What was asked for by name comes with its clusters. What is sent whole has Envoy fetch them.
    """

    def __init__(self, interests: Interests, source: Source, subscribed_routes: Set[str]) -> None:
        self._interests, self._source = interests, source
        self.listeners: dict[str, Wanted] = {}
        self.routes: dict[str, Wanted] = {}
        self.hosts: dict[str, Wanted] = {}
        self.clusters = {*source.required_clusters, *interests.clusters}
        # Wildcard listeners that would take the connections of others that are not yet active.
        self.last_listeners: set[str] = set()
        self.loaded: list[Loaded] = []
        self.fetchable: set[str] = set()  # clusters that may stay, though nothing asks for them
        shared = sorted(filter(names.is_shared_by_a_port, subscribed_routes))
        self.shared_routes = shared[:_MOST_SHARED_ROUTES]
        self._limit_unknown()
        self._find_dormant_addresses()
        dormant = self._add_listeners()
        fetchable = set(self.fetchable)
        for listener in dormant:
            self._add_listener(listener, brings_clusters=False)
        for name in subscribed_routes - {*shared[_MOST_SHARED_ROUTES:]}:
            self._add_routes(name, brings_clusters=False)
        self.fetchable = fetchable  # dormant listeners, and routes with none, keep no cluster
        for name in self.shared_routes:
            self._add_hosts(name, interests.routes[name])

    def _limit_unknown(self) -> None:
        """Envoy keeps each name for ever, and stops asking only when it has the port's default."""
        interests = self._interests
        interests.whole_ports |= self._source.whole_ports
        unknown: Counter[str | int] = Counter()
        for name in self.shared_routes:
            unknown[name] = self._unknown_in(name, interests.routes.setdefault(name, PortHosts()))
        for address in interests.addresses:
            port = address.port
            if port not in interests.whole_ports and not self._listener(address):
                unknown[port] += 1
                if unknown[port] > names.MOST_UNKNOWN or not self._is_worth_copying(address):
                    interests.whole_ports.add(port)
                    del unknown[port]
        total = unknown.total()
        for key, count in unknown.most_common():
            if total <= names.MOST_UNKNOWN:
                break
            total -= count
            if isinstance(key, int):
                interests.whole_ports.add(key)
            else:
                interests.routes[key].is_whole = True
                self._unknown_in(key, interests.routes[key])

    def _listener(self, address: Address) -> Resource | None:
        return self._source.find(type_urls.LISTENER, names.listener_name(address))

    def _unknown_in(self, routes: str, port: PortHosts) -> int:
        """A port that is whole has none, and remembers only the services that it has called."""
        port.is_whole |= routes in self._source.whole_routes
        known: dict[str, float] = {}
        for count, (host, since) in enumerate(port.hosts.items()):
            if count - len(known) > names.MOST_UNKNOWN:
                break
            if (match := self._source.virtual_host(routes, host)) and match.is_exact:
                known[host] = since
        if port.is_whole:
            port.hosts = known
        return 0 if port.is_whole else max(len(port.hosts), len(port.spellings)) - len(known)

    def _is_worth_copying(self, address: Address) -> bool:
        wildcard = self._listener(names.wildcard_over(address))
        is_small = wildcard is not None and len(wildcard.body.value) <= _LARGEST_COPIED_LISTENER
        return is_small and self._source.has_address_listeners(address.port)

    def _find_dormant_addresses(self) -> None:
        """A reconnecting Envoy holds a dormant address's listener, and none of its clusters."""
        interests = self._interests
        for address in interests.brought_addresses:
            if listener := self._listener(address):
                routes = references_of(listener).routes
                of_one_service = filterfalse(names.is_shared_by_a_port, routes)
                own = filter(None, (self._source.find(type_urls.ROUTES, x) for x in of_one_service))
                needed = _NONE.union(*(references_of(x).clusters for x in (listener, *own)))
                if needed and needed.isdisjoint(interests.brought_clusters):
                    interests.dormant_addresses.add(address)
        interests.brought_addresses = set()

    def _add_listeners(self) -> list[Resource]:
        """Returns the dormant ones, which it leaves out."""
        interests, dormant = self._interests, []
        for port in interests.whole_ports:
            self._add_whole_port(self._source.listeners_on(port))
        for address, since in list(interests.addresses.items()):
            if address.port in interests.whole_ports:
                own = self.listeners.get(names.listener_name(address))
                if not own or address.port in self._source.whole_ports:
                    del interests.addresses[address]
                    interests.dormant_addresses.discard(address)
                    continue
            found = self._listener(address)
            if found and address in interests.dormant_addresses:
                dormant.append(found)
                self.loaded.append(Loaded(str(address), "address", True, True, since))
                continue
            if found:
                self._add_listener(found, brings_clusters=True)
            elif wildcard := self._listener(names.wildcard_over(address)):
                self._add_listener(answers.listener_at(wildcard, address), brings_clusters=False)
            self._note(str(address), "address", since, found, is_known=bool(found))
        interests.whole_ports &= {int(name.rpartition("_")[2]) for name in self.listeners}
        for item in self._source.own(type_urls.LISTENER).resources.values():
            self._add_listener(item, brings_clusters=True)
        return dormant

    def _add_whole_port(self, listeners: Iterable[Resource]) -> None:
        wildcards, has_others = set(), False
        for item in listeners:
            self._add_listener(item, brings_clusters=False)
            if item.name.startswith(("0.0.0.0_", "::_")):
                wildcards.add(item.name)
            else:
                has_others = True
        if has_others:
            self.last_listeners |= wildcards

    def _add_listener(self, listener: Resource, *, brings_clusters: bool) -> None:
        references = references_of(listener)
        self.listeners[listener.name] = self._wanted(listener, brings_clusters=brings_clusters)
        for name in references.routes:
            self._add_routes(name, brings_clusters=brings_clusters)

    def _add_routes(self, name: str, *, brings_clusters: bool) -> None:
        if name in self.routes and (self.routes[name].needs or not brings_clusters):
            return
        if own := self._source.own(type_urls.ROUTES).resources.get(name):
            self.routes[name] = self._wanted(own, brings_clusters=True)
        elif names.is_shared_by_a_port(name):
            port = self._interests.routes.get(name)
            is_alternate = port is not None and port.is_alternate
            self.routes[name] = Wanted(answers.empty_routes(name, is_alternate=is_alternate))
        elif found := self._source.find(type_urls.ROUTES, name):
            wanted = self._wanted(found, brings_clusters=brings_clusters)
            if brings_clusters and not self._all_exist(wanted.needs):
                wanted = wanted._replace(resource=answers.routes_not_fetching(found))
            self.routes[name] = wanted

    def _add_hosts(self, routes: str, port: PortHosts) -> None:
        if port.is_whole:
            for full in self._source.virtual_hosts(routes):
                item = answers.host_of_whole(full, routes)
                self.hosts[item.name] = Wanted(item)
                self._wanted(full, brings_clusters=False)
        for host, since in port.hosts.items():
            match = self._source.virtual_host(routes, host)
            if match is None:
                continue
            needs = clusters_in(match.resource)
            self._note(f"{routes}/{host}", "host", since, match.resource, is_known=match.is_exact)
            self.clusters |= needs
            if not port.is_whole:
                fetches = self._all_exist(needs)
                item = answers.host_alone(match.resource, routes, host, fetches=fetches)
                self.hosts[item.name] = Wanted(item, needs)

    def _wanted(self, resource: Resource, *, brings_clusters: bool) -> Wanted:
        clusters, mirrors, _ = references_of(resource)
        self.clusters |= mirrors
        (self.clusters if brings_clusters else self.fetchable).update(clusters)
        return Wanted(resource, clusters | mirrors if brings_clusters else _NONE)

    def _all_exist(self, clusters: Iterable[str]) -> bool:
        return all(self._source.find(type_urls.CLUSTER, name) for name in clusters)

    def _note(
        self,
        name: str,
        kind: Literal["host", "address"],
        since: float,
        resource: Resource | None,
        *,
        is_known: bool,
    ) -> None:
        clusters = mirrors = _NONE
        if resource:
            clusters, mirrors, routes = references_of(resource)
            for found in (
                references_of(self.routes[x].resource) for x in routes & self.routes.keys()
            ):
                clusters, mirrors = clusters | found.clusters, mirrors | found.mirrors
        self.loaded.append(Loaded(name, kind, is_known, False, since, clusters, mirrors))
