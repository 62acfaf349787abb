"""What still applies of a resource whose `istio.io/rev` label gives it to another revision.

Istio ignores all of them. A namespace that moves here would then lose its policies, so whatever
in them restricts traffic still applies, and yields to this revision's own resources. The table of
kinds names one of these functions for each kind.
"""

import math
from typing import NamedTuple, cast

from msgspec import to_builtins
from msgspec.structs import replace

from meshpass_istiod.config.authorization_policy.spec import AuthorizationPolicy
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.peer_authentication import MutualTls, PeerAuthentication
from meshpass_istiod.config.resources import DRY_RUN, REVISION, ConfigResource
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.config.virtual_service.actions import DirectResponse
from meshpass_istiod.config.virtual_service.spec import HttpRoute, VirtualService, has_refusal

_FORBIDDEN = DirectResponse(status=403)


class ForeignResource(NamedTuple):
    """A valid resource of another revision."""

    resource: ConfigResource[Model]
    revision: str
    deny_placeholder: ConfigResource[Model] | None  # None if it restricts nothing


class Remainder(NamedTuple):
    """The part of another revision's resource that applies here, and a sentence that says so."""

    resource: ConfigResource[Model]
    explanation: str


def ignored(foreign: ForeignResource) -> None:
    """Applies nothing of another revision's resource."""


def workload_entry(foreign: ForeignResource) -> Remainder:
    """Keeps another revision's WorkloadEntry, as unhealthy.

    Without its WorkloadEntry, a proxy would choose its own labels, and so its policies.
    """
    unhealthy = replace(foreign.resource, annotations={}, is_healthy=False)
    return Remainder(unhealthy, "it counts as unhealthy")


def authorization_policy(foreign: ForeignResource) -> Remainder | None:
    resource = foreign.resource
    match resource.spec:
        case AuthorizationPolicy() if DRY_RUN in resource.annotations:
            return None
        case AuthorizationPolicy(action="DENY" | "CUSTOM"):
            return Remainder(resource, "it applies all the same")
        case AuthorizationPolicy(action="ALLOW"):
            explanation = "it applies to workloads that have no other ALLOW policy"
            return Remainder(_as_fallback(foreign), explanation)
    return None


def peer_authentication(foreign: ForeignResource) -> Remainder | None:
    policy = cast(PeerAuthentication, foreign.resource.spec)
    ports = {port: tls for port, tls in policy.port_level_mtls.items() if tls.mode == "STRICT"}
    if policy.mtls.mode != "STRICT" and not ports:
        return None
    mtls = policy.mtls if policy.mtls.mode == "STRICT" else MutualTls()
    strict = cast(Model, replace(policy, mtls=mtls, port_level_mtls=ports))
    newest = _as_newest(replace(foreign.resource, spec=strict))
    return Remainder(newest, "only what it makes STRICT applies")


def request_authentication(foreign: ForeignResource) -> Remainder:
    """Keeps another revision's RequestAuthentication without its keys.

    Its issuers then admit nobody, and their claims' headers are still cleared.
    """
    explanation = "its issuers' tokens are refused, unless this revision has that issuer"
    return Remainder(_as_fallback(foreign), explanation)


def sidecar(foreign: ForeignResource) -> Remainder | None:
    spec = cast(Sidecar, foreign.resource.spec)
    if spec.outbound_traffic_policy and spec.outbound_traffic_policy.mode == "REGISTRY_ONLY":
        return Remainder(_as_newest(foreign.resource), "it is REGISTRY_ONLY, so it still applies")
    rest = cast(Model, replace(spec, outbound_traffic_policy=None))
    explanation = "its ingress and egress apply to workloads that have no other Sidecar"
    return Remainder(replace(_as_fallback(foreign), spec=rest), explanation)


def destination_rule(foreign: ForeignResource) -> Remainder | None:
    if not foreign.deny_placeholder:
        return None
    return Remainder(_as_newest(foreign.resource), "it asks for TLS, so it still applies")


def virtual_service(foreign: ForeignResource) -> Remainder | None:
    if not foreign.deny_placeholder:
        return None
    spec, newest = cast(VirtualService, foreign.resource.spec), _as_newest(foreign.resource)
    if spec.gateways in ((), ("mesh",)):
        return Remainder(newest, "it refuses some requests, so it still applies")
    # Its other routes must not open on this revision's gateways, nor hide their routes.
    http = tuple(
        route if route.direct_response else HttpRoute(match=route.match, direct_response=_FORBIDDEN)
        for route in spec.http
        if has_refusal(to_builtins(route))
    )
    if not http:
        return None
    refusing = cast(Model, replace(spec, http=http, tcp=(), tls=()))
    return Remainder(replace(newest, spec=refusing), "only its routes that refuse requests apply")


def backend_tls_policy(foreign: ForeignResource) -> Remainder:
    return Remainder(_as_newest(foreign.resource), "it asks for TLS, so it still applies")


def envoy_filter(foreign: ForeignResource) -> Remainder | None:
    if not foreign.deny_placeholder:
        return None
    return Remainder(foreign.resource, "it may refuse callers, so it still applies")


def service_entry(foreign: ForeignResource) -> Remainder | None:
    return _closed(foreign, "its ports whose callers may count on TLS have no endpoints")


def gateway(foreign: ForeignResource) -> Remainder | None:
    return _closed(foreign, "its hosts that need a client certificate are closed")


def _closed(foreign: ForeignResource, explanation: str) -> Remainder | None:
    placeholder = foreign.deny_placeholder
    return Remainder(_as_newest(placeholder), explanation) if placeholder else None


def _as_newest(resource: ConfigResource[Model]) -> ConfigResource[Model]:
    """Dates a resource last, so that it yields to any equally narrow one of this revision."""
    return replace(resource, created=math.inf)


def _as_fallback(foreign: ForeignResource) -> ConfigResource[Model]:
    """Translation uses a resource with this mark only where this revision has none of its own."""
    return replace(foreign.resource, annotations={REVISION: foreign.revision})
