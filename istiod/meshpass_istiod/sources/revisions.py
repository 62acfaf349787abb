"""What is left of a resource whose label gives it to another revision.

Istio passes over all of them. Then a namespace that moves here would lose its policies, so
whatever in them restricts traffic still holds. It yields to this revision's own resources.
"""

import math
from typing import cast

from msgspec import to_builtins
from msgspec.structs import replace

from meshpass_istiod.config.authorization_policy.spec import AuthorizationPolicy
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.config.policies import MutualTls, PeerAuthentication
from meshpass_istiod.config.request_authentication.spec import RequestAuthentication
from meshpass_istiod.config.resources import DRY_RUN, REVISION, ConfigResource
from meshpass_istiod.config.services import ServiceEntry, WorkloadEntry
from meshpass_istiod.config.sidecar import Sidecar, SidecarTrafficPolicy
from meshpass_istiod.config.virtual_service.actions import DirectResponse
from meshpass_istiod.config.virtual_service.spec import HttpRoute, VirtualService, has_refusal
from meshpass_istiod.kube.api import Json
from meshpass_istiod.sources.last_good import ParseResult
from meshpass_istiod.sources.parsing import parse_cluster_object

_FORBIDDEN = DirectResponse(status=403)


def parse_for_revision(revision: str | None, item: Json) -> ParseResult:
    """With no revision, every resource is served."""
    parsed = parse_cluster_object(item)
    owner = item["metadata"].get("labels", {}).get(REVISION, revision)
    if revision is None or owner == revision:
        return parsed
    key, origin, resource, deny_placeholder, *_ = parsed
    notice = f"{origin}: {key}: is labelled for the revision {owner!r}"
    if not resource and deny_placeholder:
        newest = replace(deny_placeholder, created=math.inf)
        return parsed._replace(
            deny_placeholder=newest, warnings=(f"{notice}, and may restrict traffic",)
        )
    if resource and (
        rest := _rest_of(resource, owner) or _rest_of_rule(resource, owner, deny_placeholder)
    ):
        return parsed._replace(resource=rest[0], warnings=(f"{notice}; {rest[1]}",))
    return ParseResult(key, origin, None, None, warnings=(f"{notice}; it is passed over",))


def _rest_of(
    resource: ConfigResource[Model], owner: str
) -> tuple[ConfigResource[Model], str] | None:
    """The part of it that holds here, if any, and a sentence that says so."""
    match resource.spec:
        case WorkloadEntry():
            # Without its record, a proxy would choose its own labels, and so its policies.
            return replace(resource, annotations={}, is_healthy=False), "it counts as unhealthy"
        case AuthorizationPolicy() if DRY_RUN in resource.annotations:
            return None
        case AuthorizationPolicy(action="DENY" | "CUSTOM"):
            return resource, "it holds all the same"
        case AuthorizationPolicy(action="ALLOW"):
            spare = replace(resource, annotations={REVISION: owner})
            return spare, "it holds for workloads that have no other ALLOW policy"
        case PeerAuthentication() as policy if strict := _strict_part_of(policy):
            # As the newest, it yields to any of this revision's that is just as narrow.
            newest = replace(resource, spec=cast(Model, strict), created=math.inf)
            return newest, "only what it makes STRICT holds"
        case RequestAuthentication():
            # With no keys its issuers admit nobody, and their claims' headers are still cleared.
            keyless = replace(resource, annotations={REVISION: owner})
            return keyless, "its issuers' tokens are refused, unless this revision has that issuer"
    return None


def _rest_of_rule(
    resource: ConfigResource[Model], owner: str, deny_placeholder: ConfigResource[Model] | None
) -> tuple[ConfigResource[Model], str] | None:
    """The same for a traffic rule. One that restricts nothing has no `denial`."""
    if not deny_placeholder:
        return None
    newest, closed = (replace(item, created=math.inf) for item in (resource, deny_placeholder))
    match resource.spec:
        case Sidecar(outbound_traffic_policy=SidecarTrafficPolicy(mode="REGISTRY_ONLY")):
            return newest, "it is REGISTRY_ONLY, so it still holds"
        case Sidecar() as sidecar:
            spec = cast(Model, replace(sidecar, outbound_traffic_policy=None))
            spare = replace(resource, spec=spec, annotations={REVISION: owner})
            return spare, "its ingress and egress hold for workloads that have no other Sidecar"
        case DestinationRule():
            return newest, "it asks for TLS, so it still holds"
        case VirtualService(gateways=() | ("mesh",)):
            return newest, "it refuses some requests, so it still holds"
        case VirtualService() as service:
            # Its other routes must not open on this revision's gateways, nor hide their routes.
            http = tuple(
                route
                if route.direct_response
                else HttpRoute(match=route.match, direct_response=_FORBIDDEN)
                for route in service.http
                if has_refusal(to_builtins(route))
            )
            if http:
                spec = cast(Model, replace(service, http=http, tcp=(), tls=()))
                return replace(newest, spec=spec), "only its routes that refuse requests hold"
        case ServiceEntry():
            return closed, "its ports whose callers may count on TLS have no endpoints"
        case Gateway():
            return closed, "its hosts that need a client certificate are closed"
    return None


def _strict_part_of(policy: PeerAuthentication) -> PeerAuthentication | None:
    ports = {port: tls for port, tls in policy.port_level_mtls.items() if tls.mode == "STRICT"}
    if policy.mtls.mode == "STRICT":
        return replace(policy, port_level_mtls=ports)
    return replace(policy, mtls=MutualTls(), port_level_mtls=ports) if ports else None
