"""Finds the ports that an EnvoyFilter or a WasmPlugin protects, to deny them if it is not applied.

They are read leniently: whatever cannot be read counts as protecting, and as matching more.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from meshpass._internal.sidecar.ports import INBOUND_CAPTURE
from meshpass_istiod.config.common.policies import DenyPlaceholder
from meshpass_istiod.config.conversion import as_list, mappings_in
from meshpass_istiod.config.envoy_filter.spec import TO_ROUTES
from meshpass_istiod.config.suggestions import nearest

IGNORE_UNSUPPORTED = "meshpass.io/ignore-unsupported"  # an annotation
EVERY_PORT = 0

_SPEC_FIELDS = (
    *("selector", "workloadSelector", "targetRef", "targetRefs", "configPatches", "priority"),
    *("phase", "match", "url", "pluginName", "pluginConfig", "type"),
)
_TO_LISTENERS = ("LISTENER", "FILTER_CHAIN", "NETWORK_FILTER", "HTTP_FILTER")
_TO_CONTAINERS = ("LISTENER", "FILTER_CHAIN", *TO_ROUTES)
_FILTER_LISTS = ("filters", "httpfilters", "listenerfilters", "upstreamhttpfilters")
# These settings of a filter chain, a virtual host or a route refuse callers with no filter.
_REFUSING_SETTINGS = (
    *("requireclientcertificate", "validationcontext", "combinedvalidationcontext", "requiretls"),
    *("sourceprefixranges", "directsourceprefixranges"),
)
# Any other filter may decide who gets in. So may any Lua, Wasm or external processor.
_HARMLESS = frozenset(
    """
    adaptive_concurrency admission_control alpn attributegen aws_request_signing bandwidth_limit
    buffer cache compressor connect_grpc_bridge connection_limit cors credential_injector
    custom_response decompressor dynamic_forward_proxy grpc_http1_bridge grpc_http1_reverse_bridge
    grpc_json_transcoder grpc_stats grpc_web gzip header_mutation header_to_metadata health_check
    http_connection_manager http_inspector json_to_metadata local_rate_limit local_ratelimit
    metadata_exchange mongo_proxy mysql_proxy on_demand original_dst original_src peer_metadata
    postgres_proxy proxy_protocol ratelimit router set_filter_state set_metadata sni_cluster
    stackdriver stateful_session stats tap tcp_cluster_rewrite tcp_proxy tls_inspector
    upstream_codec
    """.split()  # noqa: SIM905
)
_ENVOY_TYPE = re.compile(r"envoy\.(?:extensions\.filters|config\.filter)\.\w+\.(\w+)\.")


class ProtectedPorts(NamedTuple):
    inbound: frozenset[int]  # of a sidecar; either set may hold EVERY_PORT
    gateway: frozenset[int]
    is_http_only: bool = False  # an HTTP filter or a route never sees other connections


class ExtensionPlaceholder(DenyPlaceholder, frozen=True):
    """Stands in for an EnvoyFilter or a WasmPlugin that protects some ports."""

    ports: tuple[ProtectedPorts, ...] = ()


def extension_placeholder(kind: str, spec: Any) -> ExtensionPlaceholder | None:
    """Returns None if the extension protects no inbound or gateway port."""
    if isinstance(spec, dict):
        fields = {nearest(name, _SPEC_FIELDS) or name: item for name, item in spec.items()}
        found = list(
            (_protected_by_filter if kind == "EnvoyFilter" else _protected_by_plugin)(fields)
        )
    else:
        fields, found = {}, [_ports(EVERY_PORT, EVERY_PORT)]
    selected = DenyPlaceholder.in_place_of(_selection_in(fields))
    if not (found and selected.selectors):
        return None
    return ExtensionPlaceholder(
        selector=selected.selector, target_refs=selected.targets, ports=tuple(dict.fromkeys(found))
    )


def ports_protected_by(config_patch: dict[str, Any]) -> list[ProtectedPorts]:
    """Takes one entry of an EnvoyFilter's `configPatches`."""
    return list(_protected_by_filter({"configPatches": [config_patch]}))


def _selection_in(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns an extension's selector in the form that a security policy has."""
    labels = _at(fields, "workloadSelector", "labels") or _at(fields, "selector", "matchLabels")
    targets = as_list(fields.get("targetRefs") or fields.get("targetRef"))
    return {
        "selector": {"matchLabels": labels or {}},
        "targetRefs": [
            {name: _at(item, name) or "" for name in ("group", "kind", "name")} for item in targets
        ],
    }


def _protected_by_plugin(fields: dict[str, Any]) -> Iterator[ProtectedPorts]:
    if fields.get("phase") == "STATS":
        return  # with any other phase, or none, nothing says that it admits every caller
    is_http_only = fields.get("type") in (None, "HTTP", "UNSPECIFIED_PLUGIN_TYPE")
    for match in as_list(fields.get("match")) or [{}]:
        mode = _at(match, "mode")
        for entry in as_list(_at(match, "ports")) or [{}]:
            port = _port_in(_at(entry, "number"))
            # For Istio a gateway is a client.
            inbound, gateway = (None if mode == other else port for other in ("CLIENT", "SERVER"))
            yield _ports(inbound, gateway, is_http_only=is_http_only)


def _protected_by_filter(fields: dict[str, Any]) -> Iterator[ProtectedPorts]:
    if "configPatches" not in fields and fields.keys() - set(_SPEC_FIELDS):
        yield _ports(EVERY_PORT, EVERY_PORT)  # the patches may be under an unknown field
    for entry in as_list(fields.get("configPatches")):
        target, context = _at(entry, "applyTo"), _at(entry, "match", "context")
        if context in ("SIDECAR_OUTBOUND", "WAYPOINT") or not _protects(
            target, _at(entry, "patch")
        ):
            continue
        if isinstance(entry, dict) and entry.keys() <= {"applyTo", "match"}:
            continue  # it has no patch, not even under a mistyped name
        port = _matched_port(target, _at(entry, "match"))
        # A sidecar's listener filters run before the connection's port is matched.
        is_shared = target == "LISTENER_FILTER" or port == INBOUND_CAPTURE
        inbound = None if context == "GATEWAY" else EVERY_PORT if is_shared else port
        gateway = None if context == "SIDECAR_INBOUND" else port
        yield _ports(inbound, gateway, is_http_only=target in ("HTTP_FILTER", *TO_ROUTES))


def _matched_port(target: Any, match: Any) -> int:
    if target in TO_ROUTES:
        return _port_in(_at(match, "routeConfiguration", "portNumber"))
    if target not in (*_TO_LISTENERS, "LISTENER_FILTER"):
        return EVERY_PORT
    listener = _at(match, "listener")
    of_chain = target in _TO_LISTENERS[1:] and _at(listener, "filterChain", "destinationPort")
    return _port_in(of_chain or _at(listener, "portNumber"))


def _protects(target: Any, patch: Any) -> bool:
    if target in ("BOOTSTRAP", "EXTENSION_CONFIG"):
        return False  # neither acts on traffic, unless another patch adds a filter that names it
    if _at(patch, "operation") == "REMOVE":
        return target in _TO_CONTAINERS
    value = _at(patch, "value")
    if _at(patch, "filterClass") in ("AUTHN", "AUTHZ") or not isinstance(value, dict):
        return True
    if target not in (*_TO_CONTAINERS, "CLUSTER") and _may_refuse(value):
        return True
    return any(
        any(map(_may_refuse, _filters_in(item))) or (target != "CLUSTER" and _refuses(item))
        for item in mappings_in(value)
    )


def _filters_in(content: dict[str, Any]) -> Iterator[Any]:
    for name in _FILTER_LISTS:
        # An access log has `filters` too, which have no name.
        yield from (item for item in as_list(_at(content, name)) if _at(item, "name"))
    by_name = _at(content, "typedPerFilterConfig")
    for name, config in by_name.items() if isinstance(by_name, dict) else ():
        if _at(config, "disabled") is not True:
            yield {"name": name, "typedConfig": _at(config, "config") or config}


def _may_refuse(entry: Any) -> bool:
    """Envoy knows a filter by its type, and only failing that by its name."""
    config = _at(entry, "typedConfig")
    type_url = str(_at(config, "typeUrl") or _at(config, "@type") or "")
    name = str(_at(entry, "name"))
    if own := _ENVOY_TYPE.search(type_url):
        # Istio's telemetry filters were once Wasm modules.
        if not (own[1] == "wasm" and name.startswith("istio.")):
            return own[1] not in _HARMLESS
    elif type_url and not re.search(r"istio|/stats\.|\.tcp\.metadataexchange\.", type_url):
        return True
    return not name.startswith(("envoy.", "istio.")) or name.rpartition(".")[2] not in _HARMLESS


def _refuses(content: dict[str, Any]) -> bool:
    status = _at(content, "directResponse", "status")
    is_refusal = status is not None and not re.fullmatch(r"[23]\d\d", str(status))
    return is_refusal or any(_at(content, name) for name in _REFUSING_SETTINGS)


def _ports(
    inbound: int | None, gateway: int | None, *, is_http_only: bool = False
) -> ProtectedPorts:
    of_sidecar, of_gateway = (frozenset([] if x is None else [x]) for x in (inbound, gateway))
    return ProtectedPorts(of_sidecar, of_gateway, is_http_only)


def _port_in(value: Any) -> int:
    is_port = re.fullmatch("[0-9]{1,5}", str(value)) and int(value) < 2**16
    return int(value) if is_port else EVERY_PORT


def _at(content: Any, *path: str) -> Any:
    """Returns a nested field or None. Protobuf takes a name in snake case and in camel case."""
    for step in path:
        pairs = content.items() if isinstance(content, dict) else ()
        found = (item for name, item in pairs if name.replace("_", "").lower() == step.lower())
        content = next(found, None)
    return content
