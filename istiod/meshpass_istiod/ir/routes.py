"""Plans for HTTP routes."""

from typing import NamedTuple

from meshpass_istiod.config.destination_rule.balancing import ConsistentHash
from meshpass_istiod.config.virtual_service.actions import Retries, Rewrite
from meshpass_istiod.config.virtual_service.matches import HttpMatch
from meshpass_istiod.config.virtual_service.spec import Destination, HttpRoute

DEFAULT_PORTS = {"http": 80, "https": 443}


class ServiceBackend(Destination, frozen=True, kw_only=True):
    """A destination that a Gateway API route names, with the namespace that it belongs to."""

    namespace: str
    is_confined: bool = False  # it may not lead to another namespace's part of the mesh
    is_hostname: bool = False  # it is any service with that host, and `namespace` is the route's
    port_name: str = ""  # an Ingress may give this in place of the port


class Precedence(NamedTuple):
    """The Gateway API's order among the rules for one host. The lowest is tried first."""

    specificity: tuple[int, ...]
    created: float
    route: str  # its namespace/name
    position: int  # among the matches of that route


class GatewayApiOptions(NamedTuple):
    """What a rule of an HTTPRoute or a GRPCRoute says that a VirtualService's cannot."""

    precedence: Precedence
    matches_segments: bool = False  # its prefix /a takes /a and /a/b, and not /ab
    redirect_path: Rewrite | None = None  # makes a redirect's path from the request's
    is_grpc: bool = False  # a missing backend gives UNAVAILABLE, and not status 500
    is_challenge: bool = False  # of ACME, which must be answered before the host has a certificate


class RouteRule:
    """One match of an HTTP route, together with that route.

    It hashes by identity, which is quick however large the route is.
    """

    def __init__(
        self, route: HttpRoute, match: HttpMatch, options: GatewayApiOptions | None = None
    ) -> None:
        self.route = route
        self.match = match
        self.options = options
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
