"""Joins a route that delegates with the routes of its delegate."""

from typing import Any, TypeVar

from msgspec.structs import replace

from meshpass_istiod.config.virtual_service.matches import HttpMatch, StringMatch
from meshpass_istiod.config.virtual_service.spec import HttpRoute

T = TypeVar("T", HttpRoute, HttpMatch)

_STRING_MATCHES = ("uri", "scheme", "method", "authority")
_MAPS_OF_MATCHES = ("headers", "without_headers", "query_params")


def delegated(root: HttpRoute, route: HttpRoute) -> HttpRoute | None:
    """Merges a delegate's route with its root's. Returns None if it matches more than the root."""
    matches = route.match or root.match
    if root.match and route.match:
        pairings = [
            [_joined(outer, inner) for outer in root.match if _is_within(outer, inner)]
            for inner in route.match
        ]
        if not all(pairings):
            return None
        matches = tuple(match for pairing in pairings for match in pairing)
    fields = ["headers", "timeout", "retries", "cors_policy", "mirrors"]
    if not route.answers_itself:
        fields += ["rewrite", "fault"]
    return replace(route, match=matches, **_inherited(root, route, *fields))


def _inherited(outer: T, inner: T, *fields: str) -> dict[str, Any]:
    values = {field: getattr(inner, field) or getattr(outer, field) for field in fields}
    return values | {"name": "-".join(filter(None, (outer.name, inner.name)))}


def _joined(outer: HttpMatch, inner: HttpMatch) -> HttpMatch:
    single = (*_STRING_MATCHES, "port", "source_namespace", "gateways", "stat_prefix")
    maps = {
        field: getattr(outer, field) | getattr(inner, field)
        for field in (*_MAPS_OF_MATCHES, "source_labels")
    }
    return replace(inner, **_inherited(outer, inner, *single), **maps)


def _is_within(outer: HttpMatch, inner: HttpMatch) -> bool:
    pairs = [(getattr(outer, field), getattr(inner, field)) for field in _STRING_MATCHES]
    for field in _MAPS_OF_MATCHES:
        known = getattr(outer, field)
        pairs += [(known.get(name), match) for name, match in getattr(inner, field).items()]
    labels = inner.source_labels.items()
    return (
        all(_narrows(*pair) for pair in pairs)
        and outer.ignore_uri_case == inner.ignore_uri_case
        and (not outer.port or inner.port in (0, outer.port))
        and outer.source_namespace in ("", inner.source_namespace)
        and all(outer.source_labels.get(name, value) == value for name, value in labels)
        and (not outer.gateways or set(inner.gateways) <= set(outer.gateways))
    )


def _narrows(outer: StringMatch | None, inner: StringMatch | None) -> bool:
    if outer is None or inner is None:
        return True
    if outer.exact:
        return inner.exact == outer.exact
    text = inner.exact or inner.prefix
    return bool(outer.prefix and text and text.startswith(outer.prefix))
