"""Turns an HTTPRoute or a GRPCRoute into the rules that a VirtualService becomes.

A match that is invalid is left out. A rule whose filters cannot be honoured answers with an error,
so that its requests do not go by a wider rule without them.
"""

from collections.abc import Callable, Iterator, Sequence
from weakref import WeakValueDictionary

import msgspec

from meshpass_istiod.config.budget import Budget
from meshpass_istiod.config.diagnostics import FieldPath, shortened
from meshpass_istiod.config.fields import PortSelector
from meshpass_istiod.config.gateway_api.grpc_route import GRPCRoute, GRPCRouteMatch, GRPCRouteRule
from meshpass_istiod.config.gateway_api.http_route import (
    INVALID_ROUTE,
    HTTPRoute,
    HTTPRouteMatch,
    HTTPRouteRule,
    size_of,
)
from meshpass_istiod.config.gateway_api.references import BackendReference
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.virtual_service.actions import DirectResponse, Percent
from meshpass_istiod.config.virtual_service.spec import (
    Destination,
    HttpRoute,
    HttpRouteDestination,
    Mirror,
)
from meshpass_istiod.ir.routes import GatewayApiOptions, Precedence, RouteRule
from meshpass_istiod.translate.gateway_api import route_actions
from meshpass_istiod.translate.gateway_api.backends import Backends, VisibleServices
from meshpass_istiod.translate.gateway_api.outcomes import (
    ACCEPTED,
    PARTIALLY_INVALID,
    RESOLVED_REFS,
    Condition,
    Conditions,
)
from meshpass_istiod.translate.gateway_api.route_matches import (
    RankedMatch,
    ranked_grpc_match,
    ranked_http_match,
)

RouteResource = ConfigResource[HTTPRoute | GRPCRoute]
Permits = Callable[[BackendReference], bool]
_Rule = HTTPRouteRule | GRPCRouteRule

_UNSUPPORTED = "UnsupportedValue"
_CATCH_ALL = ranked_http_match(HTTPRouteMatch()).match
# No service has port 0, so its cluster is missing, and its share of the requests gets an error.
_NO_BACKEND = Destination(host="unresolved.invalid", port=PortSelector(number=0))


class ConvertedRoute:
    """One route's rules and faults. They depend on no proxy and no service.

    `denied` has the backends that lack a grant. It is None under a Service, where none needs one.
    """

    def __init__(self, resource: RouteResource, domain: str, denied: frozenset[Key] | None) -> None:
        self.key, self.created = resource.key, resource.created
        self.is_grpc = isinstance(resource.spec, GRPCRoute)
        self._backends, self._is_at_gateway = Backends(self.key, domain, denied), denied is not None
        self._references = [*_references_in(resource.spec)]
        self._invalid: list[tuple[FieldPath, str]] = []
        self._missing_filters: list[Condition] = []
        self._has_valid_rule = False
        self._rules: list[RouteRule] = []
        rules: Sequence[_Rule] = resource.spec.rules
        with Budget().in_force():
            for index, rule in enumerate(rules):
                self._add_rule(rule, ("spec", "rules", index))
        self.refusal: Condition | None = None  # with one, it attaches nowhere
        if self._invalid and not self._has_valid_rule:
            path, problem = self._invalid[0]
            self.refusal = Condition.unmet(ACCEPTED, _UNSUPPORTED, problem, path)
        self.rules = () if self.refusal else tuple(self._rules)
        self.size = max(size_of(rules), 1)
        self.has_catch_all = any(rule.match == _CATCH_ALL for rule in self.rules)

    def conditions(self, services: VisibleServices) -> Conditions:
        """Returns ResolvedRefs, and a condition for the invalid rules if there are any."""
        faults = (self._backends.fault_of(*item, services) for item in self._references)
        found = [*self._missing_filters, *filter(None, faults)]
        unresolved = (item for item in found if item.type == RESOLVED_REFS)
        conditions = [item for item in found[:1] if item.type == ACCEPTED]
        conditions.append(next(unresolved, Condition.met(RESOLVED_REFS)))
        if self._invalid and not self.refusal and len(conditions) == 1:
            path, problem = self._invalid[0]
            places = ", ".join(dict.fromkeys(str(place[2]) for place, _ in self._invalid))
            message = f"Dropped Rule {places}: {problem}"  # the API prescribes how this begins
            conditions.append(Condition(PARTIALLY_INVALID, True, _UNSUPPORTED, message, path))
        return tuple(conditions)

    def _add_rule(self, rule: _Rule, path: FieldPath) -> None:
        matches = [*self._matches(rule, path)]
        options = [self._options(item, len(self._rules) + n) for n, item in enumerate(matches)]
        actions = [self._failure(rule)] * len(matches)
        if missing := _missing_filter(rule, path):
            self._missing_filters.append(missing)
            self._has_valid_rule |= bool(matches)
        else:
            try:
                actions, options = self._actions(rule, matches, options)
                self._has_valid_rule |= bool(matches)
            except ValueError as error:
                self._invalid.append((path, shortened(str(error))))
        self._rules += map(RouteRule, actions, (item.match for item in matches), options)

    def _matches(self, rule: _Rule, path: FieldPath) -> Iterator[RankedMatch]:
        everything = GRPCRouteMatch() if self.is_grpc else HTTPRouteMatch()
        given: Sequence[GRPCRouteMatch | HTTPRouteMatch] = rule.matches or [everything]
        for index, match in enumerate(given):
            try:
                if isinstance(match, GRPCRouteMatch):
                    yield ranked_grpc_match(match, is_beside_http=self._is_at_gateway)
                else:
                    yield ranked_http_match(match)
            except ValueError as error:
                self._invalid.append(((*path, "matches", index), shortened(str(error))))

    def _options(self, match: RankedMatch, position: int) -> GatewayApiOptions:
        name = "/".join(self.key.namespaced_name)
        precedence = Precedence(match.specificity, self.created, name, position)
        return GatewayApiOptions(precedence, bool(match.prefix), is_grpc=self.is_grpc)

    def _actions(
        self, rule: _Rule, matches: list[RankedMatch], options: list[GatewayApiOptions]
    ) -> tuple[list[HttpRoute], list[GatewayApiOptions]]:
        """Returns what is done for each match, as a new path depends on the match's prefix."""
        supported = route_actions.GRPC_FILTERS if self.is_grpc else route_actions.HTTP_FILTERS
        headers, redirect, rewrite, cors = route_actions.read_filters(rule.filters, supported)
        name, destinations = self._name_of(rule), self._destinations(rule)
        if redirect:
            if rule.backend_refs:
                raise ValueError("filters: RequestRedirect cannot go with backendRefs")
            answer = route_actions.redirect_of(redirect)
            paths = (route_actions.rewrite_of(redirect.path, item.prefix) for item in matches)
            options = [x._replace(redirect_path=y) for x, y in zip(options, paths, strict=True)]
            action = HttpRoute(name=name, redirect=answer, headers=headers, cors_policy=cors)
            return [action] * len(matches), options
        timeout = (
            route_actions.timeout_of(rule.timeouts) if isinstance(rule, HTTPRouteRule) else None
        )
        rewrites = [
            route_actions.rewrite_of(rewrite.path, item.prefix, rewrite.hostname)
            if rewrite
            else None
            for item in matches
        ]
        if all(item.destination is _NO_BACKEND for item in destinations):
            return [self._failure(rule)] * len(matches), options
        action = HttpRoute(
            name=name,
            route=destinations,
            headers=headers,
            timeout=timeout,
            cors_policy=cors,
            mirrors=tuple(self._mirrors(rule)),
        )
        return [msgspec.structs.replace(action, rewrite=item) for item in rewrites], options

    def _failure(self, rule: _Rule) -> HttpRoute:
        """Envoy tells a gRPC client of status 503 as UNAVAILABLE."""
        response = DirectResponse(status=503 if self.is_grpc else 500)
        return HttpRoute(name=self._name_of(rule), direct_response=response)

    def _name_of(self, rule: _Rule) -> str:
        return ".".join(filter(None, (*self.key.namespaced_name, rule.name)))

    def _destinations(self, rule: _Rule) -> tuple[HttpRouteDestination, ...]:
        found, lost = [], 0
        for reference in rule.backend_refs:
            headers, weight = route_actions.backend_headers(reference.filters), reference.weight
            if not (backend := self._backends.backend(reference)):
                lost += weight
            elif weight:
                found.append(
                    HttpRouteDestination(destination=backend, weight=weight, headers=headers)
                )
        if lost:
            found.append(HttpRouteDestination(destination=_NO_BACKEND, weight=lost))
        return tuple(found)

    def _mirrors(self, rule: _Rule) -> Iterator[Mirror]:
        for mirror in filter(None, (item.request_mirror for item in rule.filters)):
            if mirror.percentage and (backend := self._backends.backend(mirror.backend_ref)):
                yield Mirror(destination=backend, percentage=Percent(value=mirror.percentage))


_in_use: WeakValueDictionary[object, ConvertedRoute] = WeakValueDictionary()


def convert_route(resource: RouteResource, domain: str, permits: Permits | None) -> ConvertedRoute:
    """Returns the same object for an unchanged route, so that its rules are not built again.

    `permits` says which backends a gateway may reach. Under a Service it is None.
    """
    denied = None
    if permits:
        references = (item for item, _ in _references_in(resource.spec) if not permits(item))
        denied = frozenset(item.key(resource.key.namespace) for item in references)
    identity = resource.key, resource.created, domain, denied, msgspec.msgpack.encode(resource.spec)
    if (found := _in_use.get(identity)) is None:
        found = _in_use[identity] = ConvertedRoute(resource, domain, denied)
    return found


def _references_in(spec: HTTPRoute | GRPCRoute) -> Iterator[tuple[BackendReference, FieldPath]]:
    rules: Sequence[_Rule] = spec.rules
    for index, rule in enumerate(rules):
        for place, reference in enumerate(rule.backend_refs):
            yield reference, ("spec", "rules", index, "backendRefs", place)
        for place, item in enumerate(rule.filters):
            if mirror := item.request_mirror:
                yield mirror.backend_ref, ("spec", "rules", index, "filters", place)


def _missing_filter(rule: _Rule, path: FieldPath) -> Condition | None:
    """Finds a filter that may refuse callers and does not exist here. It must not be skipped."""
    for item in (*rule.filters, *(x for backend in rule.backend_refs for x in backend.filters)):
        if item.type == INVALID_ROUTE:
            text = "the route has an unknown or invalid field, so its requests get an error"
            return Condition.unmet(ACCEPTED, _UNSUPPORTED, text, ("spec",))
        if item.type not in route_actions.HTTP_FILTERS:
            text = (
                f"there is no filter {shortened(item.type)!r}, so this rule answers with an error"
            )
            return Condition.unmet(RESOLVED_REFS, "InvalidKind", text, path)
    return None
