"""Turns the matches of HTTPRoutes and GRPCRoutes into a VirtualService's, and ranks them.

Each function raises ValueError("field: problem") for a match that no proxy could be given.
"""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

import re2

from meshpass_istiod.config.common.headers import require_header_text, require_token
from meshpass_istiod.config.fields import require
from meshpass_istiod.config.gateway_api.grpc_route import GRPCMethodMatch, GRPCRouteMatch
from meshpass_istiod.config.gateway_api.http_route import HTTPPathMatch, HTTPRouteMatch, ValueMatch
from meshpass_istiod.config.virtual_service.matches import HttpMatch, StringMatch

_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH")
_PATH = re.compile(r"/(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})*")
_GRPC_NAME = re.compile(r"[\w.]*", re.ASCII)
_ANCHORS = re.compile(r"\A\^|(?<!\\)\$\Z")
_ANY_SEGMENT = "[^/]+"


class _PathRank(IntEnum):
    """The API leaves a regex's place open. It goes before the prefix /, which would hide it."""

    GRPC = 0
    EXACT = 1
    PREFIX = 2
    REGEX = 3
    ANY = 4


class RankedMatch(NamedTuple):
    """One match. Of two that take a request, the one with the lower `specificity` wins."""

    match: HttpMatch
    specificity: tuple[int, ...]
    prefix: str | None = None  # of a PathPrefix match, with no final slash


def ranked_http_match(match: HTTPRouteMatch) -> RankedMatch:
    require(match.method in ("", *_METHODS), "method", f"expected one of {', '.join(_METHODS)}")
    uri, rank, prefix = _path(match.path)
    headers = _headers(match.headers)
    parameters = _conditions(match.query_params, "queryParams", str)
    method = StringMatch(exact=match.method) if match.method else None
    lengths = len(prefix or uri.regex or ""), bool(method), len(headers), len(parameters)
    converted = HttpMatch(uri=uri, method=method, headers=headers, query_params=parameters)
    return RankedMatch(converted, (rank, *(-length for length in lengths)), prefix)


def ranked_grpc_match(match: GRPCRouteMatch, *, is_beside_http: bool) -> RankedMatch:
    """At a gateway it can share a host with HTTPRoutes, whose requests it must not take."""
    headers = _headers(match.headers)
    lengths = len(match.method.service), len(match.method.method), len(headers)
    if is_beside_http:
        # The route's own names are in lower case, so it cannot replace this condition.
        headers["Content-Type"] = StringMatch(prefix="application/grpc")
    converted = HttpMatch(uri=_grpc_path(match.method), headers=headers)
    return RankedMatch(converted, (_PathRank.GRPC, *(-length for length in lengths)))


def _path(path: HTTPPathMatch) -> tuple[StringMatch, _PathRank, str | None]:
    if path.type == "RegularExpression":
        return StringMatch(regex=path.value), _PathRank.REGEX, None
    is_known = path.type in ("Exact", "PathPrefix")
    require(is_known, "path", "expected the type Exact, PathPrefix or RegularExpression")
    problem = f"{path.value!r} is not a URL's path, which starts with / and has no query"
    require(_PATH.fullmatch(path.value), "path", problem)
    if path.type == "Exact":
        return StringMatch(exact=path.value), _PathRank.EXACT, None
    prefix = path.value.rstrip("/")
    return StringMatch(prefix=prefix or "/"), _PathRank.PREFIX if prefix else _PathRank.ANY, prefix


def _grpc_path(match: GRPCMethodMatch) -> StringMatch:
    service, method = match.service, match.method
    if _is_regex(match.type, "method"):
        # An anchor in the middle of the whole path could never match.
        parts = (f"(?:{_ANCHORS.sub('', x)})" if x else _ANY_SEGMENT for x in (service, method))
        return StringMatch(regex="/" + "/".join(parts))
    for name in (service, method):
        require(_GRPC_NAME.fullmatch(name), "method", f"{name!r} is not a name in gRPC")
    if service := service.removeprefix("."):
        path = f"/{service}/{method}"
        return StringMatch(exact=path) if method else StringMatch(prefix=path)
    if method:
        return StringMatch(regex=f"/{_ANY_SEGMENT}/{re2.escape(method)}")
    return StringMatch(prefix="/")


def _headers(given: Iterable[ValueMatch]) -> dict[str, StringMatch]:
    found = _conditions(given, "headers", str.lower)
    for name in found:
        require_token(name, "headers")
    return {":authority" if name == "host" else name: value for name, value in found.items()}


def _conditions(
    given: Iterable[ValueMatch], field: str, spelling: Callable[[str], str]
) -> dict[str, StringMatch]:
    """Of several conditions on one name, the API counts only the first."""
    found: dict[str, StringMatch] = {}
    for item in given:
        if (name := spelling(item.name)) not in found:
            require_header_text(item.value, field, f"the value of {item.name!r}")
            is_regex = _is_regex(item.type, field)
            found[name] = StringMatch(**{"regex" if is_regex else "exact": item.value})
    return found


def _is_regex(kind: str, field: str) -> bool:
    is_known = kind in ("Exact", "RegularExpression")
    require(is_known, field, "expected the type Exact or RegularExpression")
    return kind != "Exact"
