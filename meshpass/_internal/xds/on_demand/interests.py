"""What one proxy has asked for. On a new stream, Envoy's first requests tell all of it again."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from meshpass._internal.addresses import Address
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.resource import VERSION_SUFFIX
from meshpass._internal.xds.subscription import Request

MOST_NAMES = 20_000  # of each kind, whatever a client sends
_LONGEST_HOST = 260


@dataclass(slots=True)
class PortHosts:
    """The hosts that were asked for in one port's routes.

    Envoy never asks twice for a name on one VHDS subscription, so a removed host would be lost for
    good. The subscription is therefore renewed first, which makes it forget all the port's names.
    """

    hosts: dict[str, float] = field(default_factory=dict)  # since when
    spellings: set[str] = field(default_factory=set)  # the names as Envoy waits for them
    is_whole: bool = False
    unused: set[str] = field(default_factory=set)  # hosts that go after the next renewal
    is_alternate: bool = False  # the form of its routes, which each renewal changes
    forgotten: set[str] | None = None  # spellings, during a renewal
    edition: int = 0  # grows when Envoy needs the same answers again

    def begin_renewal(self) -> None:
        self.is_alternate, self.forgotten = not self.is_alternate, set(self.spellings)
        self.edition += 1  # a new subscription waits for its first response

    def end_renewal(self) -> None:
        self.spellings -= self.forgotten or set()
        for host in self.unused - {names.host_in(name)[1] for name in self.spellings}:
            self.hosts.pop(host, None)
        self.unused, self.forgotten = set(), None


class Interests:
    """Reads a proxy's requests for hosts, addresses and clusters."""

    def __init__(self) -> None:
        self.routes: dict[str, PortHosts] = {}
        self.addresses: dict[Address, float] = {}
        # Their listeners stay, as removing one would drain a connection that has just arrived.
        self.dormant_addresses: set[Address] = set()
        self.brought_addresses: set[Address] = set()  # not yet known to be dormant or not
        self.whole_ports: set[int] = set()
        self.clusters: dict[str, float] = {}  # that Envoy named, and would never ask for again
        self.brought_clusters: frozenset[str] = frozenset()
        self.waiting: dict[str, Address] = {}  # by cluster
        self._started: set[str] = set()
        self._host_names = 0

    def take(self, request: Request, now: float) -> None:
        """Takes a request for clusters, listeners or virtual hosts."""
        type_url = request.type_url
        is_first = type_url not in self._started
        self._started.add(type_url)
        held = request.initial_resource_versions if is_first else {}
        added, dropped = request.resource_names_subscribe, request.resource_names_unsubscribe
        if type_url == type_urls.CLUSTER:
            self._take_clusters(added, now, is_first=is_first)
            self.brought_clusters = frozenset(held) if is_first else self.brought_clusters
        elif type_url == type_urls.LISTENER:
            self._take_held_listeners(held, now)
            self._take_listeners(added, dropped, now)
        else:
            self._take_held_hosts(held, now)
            self._take_hosts(added, dropped, now)

    def take_held_routes(self, held: Mapping[str, str]) -> None:
        for name, version in islice(held.items(), MOST_NAMES):
            if version.endswith(VERSION_SUFFIX) and names.is_shared_by_a_port(name):
                self.routes.setdefault(name, PortHosts()).is_alternate = True

    def remove_unused_hosts(self) -> bool:
        """Takes the next step, if there is one. Envoy must have accepted all that it was sent."""
        ports = [port for port in self.routes.values() if port.unused]
        for port in ports:
            if port.forgotten is None:
                port.begin_renewal()
            else:
                self._host_names -= len(port.forgotten)
                port.end_renewal()
        return bool(ports)

    def forget_routes(self, name: str) -> None:
        """Envoy has dropped these routes with their virtual hosts, and will ask anew."""
        if port := self.routes.pop(name, None):
            self._host_names -= len(port.spellings)

    def _take_clusters(self, added: Iterable[str], now: float, *, is_first: bool) -> None:
        for name in added:
            if len(self.waiting) + len(self.clusters) >= MOST_NAMES:
                return
            if name.startswith(names.SERVICE_CLUSTER):
                self.clusters.setdefault(name, now)
            elif name.startswith(names.RESUME) and (found := names.resumed_in(name)):
                address, _ = found
                if not is_first or names.may_still_hold(name, now):
                    self.addresses.setdefault(address, now)
                    self.dormant_addresses.discard(address)
                    self.waiting[name] = address

    def _take_held_listeners(self, held: Iterable[str], now: float) -> None:
        """The listeners of a port that is whole were not asked for, and bring no clusters."""
        self._take_listeners(held, (), now)
        if held:
            whole = self.whole_ports
            self.addresses = {
                key: at for key, at in self.addresses.items() if key.port not in whole
            }
            self.brought_addresses = self.addresses.keys() - self.waiting.values()

    def _take_listeners(self, added: Iterable[str], dropped: Iterable[str], now: float) -> None:
        for address in filter(None, map(names.address_in, added)):
            if len(self.addresses) + len(self.whole_ports) >= MOST_NAMES:
                break
            if names.is_wildcard(address):
                self.whole_ports.add(address.port)
            else:
                self.addresses.setdefault(address, now)
        if gone := set(filter(None, map(names.address_in, dropped))):
            self.dormant_addresses |= gone & self.addresses.keys()
            self.waiting = {name: key for name, key in self.waiting.items() if key not in gone}

    def _take_held_hosts(self, held: Collection[str], now: float) -> None:
        for name in islice(held, MOST_NAMES):
            routes, host = names.host_in(name)
            if names.is_shared_by_a_port(routes):
                port = self.routes.setdefault(routes, PortHosts())
                port.is_whole |= f"{routes}/{names.CATCH_ALL}" in held or len(held) > MOST_NAMES
                if _may_be_a_domain(host) and not port.is_whole:
                    port.hosts[host] = now

    def _take_hosts(self, added: Iterable[str], dropped: Iterable[str], now: float) -> None:
        for name in added:
            routes, host = names.host_in(name)
            is_full = routes not in self.routes and len(self.routes) >= MOST_NAMES
            if is_full or not names.is_shared_by_a_port(routes):
                continue
            port = self.routes.setdefault(routes, PortHosts())
            port.is_whole |= self._host_names >= MOST_NAMES or len(name) > 2 * _LONGEST_HOST
            port.is_whole |= not _may_be_a_domain(host)
            if self._host_names < MOST_NAMES and name not in port.spellings:
                self._host_names += 1
                port.spellings.add(name)
                if _may_be_a_domain(host):
                    port.hosts.setdefault(host, now)
            elif port.forgotten and name in port.forgotten:
                port.forgotten.remove(name)
                port.edition += 1
        for name in dropped:
            routes, host = names.host_in(name)
            if not (found := self.routes.get(routes)):
                continue
            if name.endswith(names.LOADED) and host in found.hosts:  # only the agent sends these
                found.unused.add(host)
            elif found.forgotten is not None and name in found.spellings:
                found.forgotten.add(name)


def _may_be_a_domain(host: str) -> bool:
    """A caller that sent `Host: *` must not get a wildcard, which would take services' requests."""
    return 0 < len(host) <= _LONGEST_HOST and "*" not in host and host != names.PLACEHOLDER
