"""Plans for HTTP routes."""

from typing import NamedTuple

from meshpass_istiod.config.destination_rule.balancing import ConsistentHash
from meshpass_istiod.config.virtual_service.actions import Retries
from meshpass_istiod.config.virtual_service.matches import HttpMatch
from meshpass_istiod.config.virtual_service.spec import HttpRoute


class RouteRule:
    """One match of a VirtualService's HTTP route, together with that route.

    It hashes by identity, which is quick however large the route is.
    """

    def __init__(self, route: HttpRoute, match: HttpMatch) -> None:
        self.route = route
        self.match = match
        self.destinations = tuple(
            [weighted.destination for weighted in route.route]
            + [mirror.destination for mirror in route.mirrors]
        )


class Backend(NamedTuple):
    """The cluster and hash policy that a route destination resolves to for one proxy."""

    cluster: str
    hashing: ConsistentHash | None = None
    translates_grpc_web: bool = False  # as a service's default route
    retries: Retries | None = None  # the mesh's, for a route that has none of its own


class Routing(NamedTuple):
    """A VirtualService's HTTP rules, resolved for one proxy and port."""

    rules: tuple[RouteRule, ...]
    backends: tuple[Backend, ...]  # one for each destination of each rule, in order
    port: int
    scheme: str = "http"
    translates_grpc_web: bool = False


def as_domain(host: str) -> str:
    """Writes a host as a virtual host's domain, which has brackets round an IPv6 address."""
    return f"[{host.lower()}]" if ":" in host else host
