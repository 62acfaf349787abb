"""Answers names from what Envoy last acknowledged and, for the rest, from the copy of the scope."""

from collections.abc import Iterable, Set
from functools import lru_cache

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.on_demand.source import Match
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass._proto.routing_pb2 import VirtualHost
from meshpass_agent.xds_proxy.offline.database import Database
from meshpass_agent.xds_proxy.on_demand.loaded import LoadedResources
from meshpass_agent.xds_proxy.on_demand.stored_copy import CopyReader

_REMEMBERED = 4096  # the loader looks every loaded name up again at each new one
_STORED = (type_urls.CLUSTER, type_urls.ENDPOINTS, type_urls.LISTENER, type_urls.ROUTES)


class StoredSource:
    """A `Source` over the store. What Envoy acknowledged wins, as the copy may be older."""

    def __init__(self, database: Database, usable: Set[str]) -> None:
        """`usable` has the types whose stored resources are not too old."""
        self._database = database
        self._copy = CopyReader(database)
        self._loaded = LoadedResources.of(database)
        if type_urls.VIRTUAL_HOST not in usable:
            self._loaded = self._loaded._replace(hosts={}, whole_routes=set())
        self._stored = {
            url: _resources(url, database.load(url) if url in usable else {}) for url in _STORED
        }
        self.whole_ports, self.whole_routes = self._loaded.whole_ports, self._loaded.whole_routes
        # The store does not say which of its clusters are the authorizer's and the collectors'.
        self.required_clusters = {
            name
            for name in self._stored[type_urls.CLUSTER]
            if name.startswith(names.SERVICE_CLUSTER)
        }
        self._own = {
            url: Table({name: x for name, x in found.items() if self._is_own(url, name)})
            for url, found in self._stored.items()
        }
        self._from_copy = lru_cache(_REMEMBERED)(self._find_in_copy)
        self.virtual_hosts = lru_cache(None)(self._virtual_hosts)
        self.listeners_on = lru_cache(None)(self._listeners_on)
        self.has_address_listeners = lru_cache(_REMEMBERED)(self._has_address_listeners)

    def own(self, type_url: str) -> Table:
        return self._own[type_url]

    def find(self, type_url: str, name: str) -> Resource | None:
        return self._stored[type_url].get(name) or self._from_copy(type_url, name)

    def virtual_host(self, routes: str, host: str) -> Match | None:
        name, url = f"{routes}/{host}", type_urls.VIRTUAL_HOST
        if body := self._loaded.hosts.get(names.loaded_host(routes, host)):
            return Match(Resource(name, body, url), self._from_copy(url, name) is not None)
        for domain in names.domains_for(host):
            if found := self._from_copy(url, f"{routes}/{domain}"):
                return Match(found, domain == host)
        return None

    def _is_own(self, type_url: str, name: str) -> bool:
        if type_url == type_urls.CLUSTER:
            return not name.startswith((names.SERVICE_CLUSTER, names.RESUME))
        if type_url == type_urls.LISTENER:
            # The store does not say which of them the proxy binds, and would never ask for.
            address = names.address_in(name)
            return address is None or address.port not in self.whole_ports
        return type_url == type_urls.ROUTES and not names.is_shared_by_a_port(name)

    def _find_in_copy(self, type_url: str, key: str) -> Resource | None:
        entry = self._copy.find(type_url, key)
        return None if entry is None else Resource(entry.name, entry.body, type_url)

    def _virtual_hosts(self, routes: str) -> Iterable[Resource]:
        url, prefix = type_urls.VIRTUAL_HOST, f"{routes}/"
        if routes in self.whole_routes:
            return [
                Resource(name.removeprefix(prefix), body, url)
                for name, body in self._database.load(url).items()
                if name.startswith(prefix) and not name.endswith(names.PLACEHOLDER)
            ]
        return [
            _with_domains(entry.body, [key.removeprefix(prefix) for key in keys])
            for entry, keys in self._copy.family(url, routes)
        ]

    def _listeners_on(self, port: int) -> Iterable[Resource]:
        url = type_urls.LISTENER
        stored = {
            name: item
            for name, item in self._stored[url].items()
            if (address := names.address_in(name)) and address.port == port
        }
        if port in self.whole_ports:
            return [*stored.values()]
        entries = (entry for entry, _ in self._copy.family(url, str(port)))
        return [*(_resources(url, {x.name: x.body for x in entries}) | stored).values()]

    def _has_address_listeners(self, port: int) -> bool:
        entries = self._copy.family(type_urls.LISTENER, str(port))
        addresses = filter(None, (names.address_in(entry.name) for entry, _ in entries))
        return not all(map(names.is_wildcard, addresses))


def _resources(type_url: str, bodies: dict[str, bytes]) -> dict[str, Resource]:
    return {name: Resource(name, body, type_url) for name, body in bodies.items()}


def _with_domains(body: bytes, domains: list[str]) -> Resource:
    """Another layer may have some of its domains, and Envoy would reject the duplicates."""
    message = VirtualHost.FromString(body)
    own = message.domains[0].lower()
    message.domains[:] = sorted(domains, key=lambda domain: domain != own)
    return Resource(message.domains[0], message, type_urls.VIRTUAL_HOST)
