"""Makes the entries of the agent's own responses in a handover, out of the whole configuration."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import answers, names
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.variants import DELTA
from meshpass._proto.routing_pb2 import Listener, RouteConfiguration


def hosts_in(responses: Iterable[Any], held: Set[str]) -> tuple[bytes, list[str]]:
    """Returns the whole hosts of the ports that have VHDS, and the held ones that they replace."""
    ports = {names.host_in(name)[0] for name in held}
    routes = {x.name: x for response in responses for x in response.resources if x.name in ports}
    hosts = [
        answers.host_of_whole.__wrapped__(Resource(host.name, host, type_urls.VIRTUAL_HOST), name)
        for name, item in routes.items()
        for host in RouteConfiguration.FromString(item.resource.value).virtual_hosts
    ]
    replaced = [
        name
        for name in held - {host.name for host in hosts}
        if names.host_in(name)[0] in routes and not name.endswith(names.PLACEHOLDER)
    ]
    return _entries(hosts), replaced


def answers_to(spellings: Mapping[str, Set[str]]) -> bytes:
    return _entries(answers.placeholder(x, frozenset(asked)) for x, asked in spellings.items())


def listener_stages(response: Any, socket: str) -> Iterator[bytes]:
    """Yields the listeners in groups, each of which must be active before the next is sent.

    A wildcard listener takes the connections of any other that is not active yet. A held connection
    that has no listener then goes where the new virtualOutbound would send it.
    """
    found = [(x, address) for x in response.resources if (address := names.address_in(x.name))]
    for wildcards in (False, True):
        if stage := [x for x, address in found if names.is_wildcard(address) is wildcards]:
            yield DELTA.response(resources=stage).SerializeToString()
    for item in response.resources:
        if item.name == "virtualOutbound":
            chains = Listener.FromString(item.resource.value).filter_chains
            yield answers.resume_listener(socket, chains).delta_entry


def clusters_for(waiting: Iterable[str], socket: str) -> bytes:
    return _entries(answers.resume_cluster(name, socket) for name in waiting)


def _entries(resources: Iterable[Resource]) -> bytes:
    return b"".join(item.delta_entry for item in resources)
