"""VirtualService: how requests are matched and where they go."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import msgspec

from meshpass_istiod.config import budget
from meshpass_istiod.config.common.headers import Headers
from meshpass_istiod.config.conversion import as_list, mappings_in
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath
from meshpass_istiod.config.fields import (
    Count,
    Model,
    PortSelector,
    WholePercent,
    check_duration,
    host_matches,
    is_host_as_written,
    is_ip,
    require,
    without_final_dot,
)
from meshpass_istiod.config.suggestions import nearest, respelled
from meshpass_istiod.config.virtual_service.actions import (
    CorsPolicy,
    DirectResponse,
    Fault,
    Percent,
    Redirect,
    Retries,
    Rewrite,
)
from meshpass_istiod.config.virtual_service.matches import (
    MESH,
    HttpMatch,
    TcpMatch,
    TlsMatch,
    require_gateways,
)

_MOST_HOST_ROUTES = 100_000  # each host gets a copy of every route
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?")


class Destination(Model, frozen=True):
    host: str
    subset: str = ""
    port: PortSelector | None = None

    def __post_init__(self) -> None:
        require(
            is_host_as_written(self.host) and self.host != "*",
            "host",
            f"{self.host!r} is not a host",
        )
        is_name = not self.subset or _NAME.fullmatch(self.subset)
        require(is_name, "subset", f"{self.subset!r} is not a subset's name")


class RouteDestination(Model, frozen=True):
    """One destination's part of a route's traffic."""

    destination: Destination
    weight: Count = 0


class HttpRouteDestination(RouteDestination, frozen=True):
    headers: Headers = Headers()


def _require_weights(destinations: tuple[RouteDestination, ...]) -> None:
    total = sum(destination.weight for destination in destinations)
    require(total or len(destinations) < 2, "route", "with several destinations, give them weights")
    require(total < 2**32, "route", "the weights must add up to less than 2^32")


class Mirror(Model, frozen=True):
    destination: Destination
    percentage: Percent = Percent(value=100)


class Delegate(Model, frozen=True):
    name: str
    namespace: str = ""


class HttpRoute(Model, frozen=True):
    """One HTTP route: the requests that it matches, where they go, and what is done to them."""

    name: str = ""
    match: tuple[HttpMatch, ...] = ()
    route: tuple[HttpRouteDestination, ...] = ()
    redirect: Redirect | None = None
    direct_response: DirectResponse | None = None
    delegate: Delegate | None = None
    rewrite: Rewrite | None = None
    headers: Headers | None = None
    timeout: str | None = None
    retries: Retries | None = None
    fault: Fault | None = None
    cors_policy: CorsPolicy | None = None
    mirrors: tuple[Mirror, ...] = ()
    mirror: Destination | None = None
    mirror_percentage: Percent | None = None
    # The older form, in both of the spellings that Istio's CRD has.
    mirror_percent: WholePercent | None = None
    oldest_mirror_percent: WholePercent | None = msgspec.field(default=None, name="mirror_percent")

    def __post_init__(self) -> None:
        actions = (self.route, self.redirect, self.direct_response, self.delegate)
        require(
            sum(map(bool, actions)) == 1,
            "route",
            "give exactly one of route, redirect, directResponse and delegate",
        )
        if self.answers_itself:
            for field, value in (("rewrite", self.rewrite), ("fault", self.fault)):
                require(not value, field, "this cannot go with redirect or directResponse")
        require(not (self.mirror and self.mirrors), "mirror", "this cannot go with mirrors")
        check_duration("timeout", self.timeout, "0s")
        _require_weights(self.route)

    @property
    def answers_itself(self) -> bool:
        return bool(self.redirect or self.direct_response)

    @property
    def all_mirrors(self) -> tuple[Mirror, ...]:
        """Whichever form they were given in."""
        if not self.mirror:
            return self.mirrors
        percents = (self.mirror_percent, self.oldest_mirror_percent, 100)
        percent = Percent(value=next(item for item in percents if item is not None))
        return (Mirror(destination=self.mirror, percentage=self.mirror_percentage or percent),)


class TcpRoute(Model, frozen=True):
    route: tuple[RouteDestination, ...]
    match: tuple[TcpMatch, ...] = ()

    def __post_init__(self) -> None:
        require(self.route, "route", "give at least one destination")
        _require_weights(self.route)


class TlsRoute(Model, frozen=True):
    route: tuple[RouteDestination, ...]
    match: tuple[TlsMatch, ...]

    def __post_init__(self) -> None:
        require(self.match, "match", "give at least one, with sniHosts")
        require(self.route, "route", "give at least one destination")
        _require_weights(self.route)


class VirtualService(Model, frozen=True):
    """The HTTP, TLS and TCP routes for some hosts, at sidecars or at gateways."""

    hosts: tuple[str, ...] = ()  # a delegate has none
    gateways: tuple[str, ...] = ()
    http: tuple[HttpRoute, ...] = ()
    tls: tuple[TlsRoute, ...] = ()
    tcp: tuple[TcpRoute, ...] = ()
    export_to: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(self.http or self.tls or self.tcp, "http", "give http, tls or tcp routes")
        require_gateways(self.gateways)
        for host in self.hosts:
            require(
                is_host_as_written(host) or is_ip(host), "hosts", f"{host!r} is not a host or an IP"
            )
        has_gateway = any(name != MESH for name in self.gateways)
        require(has_gateway or "*" not in self.hosts, "hosts", "'*' is for gateways alone")
        if self.hosts and not has_gateway:  # a delegate has the gateways of its root
            reads_claims = any(match.reads_claims for item in self.http for match in item.match)
            require(not reads_claims, "http", "only a gateway can route by a token's claims")
        for entry in self.export_to:
            is_known = entry in (".", "*", "~") or _NAME.fullmatch(entry)
            require(is_known, "exportTo", f"{entry!r} is not a namespace, '.', '*' or '~'")
        routes: list[HttpRoute | TlsRoute | TcpRoute] = [*self.http, *self.tls, *self.tcp]
        conditions = sum(len(item.match) or 1 for item in routes)
        names = sum(len(match.sni_hosts) for item in self.tls for match in item.match)
        size = len(self.hosts) * max(conditions, names)
        budget.require_few(size, _MOST_HOST_ROUTES, "hosts", "hosts times matches")
        delegates = any(route.delegate for route in self.http)
        require(
            self.hosts or not (self.gateways or self.tls or self.tcp or delegates),
            "hosts",
            "only a delegate has none, and it has no gateways, tls, tcp or delegates of its own",
        )
        hosts = [without_final_dot(host).lower() for host in self.hosts]
        for name in (name for item in self.tls for match in item.match for name in match.sni_hosts):
            is_covered = any(host_matches(host, name.lower()) for host in hosts)
            require(is_covered, "tls", f"{name!r} is in sniHosts, and none of the hosts covers it")

    def unsendable_headers(self) -> Iterator[Diagnostic]:
        for path, headers in self._header_changes():
            for side, operations in headers.named_values():
                for field, name, variable in operations.unsendable():
                    yield Code.UNSUPPORTED_FIELD.at(
                        None,
                        (*path, "headers", side, field, name),
                        f"{variable} is no supported variable, or not with these arguments",
                        effect=f"the header is {'removed' if field == 'set' else 'not added'}",
                    )

    def _header_changes(self) -> Iterator[tuple[FieldPath, Headers]]:
        for index, route in enumerate(self.http):
            if route.headers:
                yield ("spec", "http", index), route.headers
            for place, weighted in enumerate(route.route):
                yield ("spec", "http", index, "route", place), weighted.headers

    @classmethod
    def in_place_of(cls, spec: Any) -> Self | None:
        """Replaces an invalid one that refuses some requests by one that refuses all it matches."""
        if not (has_refusal(spec) or budget.has_unread_field(spec)):
            return None
        fields = respelled(spec, cls.__struct_encode_fields__)
        routes = (respelled(item, ["match"]) for item in as_list(fields.get("http")) or [{}])
        http = [
            {
                "match": [_readable_part(item) for item in as_list(route.get("match"))],
                "directResponse": {"status": 403},
            }
            for route in routes
        ]
        scope = {name: as_list(fields.get(name)) for name in ("hosts", "gateways", "exportTo")}
        # If its matches cannot stand, all requests for its hosts are refused.
        for tried in (http, [{"directResponse": {"status": 403}}]):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(scope | {"http": tried}, cls)
        return None

    @staticmethod
    def read_oversized(spec: dict[str, Any]) -> dict[str, Any]:
        return budget.first_items(spec, "hosts", "gateways", "exportTo")


def has_refusal(content: Any) -> bool:
    """Says whether unchecked data has a status from 400 to 499, even under a mistyped name."""
    return any(
        nearest(name, ("status", "httpStatus", "statusCode", "code"))
        for item in mappings_in(content)
        for name, value in item.items()
        if isinstance(value, int | str) and re.fullmatch("4[0-9]{2}", str(value))
    )


def _readable_part(match: Any) -> dict[str, Any]:
    """Returns the conditions of an invalid match that can be read.

    On a shared host, they keep a refusal off others' paths.
    """
    fields = respelled(match, HttpMatch.__struct_encode_fields__)
    if "uri" in fields:
        uri = fields["uri"]
        is_bare = isinstance(uri, str)
        fields["uri"] = {"prefix": uri} if is_bare else respelled(uri, ("exact", "prefix", "regex"))
    kept = {}
    for name, value in fields.items():
        with suppress(msgspec.ValidationError):
            msgspec.convert({name: value}, HttpMatch)
            kept[name] = value
    return kept
