"""TLSRoute: sends a gateway's TLS connections to backends by their server name."""

from typing import Annotated

import msgspec

from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway_api.references import BackendRef, Route


class TLSRouteRule(Model, frozen=True):
    name: str = ""
    backend_refs: Annotated[tuple[BackendRef, ...], msgspec.Meta(max_length=16)] = ()


class TLSRoute(Route, frozen=True, kw_only=True):
    rules: Annotated[tuple[TLSRouteRule, ...], msgspec.Meta(min_length=1, max_length=16)]
