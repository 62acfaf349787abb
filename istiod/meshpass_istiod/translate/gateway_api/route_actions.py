"""Turns the filters and timeouts of HTTPRoutes and GRPCRoutes into a VirtualService's actions.

Each function raises ValueError("field: problem") for what cannot be honoured.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import re2

from meshpass._internal.durations import parse_duration
from meshpass_istiod.config.common.headers import AUTHORITY_HEADERS, HeaderOperations, Headers
from meshpass_istiod.config.fields import check_duration, is_host, require
from meshpass_istiod.config.gateway_api.http_route import HTTPRouteTimeouts
from meshpass_istiod.config.gateway_api.route_filters import (
    HTTPCORSFilter,
    HTTPHeader,
    HTTPHeaderFilter,
    HTTPPathModifier,
    HTTPRequestRedirectFilter,
    HTTPURLRewriteFilter,
    RouteFilter,
)
from meshpass_istiod.config.virtual_service.actions import (
    CorsPolicy,
    Redirect,
    RegexRewrite,
    Rewrite,
)
from meshpass_istiod.config.virtual_service.matches import StringMatch
from meshpass_istiod.ir.routes import DEFAULT_PORTS

# Each type of filter, with the field that holds its settings.
_FIELDS = {
    "RequestHeaderModifier": "requestHeaderModifier",
    "ResponseHeaderModifier": "responseHeaderModifier",
    "RequestMirror": "requestMirror",
    "RequestRedirect": "requestRedirect",
    "URLRewrite": "urlRewrite",
    "CORS": "cors",
}
HTTP_FILTERS = tuple(_FIELDS)
GRPC_FILTERS = ("RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror")
BACKEND_FILTERS = ("RequestHeaderModifier", "ResponseHeaderModifier", "URLRewrite")
_SCHEMES: dict[str, Literal["", "http", "https"]] = {"": "", "http": "http", "https": "https"}
_REDIRECT_CODES = (301, 302, 303, 307, 308)
_LONGEST_MAX_AGE = 365 * 24 * 3600  # browsers keep a preflight's answer for a day at most


class Filters(NamedTuple):
    """The checked filters of one rule or backend, besides its mirrors."""

    headers: Headers
    redirect: HTTPRequestRedirectFilter | None
    rewrite: HTTPURLRewriteFilter | None
    cors: CorsPolicy | None


def read_filters(given: Sequence[RouteFilter], supported: Sequence[str]) -> Filters:
    by_type: dict[str, RouteFilter] = {}
    for item in given:
        kind = item.type
        require(kind in supported, "filters", f"{kind!r} is not one of {', '.join(supported)}")
        fields = [name for name, value in item.named_values() if value is not None]
        problem = f"{kind} needs {_FIELDS[kind]}, and no other filter's field"
        require(fields == ["type", _FIELDS[kind]], "filters", problem)
        require(kind not in by_type or item.request_mirror, "filters", f"{kind} is repeated")
        by_type[kind] = item
    found = {kind: by_type.get(kind, RouteFilter(type=kind)) for kind in _FIELDS}
    redirect, rewrite = found["RequestRedirect"].request_redirect, found["URLRewrite"].url_rewrite
    require(not (redirect and rewrite), "filters", "RequestRedirect cannot go with URLRewrite")
    for name in (change.hostname for change in (redirect, rewrite) if change and change.hostname):
        require(is_host(name) and "*" not in name, "hostname", f"{name!r} is not a host name")
    headers = Headers(
        request=_operations(found["RequestHeaderModifier"].request_header_modifier),
        response=_operations(found["ResponseHeaderModifier"].response_header_modifier),
    )
    cors = found["CORS"].cors
    return Filters(headers, redirect, rewrite, _cors_policy(cors) if cors else None)


def backend_headers(given: Sequence[RouteFilter]) -> Headers:
    """Returns what the filters of one backend do, which can only be a change of headers."""
    headers, _, rewrite, _ = read_filters(given, BACKEND_FILTERS)
    if not (rewrite and (rewrite.hostname or rewrite.path)):
        return headers
    require(not rewrite.path, "filters", "a path can be rewritten for a rule, not for one backend")
    request = headers.request
    values = {"host": rewrite.hostname} | request.set
    request = HeaderOperations(set=values, add=request.add, remove=request.remove)
    return Headers(request=request, response=headers.response)


def redirect_of(given: HTTPRequestRedirectFilter) -> Redirect:
    """With neither a port nor a scheme, a redirect keeps the listener's port."""
    require(given.scheme in _SCHEMES, "scheme", "expected http or https")
    is_known = given.status_code in _REDIRECT_CODES
    require(is_known, "statusCode", "expected 301, 302, 303, 307 or 308")
    port = given.port or DEFAULT_PORTS.get(given.scheme)
    return Redirect(
        authority=given.hostname,
        scheme=_SCHEMES[given.scheme],
        port=port,
        derive_port=None if port else "FROM_REQUEST_PORT",
        redirect_code=given.status_code,
    )


def rewrite_of(
    path: HTTPPathModifier | None, prefix: str | None, hostname: str = ""
) -> Rewrite | None:
    """`prefix` is that of the match, if it has one. The query is always kept."""
    if not path:
        return Rewrite(authority=hostname) if hostname else None
    given = {
        "ReplaceFullPath": path.replace_full_path,
        "ReplacePrefixMatch": path.replace_prefix_match,
    }
    if (new := given.get(path.type)) is None:
        raise ValueError("path: expected ReplaceFullPath or ReplacePrefixMatch, with its field")
    is_path = new.isascii() and not any(map(new.__contains__, " \t?#\\"))
    require(is_path, "path", f"{new!r} is not a URL's path")
    new = new if new.startswith("/") else f"/{new}"
    if path.type == "ReplaceFullPath":
        return Rewrite(uri_regex_rewrite=RegexRewrite(match="^.+", rewrite=new), authority=hostname)
    if prefix is None:
        raise ValueError("path: ReplacePrefixMatch needs a match of the type PathPrefix")
    new = new.rstrip("/")
    if not prefix:
        return Rewrite(uri=f"{new}/", authority=hostname)
    if new:
        return Rewrite(uri=new, authority=hostname)
    stripping = RegexRewrite(match=f"^{re2.escape(prefix)}/*", rewrite="/")
    return Rewrite(uri_regex_rewrite=stripping, authority=hostname)


def timeout_of(timeouts: HTTPRouteTimeouts) -> str | None:
    """Returns the shorter limit. A rule sets no retries, so both cover the same exchange."""
    limits = []
    for field, text in timeouts.named_values():
        check_duration(field, text, "0s")
        if text and parse_duration(text):
            limits.append(text)
    return min(limits, key=parse_duration, default=None)


def _operations(given: HTTPHeaderFilter | None) -> HeaderOperations:
    given = given or HTTPHeaderFilter()
    return HeaderOperations(set=_values(given.set), add=_values(given.add), remove=given.remove)


def _values(headers: Iterable[HTTPHeader]) -> dict[str, str]:
    """A value is plain text, in which Envoy must expand nothing. The first of a name counts."""
    found: dict[str, str] = {}
    for item in headers:
        name = item.name.lower()
        is_literal = name in AUTHORITY_HEADERS
        found.setdefault(name, item.value if is_literal else item.value.replace("%", "%%"))
    return found


def _cors_policy(cors: HTTPCORSFilter) -> CorsPolicy:
    # With credentials, a browser would take * for the name of a header.
    exposed = (name for name in cors.expose_headers if name != "*" or not cors.allow_credentials)
    return CorsPolicy(
        allow_origins=tuple(map(_origin, cors.allow_origins)),
        allow_methods=cors.allow_methods,
        allow_headers=cors.allow_headers,
        expose_headers=tuple(exposed),
        max_age=f"{min(cors.max_age, _LONGEST_MAX_AGE)}s",
        allow_credentials=cors.allow_credentials,
        unmatched_preflights="IGNORE",
    )


def _origin(text: str) -> StringMatch:
    if text == "*":
        return StringMatch(exact=text)  # Envoy takes this for every origin
    scheme, _, rest = text.lower().partition("://")
    host, _, port = rest.partition(":")
    is_origin = scheme in DEFAULT_PORTS and is_host(host) and (not port or port.isdecimal())
    require(is_origin, "allowOrigins", f"{text!r} is not of the form scheme://host[:port]")
    # A browser leaves the default port out.
    end = "" if port in ("", str(DEFAULT_PORTS[scheme])) else f":{port}"
    if host.startswith("*"):
        return StringMatch(regex=f"{scheme}://[^/:]+{re2.escape(host[1:] + end)}")
    return StringMatch(exact=f"{scheme}://{host}{end}")
