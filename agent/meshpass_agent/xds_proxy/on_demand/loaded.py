"""Reads from the store which hosts, addresses and clusters Envoy has loaded on demand."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Self

from meshpass._internal.xds import scope_copy, type_urls
from meshpass._internal.xds.on_demand import names
from meshpass_agent.xds_proxy.offline.recording import Change

if TYPE_CHECKING:
    from meshpass_agent.xds_proxy.offline.database import Database

_EMPTY = b"meshpass|empty;"  # the statistics of a cluster that stands in for a deleted one
_CALLED = "called "  # then a type, a space and a name


class LoadedResources(NamedTuple):
    """The resources that were loaded one at a time, by name, and the ports that were sent whole."""

    hosts: dict[str, bytes]
    listeners: dict[str, bytes]  # each with its own routes, if Envoy holds a service that they name
    whole_routes: set[str]
    whole_ports: set[int]

    @classmethod
    def of(cls, database: "Database") -> Self:
        hosts = database.load(type_urls.VIRTUAL_HOST)
        listeners = database.load(type_urls.LISTENER)
        routes = {x for x, host in map(names.host_in, hosts) if host == names.CATCH_ALL}
        addresses = {name: found for name in listeners if (found := names.address_in(name))}
        ports = {item.port for item in addresses.values() if names.is_wildcard(item)}
        own_routes = {
            name.encode(): body
            for name, body in database.load(type_urls.ROUTES).items()
            if not names.is_shared_by_a_port(name)
        }
        with_routes = {
            name: b"".join([body, *(item for key, item in own_routes.items() if key in body)])
            for name, body in listeners.items()
            if name in addresses and addresses[name].port not in ports
        }
        clusters = [
            name.encode()
            for name in database.sizes(type_urls.CLUSTER)
            if name.startswith(names.SERVICE_CLUSTER)
        ]
        return cls(
            {
                name: body
                for name, body in hosts.items()
                if name.partition("/")[0] not in routes and name.endswith(names.LOADED)
            },
            {name: body for name, body in with_routes.items() if any(x in body for x in clusters)},
            routes,
            ports,
        )


def was_on_demand(database: "Database") -> bool:
    return database.get(type_urls.CLUSTER, names.MARKER) is not None


def names_to_preload(database: "Database") -> dict[str, list[str]]:
    """Returns, by type, the names of the services that the last Envoy had loaded.

    Unknown hosts and addresses are left out, or they would add up from one run to the next.
    """
    if not was_on_demand(database):
        return {}
    loaded, prefix = LoadedResources.of(database), names.SERVICE_CLUSTER
    referrers = b"".join([*loaded.hosts.values(), *loaded.listeners.values()])
    found = {
        type_urls.VIRTUAL_HOST: [
            x.removesuffix(names.LOADED)
            for x, body in loaded.hosts.items()
            if prefix.encode() in body
        ],
        type_urls.LISTENER: [*loaded.listeners],
        # The others come with their hosts and listeners, and can then be dropped with them.
        type_urls.CLUSTER: [
            name
            for name, body in database.load(type_urls.CLUSTER).items()
            if name.startswith(prefix) and name.encode() not in referrers and _EMPTY not in body
        ],
    }
    for row in database.sizes(scope_copy.TYPE_URL):
        if row.startswith(_CALLED):
            _, type_url, name = row.split(" ", 2)
            found[type_url].append(name)
    return found


def note_called(database: "Database", called: Iterable[tuple[str, str]]) -> None:
    """Stores the types and names that the copy has answered.

    They are rows of the copy, so its next manifest deletes them. By then discovery is back, and
    sends their resources.
    """
    rows = {f"{_CALLED}{type_url} {name}": b"" for type_url, name in called}
    database.save([Change(scope_copy.TYPE_URL, rows, (), None)], {}, create=False)
