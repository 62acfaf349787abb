"""Where the answers to a proxy's names come from."""

from collections.abc import Iterable, Set
from typing import NamedTuple, Protocol

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table


class Match(NamedTuple):
    """The virtual host that takes a host's requests."""

    resource: Resource
    is_exact: bool  # it lists the host itself, and not a wildcard over it


class Source(Protocol):
    """One proxy's full configuration, read a name at a time. A change needs a new source."""

    def own(self, type_url: str) -> Table:
        """Returns the clusters, listeners or routes that are always sent."""

    @property
    def required_clusters(self) -> Set[str]:
        """The clusters that the proxy calls by itself: its authorizer and collectors."""

    @property
    def whole_ports(self) -> Set[int]:
        """The ports whose listeners are all sent from the start."""

    @property
    def whole_routes(self) -> Set[str]:
        """The routes whose virtual hosts are all sent from the start."""

    def find(self, type_url: str, name: str) -> Resource | None:
        """Returns a cluster, an assignment, a listener, or the routes of one service's address."""

    def virtual_host(self, routes: str, host: str) -> Match | None: ...

    def virtual_hosts(self, routes: str) -> Iterable[Resource]:
        """Returns them all, each named by its first domain."""

    def listeners_on(self, port: int) -> Iterable[Resource]: ...

    def has_address_listeners(self, port: int) -> bool:
        """Says whether the port may have listeners besides its wildcard ones."""
