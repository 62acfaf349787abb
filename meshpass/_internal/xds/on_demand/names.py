"""The names by which Envoy asks for a virtual host or a listener, and the limits on them."""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address

from meshpass._internal.addresses import Address

# In a node's metadata. Its value is the path of the socket that held connections resume through.
METADATA = "MESHPASS_ON_DEMAND"
# An empty cluster, by which a reconnecting Envoy shows that it was served on demand.
MARKER = "meshpass|on-demand"
# Envoy holds a connection until a cluster with this prefix arrives. It never asks for a cluster
# twice, so the name ends with a time.
RESUME = "meshpass|resume|"  # then <address>:<port>|<time>
RESUME_STATS = "meshpass|resume;"  # the name that all resume clusters have in statistics
RESUME_LISTENER = "virtualResume"
SERVICE_CLUSTER = "outbound|"

FETCH_FILTER = "envoy.filters.http.on_demand"

CATCH_ALL = "*"
PLACEHOLDER = "~ answers"  # no Host header can have a space
LOADED = ": loaded"  # in a port's place
MOST_UNKNOWN = 200  # hosts and addresses of one proxy that name no service exactly
IDLE_SECONDS = 3600
HELD_SECONDS = 30  # after which Envoy gives up on a cluster that it has asked for
LARGEST_BODY = 2**20  # of a direct response, as in the full routes

_LONGEST_HELD_SECONDS = 300  # this allows for clocks that differ
_WILDCARDS = ("0.0.0.0", "::")


def host_in(name: str) -> tuple[str, str]:
    """Splits a VHDS name into its routes' name and its host, less any port as Envoy finds it."""
    routes, _, authority = name.partition("/")
    host, has_colon, port = authority.rpartition(":")
    return routes, host if has_colon and "]" not in port else authority


def loaded_host(routes: str, host: str) -> str:
    """Names one host's virtual host, as no Host header can.

    Envoy would not report it on a new stream, once it had unsubscribed from the same name.
    """
    return f"{routes}/{host}{LOADED}"


def domains_for(host: str) -> Iterator[str]:
    """Yields the domains that match a host, in the order in which Envoy tries them."""
    yield host
    while host := host.partition(".")[2]:
        yield f"*.{host}"
    yield CATCH_ALL


def is_shared_by_a_port(routes: str) -> bool:
    """Says whether these routes go by the Host header. The others are one service's."""
    return routes.isascii() and routes.isdigit() and len(routes) <= len("65535")


def listener_name(bind: Address) -> str:
    return f"{bind.host}_{bind.port}"


def address_in(listener: str) -> Address | None:
    """Returns the address that a listener is named for, if it is."""
    host, _, port = listener.rpartition("_")
    with suppress(ValueError):
        return Address(str(ip_address(host)), int(port))
    return None


def wildcard_over(address: Address) -> Address:
    return Address(_WILDCARDS[":" in address.host], address.port)


def is_wildcard(address: Address) -> bool:
    return address.host in _WILDCARDS


def resumed_in(cluster: str) -> tuple[Address, int] | None:
    """Returns the destination of a held connection, and when it began."""
    destination, _, began = cluster.removeprefix(RESUME).partition("|")
    with suppress(ValueError):
        host, port = Address.parse(destination)
        return Address(str(ip_address(host)), port), int(began)
    return None


def may_still_hold(cluster: str, now: float) -> bool:
    """Says whether a connection may wait for it. Envoy lists all that it has ever asked for."""
    found = resumed_in(cluster) if cluster.startswith(RESUME) else None
    return found is not None and now - _LONGEST_HELD_SECONDS < found[1]


def service_of(cluster: str) -> str:
    """Returns the host of a service's cluster."""
    return cluster.rpartition("|")[2]
