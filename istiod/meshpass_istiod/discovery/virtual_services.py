"""Which VirtualServices hold for a proxy."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from meshpass_istiod.config.fields import host_matches, is_exported
from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.config.resources import Config, ConfigResource
from meshpass_istiod.config.route_matches import MESH
from meshpass_istiod.config.routing import VirtualService
from meshpass_istiod.config.sidecar import Egress
from meshpass_istiod.discovery.route_book import Delegates, RouteBook, delegate_key, route_book


class Shelf:
    """The VirtualServices that one egress imports, in order of precedence."""

    def __init__(self, books: list[RouteBook]) -> None:
        self.books = books
        self._by_host: dict[str, list[RouteBook]] = {}
        for book in books:
            for host in book.hosts:
                self._by_host.setdefault(host, []).append(book)
        self._has_wildcards = any(host.startswith("*") for host in self._by_host)

    def wildcards_over(self, host: str) -> list[str]:
        """Those in use, the most specific first."""
        if not self._has_wildcards:
            return []
        labels = host.split(".")
        patterns = (".".join(["*", *labels[start:]]) for start in range(1, len(labels) + 1))
        return [pattern for pattern in patterns if pattern in self._by_host]

    def for_requests_to(self, host: str) -> Sequence[RouteBook]:
        """Those that name it, or else the one with the most specific wildcard."""
        if (books := self._by_host.get(host, ())) or not self._has_wildcards:
            return books
        wildcards = self.wildcards_over(host)
        return self._by_host[wildcards[0]][:1] if wildcards else ()

    def for_connections_to(self, host: str) -> Sequence[RouteBook]:
        """Here a name does not outrank a wildcard."""
        if not self._connection_ranks:
            return ()
        names = [host, *self.wildcards_over(host)]
        if host.startswith("*"):
            names += [name for name in self._by_host if host_matches(host, name)]
        found = {book for name in names for book in self._by_host.get(name, ())}
        ranks = self._connection_ranks
        return sorted((book for book in found if book in ranks), key=ranks.__getitem__)

    @cached_property
    def destination_hosts(self) -> frozenset[str]:
        return frozenset(host for book in self.books for host in book.destination_hosts)

    @cached_property
    def _connection_ranks(self) -> dict[RouteBook, int]:
        return {book: rank for rank, book in enumerate(self.books) if book.tcp or book.tls}


class VirtualServices:
    def __init__(self, config: Config, mesh: MeshConfig, domain: str) -> None:
        self._default_export = mesh.default_virtual_service_export_to
        resources = config.all(VirtualService)
        self._delegates = {item.key: item.spec for item in resources if not item.spec.hosts}
        self._books = [
            (route_book(item, self._delegates_of(item), domain), self._exports(item.spec))
            for item in resources
            if item.spec.hosts
        ]
        self.warnings = [item for book, _ in self._books for item in book.warnings]
        # Of a client, that any route depends on.
        self.label_keys = frozenset(
            key for book, _ in self._books if MESH in book.gateways for key in book.label_keys
        )
        self._shelves: dict[tuple[str, tuple[str, ...]], Shelf] = {}

    def visible(self, namespace: str, gateway: str) -> list[RouteBook]:
        """Its own private ones, those exported to it by name, then the public: oldest first."""
        found = [
            (book, exports)
            for book, exports in self._books
            if gateway in book.gateways and is_exported(exports, book.namespace, namespace)
        ]
        found.sort(key=lambda item: 2 if "*" in item[1] else item[0].namespace != namespace)
        return [book for book, _ in found]

    def imported(self, namespace: str, egress: Egress) -> Shelf:
        key = (namespace, egress.hosts)
        if key not in self._shelves:
            books = self.visible(namespace, MESH)
            if "*/*" not in egress.hosts:
                named = {name.lower() for name in egress.namespaces(namespace)}
                near = (book for book in books if book.namespace in named or "*" in named)
                books = [book for book in near if _is_imported(book, egress, namespace)]
            self._shelves[key] = Shelf(books)
        return self._shelves[key]

    def destination_hosts(self, namespace: str, egress: Egress) -> Iterable[str]:
        """Where the routes that this egress imports lead. The proxy needs those services too."""
        return self.imported(namespace, egress).destination_hosts

    def _exports(self, spec: VirtualService) -> tuple[str, ...]:
        return spec.export_to or self._default_export

    def _delegates_of(self, root: ConfigResource[VirtualService]) -> Delegates:
        return {
            key: spec
            for route in root.spec.http
            if (key := delegate_key(root.key, route))
            and (spec := self._delegates.get(key))
            and is_exported(self._exports(spec), key.namespace, root.key.namespace)
        }


def _is_imported(book: RouteBook, egress: Egress, own_namespace: str) -> bool:
    """Unlike a service, a wildcard is also imported by any name under it."""
    scopes = ("*", book.namespace, *(["."] if book.namespace == own_namespace else []))
    entries = (entry.lower().partition("/") for entry in egress.hosts)
    return any(
        host_matches(pattern, host) or host_matches(host, pattern)
        for scope, _, pattern in entries
        if scope in scopes
        for host in book.hosts
    )
