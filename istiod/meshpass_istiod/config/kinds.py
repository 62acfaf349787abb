"""The table of the kinds that istiod reads.

The sources, the validating webhook and `meshpass check` all take their rules from here, so a new
kind needs its model and one row.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any, NamedTuple

from meshpass_istiod.config import revisions
from meshpass_istiod.config.authorization_policy.spec import AuthorizationPolicy
from meshpass_istiod.config.common.policies import DenyPlaceholder
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.envoy_filter.spec import EnvoyFilter
from meshpass_istiod.config.extensions import extension_placeholder
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway.spec import Gateway, GatewayPlaceholder
from meshpass_istiod.config.gateway_api import references
from meshpass_istiod.config.gateway_api.backend_tls_policy import BackendTargets, BackendTLSPolicy
from meshpass_istiod.config.gateway_api.gateway import KubernetesGateway, ListenerSet
from meshpass_istiod.config.gateway_api.gateway_class import GatewayClass
from meshpass_istiod.config.gateway_api.grpc_route import GRPCRoute
from meshpass_istiod.config.gateway_api.http_route import CommonRoute, HTTPRoute
from meshpass_istiod.config.gateway_api.reference_grant import ReferenceGrant
from meshpass_istiod.config.gateway_api.tls_route import TLSRoute
from meshpass_istiod.config.ingress import INGRESS_GROUP, IngressClass, KubernetesIngress
from meshpass_istiod.config.peer_authentication import PeerAuthentication
from meshpass_istiod.config.proxy_config import ProxyConfig
from meshpass_istiod.config.request_authentication.spec import RequestAuthentication
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.service_entry import ServiceEntry, ServiceEntryPlaceholder
from meshpass_istiod.config.sidecar import Sidecar, SidecarPlaceholder
from meshpass_istiod.config.suggestions import nearest
from meshpass_istiod.config.telemetry.spec import Telemetry
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.config.workload_entry import WorkloadEntry
from meshpass_istiod.config.workload_group import WorkloadGroup

NETWORKING_GROUP = "networking.istio.io"
SECURITY_GROUP = "security.istio.io"
EXTENSIONS_GROUP = "extensions.istio.io"
GATEWAY_API_GROUP = references.GROUP
GATEWAY_API_REFUSAL = "this kind of the Kubernetes Gateway API is not supported"

_NETWORKING_VERSIONS = ("v1", "v1beta1", "v1alpha3")
_SECURITY_VERSIONS = ("v1", "v1beta1")


class Hidden(Enum):
    """Whether discoverySelectors hide a kind. Hiding a namespace must open nothing in it."""

    ALWAYS = auto()
    NEVER = auto()
    UNLESS_RESTRICTING = auto()


class FailClosed(NamedTuple):
    """The rule for replacing an invalid resource that has no last good version."""

    placeholder: Callable[[Any], Model | None]  # from the unchecked spec; None if that is harmless
    effect: str | Callable[[Any], str]  # what users are told; a function takes the placeholder
    keeps_age: bool = False  # being invalid must not move it ahead of an older resource
    # The fields that the placeholder needs of a spec with too many values, besides its small ones.
    read_oversized: Callable[[dict[str, Any]], dict[str, Any]] | None = None


class ResourceKind(NamedTuple):
    """One row of the table: all that sets a kind apart, besides its translation."""

    group: str
    name: str
    versions: tuple[str, ...]
    model: type[Model] | None  # None: it is never applied, and is read only to fail closed
    hidden: Hidden
    fail_closed: FailClosed | None = None  # None: an invalid one is simply not served
    in_other_revision: Callable[[revisions.ForeignResource], revisions.Remainder | None] = (
        revisions.ignored
    )
    # An object with a mistyped kind or group is taken for this kind, by a near name or by one of
    # these fields of its spec, which no other kind has. With None, no object is.
    telltale_fields: tuple[str, ...] | None = None
    is_namespaced: bool = True

    @property
    def api_versions(self) -> list[str]:
        return [f"{self.group}/{version}" for version in self.versions]

    def key(self, namespace: str, name: str) -> Key:
        return Key(self.name, namespace if self.is_namespaced else "", name, self.group)


def _gateway_api(name: str, model: type[Model], *older_versions: str) -> ResourceKind:
    return ResourceKind(GATEWAY_API_GROUP, name, ("v1", *older_versions), model, Hidden.ALWAYS)


def _route(model: type[CommonRoute], *older_versions: str) -> ResourceKind:
    effect = "the requests that it matches get an error"
    fail_closed = FailClosed(model.in_place_of, effect, keeps_age=True)
    return _gateway_api(model.__name__, model, *older_versions)._replace(fail_closed=fail_closed)


def _sidecar_effect(placeholder: SidecarPlaceholder) -> str:
    whose = "that it selects" if placeholder.has_clear_selector else "of its namespace"
    return f"traffic {'to and ' * placeholder.denies_inbound}from the workloads {whose} is denied"


def _entry_effect(placeholder: ServiceEntryPlaceholder) -> str:
    effect = "its ports whose callers may count on TLS have no endpoints"
    if placeholder.is_partial:
        rest = "wildcards may close more than its hosts"
        return f"{effect}, {rest}, and its namespace reaches no unknown host"
    return effect


DENY_SELECTED = FailClosed(
    DenyPlaceholder.in_place_of, "traffic to the workloads that it selects is denied"
)
_PORTS_DENIED = "it may refuse callers, so the inbound or gateway ports that it matches are denied"

KINDS = (
    ResourceKind(
        SECURITY_GROUP,
        "PeerAuthentication",
        _SECURITY_VERSIONS,
        PeerAuthentication,
        Hidden.NEVER,
        DENY_SELECTED,
        revisions.peer_authentication,
        telltale_fields=(),
    ),
    ResourceKind(
        SECURITY_GROUP,
        "AuthorizationPolicy",
        _SECURITY_VERSIONS,
        AuthorizationPolicy,
        Hidden.NEVER,
        DENY_SELECTED,
        revisions.authorization_policy,
        telltale_fields=(),
    ),
    ResourceKind(
        SECURITY_GROUP,
        "RequestAuthentication",
        _SECURITY_VERSIONS,
        RequestAuthentication,
        Hidden.NEVER,
        DENY_SELECTED,
        revisions.request_authentication,
        telltale_fields=(),
    ),
    SIDECAR := ResourceKind(
        NETWORKING_GROUP,
        "Sidecar",
        _NETWORKING_VERSIONS,
        Sidecar,
        Hidden.NEVER,
        FailClosed(SidecarPlaceholder.in_place_of, _sidecar_effect, keeps_age=True),
        revisions.sidecar,
        telltale_fields=("outboundTrafficPolicy",),
    ),
    ResourceKind(
        NETWORKING_GROUP,
        "DestinationRule",
        _NETWORKING_VERSIONS,
        DestinationRule,
        Hidden.ALWAYS,
        FailClosed(DestinationRule.in_place_of, "it asks for TLS, so its host gets no plain text"),
        revisions.destination_rule,
        telltale_fields=("trafficPolicy",),
    ),
    ResourceKind(
        NETWORKING_GROUP,
        "VirtualService",
        _NETWORKING_VERSIONS,
        VirtualService,
        Hidden.ALWAYS,
        FailClosed(
            VirtualService.in_place_of,
            "it refuses some requests, so all that its routes match are refused",
            keeps_age=True,
            read_oversized=VirtualService.read_oversized,
        ),
        revisions.virtual_service,
        telltale_fields=(),
    ),
    GATEWAY := ResourceKind(
        NETWORKING_GROUP,
        "Gateway",
        _NETWORKING_VERSIONS,
        Gateway,
        Hidden.ALWAYS,
        FailClosed(
            GatewayPlaceholder.in_place_of,
            "it is not served, and its hosts that need a client certificate are closed",
            read_oversized=GatewayPlaceholder.read_oversized,
        ),
        revisions.gateway,
        telltale_fields=(),
    ),
    SERVICE_ENTRY := ResourceKind(
        NETWORKING_GROUP,
        "ServiceEntry",
        _NETWORKING_VERSIONS,
        ServiceEntry,
        Hidden.ALWAYS,
        FailClosed(
            ServiceEntryPlaceholder.in_place_of,
            _entry_effect,
            keeps_age=True,
            read_oversized=ServiceEntryPlaceholder.read_oversized,
        ),
        revisions.service_entry,
    ),
    WORKLOAD_ENTRY := ResourceKind(
        NETWORKING_GROUP,
        "WorkloadEntry",
        _NETWORKING_VERSIONS,
        WorkloadEntry,
        Hidden.NEVER,
        in_other_revision=revisions.workload_entry,
    ),
    WORKLOAD_GROUP := ResourceKind(
        NETWORKING_GROUP, "WorkloadGroup", _NETWORKING_VERSIONS, WorkloadGroup, Hidden.ALWAYS
    ),
    ResourceKind(NETWORKING_GROUP, "ProxyConfig", ("v1beta1",), ProxyConfig, Hidden.ALWAYS),
    ResourceKind("telemetry.istio.io", "Telemetry", ("v1", "v1alpha1"), Telemetry, Hidden.ALWAYS),
    ENVOY_FILTER := ResourceKind(
        NETWORKING_GROUP,
        "EnvoyFilter",
        ("v1alpha3",),
        EnvoyFilter,
        Hidden.UNLESS_RESTRICTING,
        FailClosed(partial(extension_placeholder, "EnvoyFilter"), _PORTS_DENIED),
        revisions.envoy_filter,
        telltale_fields=("configPatches",),
    ),
    ResourceKind(
        EXTENSIONS_GROUP,
        "WasmPlugin",
        ("v1alpha1",),
        None,
        Hidden.UNLESS_RESTRICTING,
        FailClosed(partial(extension_placeholder, "WasmPlugin"), _PORTS_DENIED),
        telltale_fields=("phase",),
    ),
    GATEWAY_CLASS := _gateway_api("GatewayClass", GatewayClass, "v1beta1")._replace(
        hidden=Hidden.NEVER, is_namespaced=False
    ),
    KUBERNETES_GATEWAY := _gateway_api("Gateway", KubernetesGateway, "v1beta1"),
    LISTENER_SET := _gateway_api("ListenerSet", ListenerSet),
    _gateway_api("ReferenceGrant", ReferenceGrant, "v1beta1"),
    HTTP_ROUTE := _route(HTTPRoute, "v1beta1"),
    _route(GRPCRoute),
    _gateway_api("TLSRoute", TLSRoute, "v1alpha3", "v1alpha2"),
    _gateway_api("BackendTLSPolicy", BackendTLSPolicy, "v1alpha3")._replace(
        fail_closed=FailClosed(BackendTargets.in_place_of, "Gateways send its Services nothing"),
        in_other_revision=revisions.backend_tls_policy,
    ),
    ResourceKind(INGRESS_GROUP, "Ingress", ("v1",), KubernetesIngress, Hidden.ALWAYS),
    ResourceKind(
        INGRESS_GROUP, "IngressClass", ("v1",), IngressClass, Hidden.NEVER, is_namespaced=False
    ),
)

GROUPS = frozenset(kind.group for kind in KINDS) - {GATEWAY_API_GROUP, INGRESS_GROUP}  # Istio's own

_BY_GROUP_AND_NAME = {(kind.group, kind.name): kind for kind in KINDS}
_BY_NAME = {kind.name: kind for kind in reversed(KINDS)}  # the first row of a name wins
_GUESSABLE = {kind.name: _BY_NAME[kind.name] for kind in KINDS if kind.telltale_fields is not None}


def find_kind(group: str, name: str) -> ResourceKind | None:
    """Returns the row with exactly this group and name."""
    return _BY_GROUP_AND_NAME.get((group, name))


def declared_kind(group: str, name: str) -> ResourceKind | None:
    """Returns the row with this name, even if the group is mistyped."""
    return find_kind(group, name) or _BY_NAME.get(name)


def key_of(group: str, kind: str, namespace: str, name: str) -> Key:
    """A mistyped group leaves the key as it was, so that the last good version is still found."""
    row = declared_kind(group, kind)
    return row.key(namespace, name) if row else Key(kind, namespace, name, group)


def can_be_hidden(key: Key, *, is_restricting: bool) -> bool:
    """Says whether discoverySelectors hide this resource when they do not select its namespace."""
    row = find_kind(key.group, key.kind)
    hidden = row.hidden if row else Hidden.UNLESS_RESTRICTING
    return hidden is Hidden.ALWAYS or (hidden is Hidden.UNLESS_RESTRICTING and not is_restricting)


def is_needed_to_serve(group: str, name: str) -> bool:
    """Says whether istiod must list a kind before it serves.

    It reads the others only to report them.
    """
    return group in (SECURITY_GROUP, EXTENSIONS_GROUP) or declared_kind(group, name) is not None


def is_foreign_group(group: str) -> bool:
    """Other projects have a Gateway or a VirtualService too. A mistyped group is not theirs."""
    return "." in group and not re.search(r"ist[io]{1,2}\b|istio|^(networking|security)\.", group)


def intended_kind(group: str, name: str, spec: Any) -> ResourceKind | None:
    """Returns the restricting kind that an object was meant to be, though its kind or group has a
    typo.
    """
    if row := find_kind(group, name):
        return None if row.telltale_fields is None else row
    fields = spec.keys() if isinstance(spec, dict) else set()
    matching = (row for row in _GUESSABLE.values() if fields & set(row.telltale_fields or ()))
    by_fields, by_name = next(matching, None), _nearest_kind(name)
    if is_foreign_group(group):
        return by_name if by_name is by_fields else None
    return by_name or (by_fields if "istio" in group else None)


@lru_cache(maxsize=64)  # the search is slow, and a mesh has thousands of objects of few kinds
def _nearest_kind(name: str) -> ResourceKind | None:
    return _GUESSABLE.get(nearest(name, _GUESSABLE))
