"""Which VirtualServices hold for a proxy."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from meshpass_istiod.config.fields import host_matches, is_exported
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config, ConfigResource
from meshpass_istiod.config.sidecar import Egress
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.routes.resolved import (
    Delegates,
    ResolvedVirtualService,
    delegate_key,
    resolve_virtual_service,
)

Exported = tuple[ResolvedVirtualService, tuple[str, ...]]  # with its exportTo


class VirtualServiceIndex:
    """The VirtualServices that one egress imports, in order of precedence."""

    def __init__(self, books: list[ResolvedVirtualService]) -> None:
        self.books = books
        self._by_host: dict[str, list[ResolvedVirtualService]] = {}
        for book in books:
            for host in book.hosts:
                self._by_host.setdefault(host, []).append(book)
        self._has_wildcards = any(host.startswith("*") for host in self._by_host)
        self._connection_ranks = {
            book: rank for rank, book in enumerate(books) if book.tcp or book.tls
        }
        self._allows: Callable[[str, str], bool] = lambda namespace, host: True

    def limited_by(self, allows: Callable[[str, str], bool]) -> Self:
        """`allows` says whether a namespace may route a host. The indexes stay shared."""
        shelf = copy.copy(self)
        shelf._allows = allows
        return shelf

    def hosts_of(self, book: ResolvedVirtualService) -> list[str]:
        """Those that it may route."""
        return [host for host in book.hosts if self._allows(book.namespace, host)]

    def wildcards_over(self, host: str) -> list[str]:
        """Those in use, the most specific first."""
        if not self._has_wildcards:
            return []
        return [pattern for pattern in wildcards_over(host) if pattern in self._by_host]

    def for_requests_to(self, host: str) -> Sequence[ResolvedVirtualService]:
        """Those that name it, or else the one with the most specific wildcard."""
        if host in self._by_host and (books := self._allowed(self._by_host[host], host)):
            return books
        for wildcard in self.wildcards_over(host) if self._has_wildcards else ():
            for book in self._by_host[wildcard]:
                if self._allows(book.namespace, host):
                    return [book]
        return ()

    def for_connections_to(self, host: str) -> Sequence[ResolvedVirtualService]:
        """Here a name does not outrank a wildcard."""
        if not self._connection_ranks:
            return ()
        names = [host, *self.wildcards_over(host)]
        if host.startswith("*"):
            names += [name for name in self._by_host if host_matches(host, name)]
        ranks = self._connection_ranks
        found = {
            book
            for name in names
            for book in self._by_host.get(name, ())
            if book in ranks and self._allows(book.namespace, name)
        }
        return sorted(self._allowed(found, host), key=ranks.__getitem__)

    def destination_hosts(self) -> set[str]:
        """Where these routes lead. The proxy needs those services too."""
        used = (book for book in self.books if self.hosts_of(book))
        return {host for book in used for host in book.destination_hosts}

    def _allowed(
        self, books: Iterable[ResolvedVirtualService], host: str
    ) -> list[ResolvedVirtualService]:
        return [book for book in books if self._allows(book.namespace, host)]


class VirtualServices:
    def __init__(self, config: Config, mesh: MeshConfig, domain: str) -> None:
        self._default_export = mesh.default_virtual_service_export_to
        resources = config.all(VirtualService)
        self._delegates = {item.key: item.spec for item in resources if not item.spec.hosts}
        self._books = [
            (
                resolve_virtual_service(item, self._delegates_of(item), domain),
                self._exports(item.spec),
            )
            for item in resources
            if item.spec.hosts
        ]
        self.created = {item.key: item.created for item in resources}
        self._by_gateway: dict[str, list[Exported]] = {}
        for book, exports in self._books:
            for gateway in book.gateways:
                self._by_gateway.setdefault(gateway, []).append((book, exports))
        self.warnings = [item for book, _ in self._books for item in book.warnings]
        # Of a client, that any route depends on.
        self.label_keys = frozenset(
            key for book, _ in self._books if MESH in book.gateways for key in book.label_keys
        )
        self._shelves: dict[tuple[str, tuple[str, ...]], VirtualServiceIndex] = {}

    def bound_to(self, gateway: str) -> Sequence[Exported]:
        """Oldest first."""
        return self._by_gateway.get(gateway, ())

    def visible(self, namespace: str, gateway: str) -> list[ResolvedVirtualService]:
        """Its own private ones, those exported to it by name, then the public: oldest first."""
        found = [
            (book, exports)
            for book, exports in self.bound_to(gateway)
            if is_exported(exports, book.namespace, namespace)
        ]
        found.sort(key=lambda item: 2 if "*" in item[1] else item[0].namespace != namespace)
        return [book for book, _ in found]

    def imported(self, namespace: str, egress: Egress) -> VirtualServiceIndex:
        key = (namespace, egress.hosts)
        if key not in self._shelves:
            books = self.visible(namespace, MESH)
            if "*/*" not in egress.hosts:
                named = {name.lower() for name in egress.namespaces(namespace)}
                near = (book for book in books if book.namespace in named or "*" in named)
                books = [book for book in near if _is_imported(book, egress, namespace)]
            self._shelves[key] = VirtualServiceIndex(books)
        return self._shelves[key]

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


def _is_imported(book: ResolvedVirtualService, egress: Egress, own_namespace: str) -> bool:
    """Unlike a service, a wildcard is also imported by any name under it."""
    scopes = ("*", book.namespace, *(["."] if book.namespace == own_namespace else []))
    entries = (entry.lower().partition("/") for entry in egress.hosts)
    return any(
        host_matches(pattern, host) or host_matches(host, pattern)
        for scope, _, pattern in entries
        if scope in scopes
        for host in book.hosts
    )
