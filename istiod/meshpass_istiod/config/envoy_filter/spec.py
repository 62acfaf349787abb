"""EnvoyFilter: patches to the Envoy configuration of the proxies that it selects."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from meshpass_istiod.config.budget import require_few
from meshpass_istiod.config.common.policies import AccessPolicy, PolicySelector, TargetRef
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath
from meshpass_istiod.config.envoy_filter.reserved_names import refuse_reserved_names
from meshpass_istiod.config.envoy_filter.values import parse_value
from meshpass_istiod.config.fields import Labels, Model, require, require_selector
from meshpass_istiod.config.virtual_service.matches import groups_in_regex

ApplyTo = Literal[
    "LISTENER",
    "LISTENER_FILTER",
    "FILTER_CHAIN",
    "NETWORK_FILTER",
    "HTTP_FILTER",
    "ROUTE_CONFIGURATION",
    "VIRTUAL_HOST",
    "HTTP_ROUTE",
    "CLUSTER",
    "EXTENSION_CONFIG",
    "BOOTSTRAP",
]
Context = Literal["ANY", "SIDECAR_INBOUND", "SIDECAR_OUTBOUND", "GATEWAY", "WAYPOINT"]
PatchOperation = Literal[
    "MERGE",
    "MERGE_AND_REPLACE_LIST",
    "ADD",
    "REMOVE",
    "REPLACE",
    "INSERT_BEFORE",
    "INSERT_AFTER",
    "INSERT_FIRST",
]
FilterClass = Literal["UNSPECIFIED", "AUTHN", "AUTHZ", "STATS"]
_Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]  # 0 matches any

REFERENCED_SERVICES = "envoyfilter.istio.io/referenced-services"  # an annotation
MERGES = ("MERGE", "MERGE_AND_REPLACE_LIST")
ADDITIONS = ("ADD", "INSERT_BEFORE", "INSERT_AFTER", "INSERT_FIRST")
TO_FILTERS = ("LISTENER_FILTER", "NETWORK_FILTER", "HTTP_FILTER")
TO_LISTENERS = ("LISTENER", "FILTER_CHAIN", *TO_FILTERS)
TO_ROUTES: tuple[ApplyTo, ...] = ("ROUTE_CONFIGURATION", "VIRTUAL_HOST", "HTTP_ROUTE")
TO_RESOURCES = ("LISTENER", "CLUSTER", "EXTENSION_CONFIG")  # of which a patch can add one
RBAC_FILTERS = ("envoy.filters.http.rbac", "envoy.filters.network.rbac")

_MOST_PATCHES = 256
_MOST_COPIED_BYTES = 64 * 1024
_TYPES = {
    "LISTENER": "envoy.config.listener.v3.Listener",
    "LISTENER_FILTER": "envoy.config.listener.v3.ListenerFilter",
    "FILTER_CHAIN": "envoy.config.listener.v3.FilterChain",
    "NETWORK_FILTER": "envoy.config.listener.v3.Filter",
    "HTTP_FILTER": "envoy.extensions.filters.network.http_connection_manager.v3.HttpFilter",
    "ROUTE_CONFIGURATION": "envoy.config.route.v3.RouteConfiguration",
    "VIRTUAL_HOST": "envoy.config.route.v3.VirtualHost",
    "HTTP_ROUTE": "envoy.config.route.v3.Route",
    "CLUSTER": "envoy.config.cluster.v3.Cluster",
    "EXTENSION_CONFIG": "envoy.config.core.v3.TypedExtensionConfig",
}
_OPERATIONS = {
    **dict.fromkeys(_TYPES, (*MERGES, *ADDITIONS, "REMOVE")),
    **dict.fromkeys((*TO_FILTERS, "VIRTUAL_HOST"), (*MERGES, *ADDITIONS, "REMOVE", "REPLACE")),
    "ROUTE_CONFIGURATION": MERGES,
    "EXTENSION_CONFIG": ADDITIONS,
}
_AS_WRITTEN = ("value", "labels", "metadata")  # the names under these are not the model's


class SubFilterMatch(Model, frozen=True):
    name: str = ""


class FilterMatch(Model, frozen=True):
    name: str = ""
    sub_filter: SubFilterMatch = SubFilterMatch()


class FilterChainMatch(Model, frozen=True):
    name: str = ""
    sni: str = ""
    transport_protocol: str = ""
    application_protocols: str = ""
    destination_port: _Port = 0
    filter: FilterMatch = FilterMatch()


class ListenerMatch(Model, frozen=True):
    name: str = ""
    port_number: _Port = 0
    port_name: str = ""
    listener_filter: str = ""
    filter_chain: FilterChainMatch = FilterChainMatch()


class PatchedRouteMatch(Model, frozen=True):
    name: str = ""
    action: Literal["ANY", "ROUTE", "REDIRECT", "DIRECT_RESPONSE"] = "ANY"


class VirtualHostMatch(Model, frozen=True):
    name: str = ""
    domain_name: str = ""
    route: PatchedRouteMatch | None = None


class RouteConfigurationMatch(Model, frozen=True):
    name: str = ""
    port_number: _Port = 0
    port_name: str = ""
    gateway: str = ""
    vhost: VirtualHostMatch = VirtualHostMatch()


class ClusterMatch(Model, frozen=True):
    name: str = ""
    service: str = ""
    subset: str = ""
    port_number: _Port = 0


class ProxyMatch(Model, frozen=True):
    proxy_version: str = ""
    metadata: Labels = {}

    def __post_init__(self) -> None:
        if self.proxy_version:
            groups_in_regex(self.proxy_version, "proxyVersion")


class ObjectMatch(Model, frozen=True):
    context: Context = "ANY"
    proxy: ProxyMatch | None = None
    listener: ListenerMatch = ListenerMatch()
    route_configuration: RouteConfigurationMatch = RouteConfigurationMatch()
    cluster: ClusterMatch = ClusterMatch()
    waypoint: dict[str, Any] | None = None


class PatchContent(Model, frozen=True):
    operation: PatchOperation
    value: dict[str, Any] | None = None
    filter_class: FilterClass = "UNSPECIFIED"

    def __post_init__(self) -> None:
        require(self.value is not None or self.operation == "REMOVE", "value", "this is missing")


class ConfigPatch(Model, frozen=True):
    apply_to: ApplyTo
    patch: PatchContent
    match: ObjectMatch = ObjectMatch()

    @property
    def is_applied(self) -> bool:
        """The agent writes the bootstrap, and there are no waypoints."""
        return self.apply_to != "BOOTSTRAP" and not self._is_for_waypoints

    @property
    def is_copied(self) -> bool:
        """Whether its value may go into as many places as the mesh has services or routes."""
        is_outbound = self.match.context in ("ANY", "SIDECAR_OUTBOUND")
        is_new = self.patch.operation in ADDITIONS and self.apply_to in TO_RESOURCES
        return self.apply_to in TO_ROUTES or (is_outbound and not is_new)

    @property
    def _is_for_waypoints(self) -> bool:
        return self.match.context == "WAYPOINT" or self.match.waypoint is not None

    def ignored_fields(self) -> Iterator[FieldPath]:
        if not self.is_applied:
            yield ("match",) if self._is_for_waypoints else ("applyTo",)
        elif self.match.listener.port_name:
            yield ("match", "listener", "portName")

    def serialised_value(self, path: FieldPath) -> bytes:
        """Raises InvalidError, also for what Istio would take and then ignore."""
        target, operation = self.apply_to, self.patch.operation
        if operation not in _OPERATIONS[target]:
            hint = f"expected {' or '.join(_OPERATIONS[target])}"
            raise InvalidError((*path, "patch", "operation"), f"{target} has no {operation}", hint)
        self._check_match((*path, "match"))
        if operation == "REMOVE":
            return b""
        path, is_whole = (*path, "patch", "value"), operation not in MERGES
        value = parse_value(_TYPES[target], self.patch.value, path, is_whole=is_whole)
        refuse_reserved_names(self.patch.value, path, is_filter=target in TO_FILTERS)
        if is_whole and target == "LISTENER" and not value.name:
            raise InvalidError((*path, "name"), "this is missing")
        return bytes(value.SerializeToString(deterministic=True))

    def _check_match(self, path: FieldPath) -> None:
        target, match = self.apply_to, self.match
        for name, part, targets in (
            ("listener", match.listener, TO_LISTENERS),
            ("routeConfiguration", match.route_configuration, TO_ROUTES),
            ("cluster", match.cluster, ("CLUSTER",)),
        ):
            if part != type(part)() and target not in (*targets, "EXTENSION_CONFIG"):
                raise InvalidError((*path, name), f"this cannot match a patch to {target}")
        if match.listener.filter_chain.filter.sub_filter.name and target != "HTTP_FILTER":
            where = (*path, "listener", "filterChain", "filter", "subFilter")
            raise InvalidError(where, "this is only for a patch to HTTP_FILTER")
        needs_anchor = target in TO_FILTERS and self.patch.operation in ("REMOVE", "REPLACE")
        if needs_anchor and not anchor_of(target, match.listener):
            raise InvalidError(path, f"name the filter to {self.patch.operation.lower()}")


class PatchSelector(Model, frozen=True):
    labels: Labels = {}

    def __post_init__(self) -> None:
        require_selector(self.labels, "labels")


class EnvoyFilter(Model, frozen=True, dict=True):
    workload_selector: PatchSelector = PatchSelector()
    target_refs: tuple[TargetRef, ...] = ()
    config_patches: tuple[ConfigPatch, ...] = ()
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)] = 0

    def __post_init__(self) -> None:
        _ = self.selection
        require_few(len(self.config_patches), _MOST_PATCHES, "configPatches", "their number")
        copied = sum(len(x) for n, x in self.values.items() if self.config_patches[n].is_copied)
        what = "the size in bytes of the values for routes and for outbound resources"
        require_few(copied, _MOST_COPIED_BYTES, "configPatches", what)

    @property
    def selection(self) -> AccessPolicy:
        """It selects workloads as a security policy does."""
        selector = PolicySelector(match_labels=self.workload_selector.labels)
        return AccessPolicy(selector=selector, target_refs=self.target_refs)

    @cached_property
    def values(self) -> dict[int, bytes]:
        """The serialised value of each patch that is applied, by its position."""
        return {
            index: item.serialised_value(("spec", "configPatches", index))
            for index, item in enumerate(self.config_patches)
            if item.is_applied
        }

    def removals_of_policies(self) -> Iterator[Diagnostic]:
        for index, item in enumerate(self.config_patches):
            is_removal = item.is_applied and item.patch.operation == "REMOVE"
            is_rbac = anchor_of(item.apply_to, item.match.listener) in RBAC_FILTERS
            is_filter = item.apply_to in TO_FILTERS and item.match.context != "SIDECAR_OUTBOUND"
            if is_removal and is_rbac and is_filter:
                yield Code.PATCH_REMOVES_POLICIES.at(
                    None,
                    ("spec", "configPatches", index),
                    "the built-in RBAC filters stay, so policies and revocations still apply",
                    "to open a port, use an AuthorizationPolicy",
                )

    def ignored_fields(self) -> Iterator[FieldPath]:
        yield from self.selection.ignored_fields()
        yield from super().ignored_fields()


def anchor_of(target: ApplyTo, match: ListenerMatch) -> str:
    """Returns the name of the filter at which a patch to a list of filters acts, if it has one."""
    if target == "LISTENER_FILTER":
        return match.listener_filter
    network = match.filter_chain.filter
    return network.sub_filter.name if target == "HTTP_FILTER" else network.name


def in_camel_case(spec: Any) -> Any:
    """Respells the model's own fields, which Istio also takes in snake case."""
    if isinstance(spec, list):
        return [*map(in_camel_case, spec)]
    if not isinstance(spec, dict):
        return spec
    found = {}
    for name, item in spec.items():
        camel = re.sub("_([a-z])", lambda letter: letter[1].upper(), name)
        # With both spellings, the second is refused as unknown.
        found[name if camel in spec else camel] = (
            item if name in _AS_WRITTEN else in_camel_case(item)
        )
    return found
