"""RDS for a gateway, where the VirtualServices and routes of one host are merged."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from envoy.config.route.v3 import route_components_pb2

from meshpass_istiod.ir.routes import Precedence, Routing, as_domain
from meshpass_istiod.xds.generators.fragments import Fields
from meshpass_istiod.xds.generators.routes.http_routes import TRANSLATING_GRPC_WEB, envoy_routes
from meshpass_istiod.xds.generators.routes.route_configurations import VirtualHost
from meshpass_istiod.xds.generators.sharing import shared

_MISDIRECTED = 421
_EVERY_PATH = ({"prefix": "/"}, {"prefix": ""}, {"safe_regex": {"regex": ".*"}})
# Envoy picks a request's filters by its first route, which it chooses before it reads any claim.
_UNROUTED_GRPC_WEB: Fields = {
    "match": {"prefix": "/"},
    "direct_response": {"status": 404},
    "typed_per_filter_config": TRANSLATING_GRPC_WEB,
}
_TO_HTTPS: Fields = {
    "match": {
        "prefix": "",
        "headers": [
            {
                "name": "x-forwarded-proto",
                "string_match": {"exact": "https"},
                "invert_match": True,
                "treat_missing_header_as_empty": True,
            }
        ],
    },
    "redirect": {"https_redirect": True},
}


class _RankedRoute(NamedTuple):
    precedence: Precedence
    encoded: bytes
    takes_everything: bool


class EncodedRoutes:
    """One VirtualService's routes, encoded once for all its hosts as parts of a virtual host.

    The rules of a Gateway API route are encoded one by one, as other routes' rules go between them.
    """

    __slots__ = (
        "__weakref__",
        "catch_all",
        "challenges",
        "has_catch_all",
        "ranked",
        "specific",
        "translates_grpc_web",
    )

    def __init__(self, routing: Routing) -> None:
        routes, challenges = [], []
        self.ranked: list[_RankedRoute] = []
        for rule, route in zip(routing.rules, envoy_routes(routing), strict=True):
            if rule.options and rule.options.is_challenge:
                challenges.append(route)
            elif rule.options:
                is_last = _takes_everything(route["match"])
                self.ranked.append(
                    _RankedRoute(rule.options.precedence, _encoded([route]), is_last)
                )
            else:
                routes.append(route)
        ends = (n for n, route in enumerate(routes) if _takes_everything(route["match"]))
        end = next(ends, len(routes))
        self.specific, self.catch_all = _encoded(routes[:end]), _encoded(routes[end : end + 1])
        self.has_catch_all = bool(self.catch_all) or any(x.takes_everything for x in self.ranked)
        self.challenges = _encoded(challenges) if challenges else b""
        self.translates_grpc_web = routing.translates_grpc_web


encoded_routes = shared(EncodedRoutes)


@shared
def gateway_host(
    host: str,
    port: int,
    routings: tuple[EncodedRoutes, ...],
    needs_tls: bool,
    fallbacks: tuple[tuple[EncodedRoutes, ...], ...] = (),
) -> VirtualHost:
    """Builds a virtual host. A catch-all route goes last, so it hides no later VirtualService.

    `fallbacks` has the Gateway API routes of each wildcard over the host, the narrowest first.
    """
    first = b"".join(item.challenges for item in routings)
    if first and needs_tls:  # `require_tls` would redirect the challenges too
        first, needs_tls = first + _encoded([_TO_HTTPS]), False
    message = route_components_pb2.VirtualHost(
        name=f"{host}:{port}",
        domains=[as_domain(host)],
        require_tls="ALL" if needs_tls else "NONE",
        include_request_attempt_count=True,
    )
    catch_all = next((item.catch_all for item in routings if item.catch_all), b"")
    ranked = _by_precedence([routings] if catch_all else [routings, *fallbacks])
    if not catch_all and any(item.translates_grpc_web for item in routings):
        catch_all = _encoded([_UNROUTED_GRPC_WEB])
    specific = (item.specific for item in routings)
    message.MergeFromString(b"".join([first, *specific, *ranked, catch_all]))
    return VirtualHost(message)


def _by_precedence(groups: Iterable[tuple[EncodedRoutes, ...]]) -> Iterator[bytes]:
    """Yields each group's routes in order, up to the first that leaves no request for the rest."""
    for routings in groups:
        routes = (route for item in routings for route in item.ranked)
        for route in sorted(routes, key=attrgetter("precedence")):
            yield route.encoded
            if route.takes_everything:
                return


@shared
def misdirected_host(hosts: tuple[str, ...]) -> VirtualHost:
    """Answers 421, so that a browser which reused another host's connection opens a new one."""
    route = {"match": {"prefix": "/"}, "direct_response": {"status": _MISDIRECTED}}
    return _alone(name="misdirected", domains=[*map(as_domain, hosts)], routes=[route])


def _encoded(routes: list[Fields]) -> bytes:
    return bytes(route_components_pb2.VirtualHost(routes=routes).SerializeToString())


def _takes_everything(match: Fields) -> bool:
    asked = {name: value for name, value in match.items() if value != []}
    asked.pop("case_sensitive", None)
    return asked in _EVERY_PATH


def _alone(**fields: object) -> VirtualHost:
    return VirtualHost(fields)
