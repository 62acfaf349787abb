"""The mesh's names: which ones a name table answers to, and with what addresses."""

import json
import socket
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._proto.name_table_pb2 import NameTable

log = get_logger("dns")

_KUBERNETES = "Kubernetes"

Addresses = tuple[bytes, ...]  # packed: 4 bytes for IPv4, 16 for IPv6


class Home(NamedTuple):
    """The proxy's place in the cluster, which decides the short names that it answers."""

    namespace: str
    domain: str  # as in `shop.svc.cluster.local`
    search_domain: str


class NameMatch(NamedTuple):
    addresses: Addresses
    appended_labels: int  # of the search domain, if the name is known only without it


class NameTableIndex:
    """Looks up the addresses of a mesh's name in istiod's name table."""

    def __init__(self, serialised: bytes, home: Home) -> None:
        self._serialised = serialised  # smaller than the parsed message
        self._home = home
        self._cluster_domain = _canonical(home.domain).removeprefix(f"{home.namespace}.")
        self._addresses: dict[str, Addresses] = {}
        try:
            table = NameTable.FromString(serialised).table
        except DecodeError:
            raise MeshpassError("the name table is not a valid NameTable message") from None
        faulty = []
        # Sorted, so that every proxy settles a clash of short forms in the same way.
        for host in sorted(table):
            entry = table[host]
            addresses = tuple(dict.fromkeys(_packed(entry.ips)))
            if len(addresses) < len(set(entry.ips)):
                faulty.append(host)
            if addresses:
                self._addresses[_canonical(host)] = addresses
                for name in self._short_forms(host, entry):
                    self._addresses.setdefault(name, addresses)
        self._addresses.pop("", None)  # an entry with no name must not claim the root
        if faulty:
            log.warning(
                "left out bad addresses of %d name(s), such as %.253s", len(faulty), faulty[0]
            )

    def find(self, name: str) -> NameMatch | None:
        """`name` has no final dot. A name in the table comes before any wildcard."""
        name, search = name.lower(), self._home.search_domain
        if addresses := self._addresses.get(name):
            return NameMatch(addresses, 0)
        if search and name.endswith(f".{search}"):
            bare = name.removesuffix(f".{search}")
            if addresses := self._addresses.get(bare) or self._closest_wildcard(bare):
                return NameMatch(addresses, search.count(".") + 1)
        addresses = self._closest_wildcard(name)
        return NameMatch(addresses, 0) if addresses else None

    def as_json(self) -> str:
        """Returns the table as it came, and each name that is served, with a final dot."""
        table = MessageToDict(NameTable.FromString(self._serialised)).get("table", {})
        for name, addresses in self._addresses.items():
            ips = [_unpacked(address) for address in addresses]
            table.setdefault(f"{name}.", {"ips": ips, "registry": _KUBERNETES})
        return json.dumps({"table": table} if table else {}, sort_keys=True)

    def _closest_wildcard(self, name: str) -> Addresses | None:
        while name := name.partition(".")[2]:
            if addresses := self._addresses.get(f"*.{name}"):
                return addresses
        return None

    def _short_forms(self, host: str, entry: NameTable.NameInfo) -> Iterator[str]:
        # Another cluster's `name.namespace` would clash with this one's.
        domain = self._cluster_domain
        if entry.registry != _KUBERNETES or not _canonical(host).endswith(f".{domain}"):
            return
        yield from map(_canonical, entry.alt_hosts)
        name, namespace = entry.shortname.lower(), entry.namespace.lower()
        if name and namespace:
            yield f"{name}.{namespace}"
            yield f"{name}.{namespace}.{domain.partition('.')[0]}"
            if namespace == self._home.namespace:
                yield name


def _canonical(name: str) -> str:
    return name.lower().removesuffix(".")


def _packed(ips: Iterable[str]) -> Iterator[bytes]:
    for ip in ips:
        try:
            yield socket.inet_pton(socket.AF_INET6 if ":" in ip else socket.AF_INET, ip)
        except (OSError, ValueError):
            continue


def _unpacked(address: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(address) == 4 else socket.AF_INET6, address)
