"""HTTPRoute: how the requests to a Gateway or a Service are matched, and where they go."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Self

import msgspec

from meshpass_istiod.config.budget import require_few
from meshpass_istiod.config.conversion import as_list
from meshpass_istiod.config.fields import Model, Name
from meshpass_istiod.config.gateway_api.references import BackendRef, Route
from meshpass_istiod.config.gateway_api.route_filters import RouteFilter
from meshpass_istiod.config.suggestions import respelled

# The type of the one filter in each rule of an invalid route's placeholder.
INVALID_ROUTE = "(invalid route)"
# These bound the work for one route. They are above the limits of the API's own CRDs.
_MOST_ITEMS = 64
FEW = msgspec.Meta(max_length=_MOST_ITEMS)
_MOST_HOST_MATCHES = 20_000  # each host, and each parent's port, gets a copy of every match
_BYTES_PER_MATCH = 1024


class HTTPPathMatch(Model, frozen=True):
    type: str = "PathPrefix"
    value: str = "/"


class ValueMatch(Model, frozen=True):
    """A condition on one header or query parameter."""

    name: Name
    value: str
    type: str = "Exact"


class HTTPRouteMatch(Model, frozen=True):
    path: HTTPPathMatch = HTTPPathMatch()
    headers: tuple[ValueMatch, ...] = ()
    query_params: tuple[ValueMatch, ...] = ()
    method: str = ""


class FilteredBackendRef(BackendRef, frozen=True):
    filters: Annotated[tuple[RouteFilter, ...], FEW] = ()


class HTTPRouteTimeouts(Model, frozen=True):
    request: str | None = None
    backend_request: str | None = None


class CommonRule(Model, frozen=True, kw_only=True):
    """What the rules of HTTPRoutes and GRPCRoutes share."""

    name: str = ""
    matches: tuple[Model, ...] = ()
    filters: Annotated[tuple[RouteFilter, ...], FEW] = ()
    backend_refs: Annotated[tuple[FilteredBackendRef, ...], FEW] = ()
    session_persistence: Any = None


class HTTPRouteRule(CommonRule, frozen=True):
    matches: Annotated[tuple[HTTPRouteMatch, ...], FEW] = ()
    timeouts: HTTPRouteTimeouts = HTTPRouteTimeouts()
    retry: Any = None


def size_of(rules: Iterable[CommonRule]) -> int:
    """Counts matches. Each has a copy of the rest of its rule, so a large one counts as several."""
    size = 0
    for rule in rules:
        rest = len(msgspec.msgpack.encode(msgspec.structs.replace(rule, matches=())))
        lengths = [len(msgspec.msgpack.encode(match)) for match in rule.matches] or [0]
        size += sum(1 + (rest + length) // _BYTES_PER_MATCH for length in lengths)
    return size


class CommonRoute(Route, frozen=True, kw_only=True):
    """What HTTPRoutes and GRPCRoutes share."""

    rules: tuple[CommonRule, ...] = ()
    use_default_gateways: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            msgspec.msgpack.encode(self)  # translation knows an unchanged route by this
        except OverflowError:
            raise ValueError("rules: a number is over 64 bits") from None
        size = size_of(self.rules) * max(len(self.hostnames), len(self.parent_refs))
        require_few(size, _MOST_HOST_MATCHES, "rules", "matches times hostnames or parents")

    @classmethod
    def in_place_of(cls, spec: Any) -> Self | None:
        """Replaces an invalid route by one that answers its readable matches with an error.

        Its requests would otherwise go by a wider route, without its filters.
        """
        fields = respelled(spec, cls.__struct_encode_fields__)
        scope = {name: as_list(fields.get(name)) for name in ("parentRefs", "hostnames")}
        rules = []
        for given in as_list(fields.get("rules"))[:_MOST_ITEMS]:
            matches = as_list(respelled(given, ["matches"]).get("matches"))[:_MOST_ITEMS]
            readable = [x for x in matches if cls._converted({"rules": [{"matches": [x]}]})]
            if readable or (not matches and isinstance(given, dict)):
                rules.append({"matches": readable, "filters": [{"type": INVALID_ROUTE}]})
        return cls._converted(scope | {"rules": rules}) if rules else None

    @classmethod
    def _converted(cls, spec: dict[str, Any]) -> Self | None:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(spec, cls)
        return None


class HTTPRoute(CommonRoute, frozen=True):
    rules: Annotated[tuple[HTTPRouteRule, ...], FEW] = (HTTPRouteRule(),)
