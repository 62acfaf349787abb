"""GRPCRoute: how the gRPC calls to a Gateway or a Service are matched, and where they go."""

from typing import Annotated

from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway_api.http_route import FEW, CommonRoute, CommonRule, ValueMatch


class GRPCMethodMatch(Model, frozen=True):
    type: str = "Exact"
    service: str = ""
    method: str = ""


class GRPCRouteMatch(Model, frozen=True):
    method: GRPCMethodMatch = GRPCMethodMatch()
    headers: tuple[ValueMatch, ...] = ()


class GRPCRouteRule(CommonRule, frozen=True):
    matches: Annotated[tuple[GRPCRouteMatch, ...], FEW] = ()


class GRPCRoute(CommonRoute, frozen=True):
    rules: Annotated[tuple[GRPCRouteRule, ...], FEW] = ()
