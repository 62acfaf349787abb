"""The filters of HTTPRoutes and GRPCRoutes.

Translation checks their values, because a fault there must cost one rule and not the whole route.
"""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from meshpass_istiod.config.fields import Count, Model, Name, PortNumber, WholePercent, require
from meshpass_istiod.config.gateway_api.references import BackendReference


class HTTPHeader(Model, frozen=True):
    name: Name
    value: str


# A rule and its backend have four such lists, and Envoy rejects a table with over 1,000 in a route.
_Headers = Annotated[tuple[HTTPHeader, ...], msgspec.Meta(max_length=250)]


class HTTPHeaderFilter(Model, frozen=True):
    set: _Headers = ()
    add: _Headers = ()
    remove: tuple[str, ...] = ()


class HTTPPathModifier(Model, frozen=True):
    type: str
    replace_full_path: str | None = None
    replace_prefix_match: str | None = None


class HTTPRequestRedirectFilter(Model, frozen=True):
    scheme: str = ""
    hostname: str = ""
    path: HTTPPathModifier | None = None
    port: PortNumber | None = None
    status_code: int = 302


class HTTPURLRewriteFilter(Model, frozen=True):
    hostname: str = ""
    path: HTTPPathModifier | None = None


class Fraction(Model, frozen=True):
    numerator: Count
    denominator: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] = 100

    def __post_init__(self) -> None:
        require(self.numerator <= self.denominator, "numerator", "this is over the denominator")


class HTTPRequestMirrorFilter(Model, frozen=True):
    backend_ref: BackendReference
    percent: WholePercent | None = None
    fraction: Fraction | None = None

    def __post_init__(self) -> None:
        require(self.percent is None or not self.fraction, "fraction", "give this or percent")

    @property
    def percentage(self) -> float:
        if self.fraction:
            return 100 * self.fraction.numerator / self.fraction.denominator
        return 100 if self.percent is None else self.percent


class HTTPCORSFilter(Model, frozen=True):
    allow_origins: tuple[str, ...] = ()
    allow_credentials: bool = False
    allow_methods: tuple[str, ...] = ()
    allow_headers: tuple[str, ...] = ()
    expose_headers: tuple[str, ...] = ()
    max_age: Count = 5


class RouteFilter(Model, frozen=True):
    """One filter. Its `type` says which of the other fields is set."""

    type: str
    request_header_modifier: HTTPHeaderFilter | None = None
    response_header_modifier: HTTPHeaderFilter | None = None
    request_mirror: HTTPRequestMirrorFilter | None = None
    request_redirect: HTTPRequestRedirectFilter | None = None
    url_rewrite: HTTPURLRewriteFilter | None = None
    cors: HTTPCORSFilter | None = None
    external_auth: Any = None
    extension_ref: Any = None

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        """An unsupported filter is not ignored: its rule answers with an error, and says so."""
        return iter(())
