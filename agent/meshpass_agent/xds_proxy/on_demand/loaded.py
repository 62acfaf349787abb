"""Reads from the store which hosts, addresses and clusters Envoy has loaded on demand."""

from typing import TYPE_CHECKING, NamedTuple, Self

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names

if TYPE_CHECKING:
    from meshpass_agent.xds_proxy.offline.database import Database

_EMPTY = b"meshpass|empty;"  # the statistics of a cluster that stands in for a deleted one


class LoadedResources(NamedTuple):
    """The resources that were loaded one at a time, by name, and the ports that were sent whole."""

    hosts: dict[str, bytes]  # without the dormant ones
    listeners: dict[str, bytes]
    routes: dict[str, bytes]  # each of one service's address
    whole_routes: set[str]
    whole_ports: set[int]

    @classmethod
    def of(cls, database: "Database") -> Self:
        hosts = database.load(type_urls.VIRTUAL_HOST)
        listeners = database.load(type_urls.LISTENER)
        routes = {x for x, host in map(names.host_in, hosts) if host == names.CATCH_ALL}
        addresses = {name: found for name in listeners if (found := names.address_in(name))}
        ports = {item.port for item in addresses.values() if names.is_wildcard(item)}
        return cls(
            {
                name: body
                for name, body in hosts.items()
                if name.partition("/")[0] not in routes
                and not (name.endswith(names.PLACEHOLDER) or names.WAKE.encode() in body)
            },
            {name: listeners[name] for name, item in addresses.items() if item.port not in ports},
            {
                name: body
                for name, body in database.load(type_urls.ROUTES).items()
                if not names.is_shared_by_a_port(name)
            },
            routes,
            ports,
        )


def was_on_demand(database: "Database") -> bool:
    return database.get(type_urls.CLUSTER, names.MARKER) is not None


def names_to_preload(database: "Database") -> dict[str, list[str]]:
    """Returns, by type, the names of the services that the last Envoy had loaded.

    Unknown hosts are left out, or they would add up from one run to the next.
    """
    if not was_on_demand(database):
        return {}
    loaded, prefix = LoadedResources.of(database), names.SERVICE_CLUSTER
    referrers = b"".join(
        [*loaded.hosts.values(), *loaded.listeners.values(), *loaded.routes.values()]
    )
    return {
        type_urls.VIRTUAL_HOST: [x for x, body in loaded.hosts.items() if prefix.encode() in body],
        type_urls.LISTENER: [*loaded.listeners],
        # The others come with their hosts and listeners, and can then be dropped with them.
        type_urls.CLUSTER: [
            name
            for name, body in database.load(type_urls.CLUSTER).items()
            if name.startswith(prefix) and name.encode() not in referrers and _EMPTY not in body
        ],
    }
