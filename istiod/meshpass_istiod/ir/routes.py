"""Plans for HTTP routes."""

from typing import NamedTuple

from meshpass_istiod.config.destination_rule.balancing import ConsistentHash
from meshpass_istiod.config.virtual_service.matches import HttpMatch
from meshpass_istiod.config.virtual_service.spec import HttpRoute


class RouteRule:
    """One match and its route. It hashes by identity, which is quick however large it is."""

    def __init__(self, route: HttpRoute, match: HttpMatch) -> None:
        self.route = route
        self.match = match
        self.destinations = tuple(
            [weighted.destination for weighted in route.route]
            + [mirror.destination for mirror in route.mirrors]
        )


class Backend(NamedTuple):
    """What a destination comes to, for one proxy and port."""

    cluster: str
    hashing: ConsistentHash | None = None


class Routing(NamedTuple):
    """A VirtualService's routes, for one proxy and port."""

    rules: tuple[RouteRule, ...]
    backends: tuple[Backend, ...]  # one for each destination of each choice, in order
    port: int
    scheme: str = "http"


def as_domain(host: str) -> str:
    return f"[{host.lower()}]" if ":" in host else host
