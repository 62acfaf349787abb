"""What the ConfigMap of Istio's injector asks for. Ours reads none of it."""

from collections.abc import Iterator

from meshpass._internal.errors import MeshpassError
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, texts_at, value_at
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.config.diagnostics import NO_EFFECT, Code, Diagnostic
from meshpass_istiod.inject.templates import SPIRE

_SPIRES_DRIVER = "csi.spiffe.io"
_STOCK_TEMPLATES = {
    *("sidecar", "gateway", "grpc-simple", "grpc-agent"),
    *("waypoint", "kube-gateway", "agentgateway"),
}
# By the ConfigMap's key and the path in it: Istio's default, and our setting for it, if any.
_SETTINGS: dict[tuple[str, str], tuple[object, str]] = {
    ("config", "defaultTemplates"): (["sidecar"], ""),
    ("config", "injectedAnnotations"): (None, ""),
    ("config", "policy"): ("enabled", "policy"),
    ("config", "alwaysInjectSelector"): (None, "alwaysInjectSelector"),
    ("config", "neverInjectSelector"): (None, "neverInjectSelector"),
    ("values", "sidecarInjectorWebhook.enableNamespacesByDefault"): (False, ""),
    ("values", "sidecarInjectorWebhook.rewriteAppHTTPProbe"): (True, "rewriteAppHTTPProbe"),
    ("values", "pilot.cni.enabled"): (False, "cni"),
    ("values", "global.imagePullSecrets"): (None, "imagePullSecrets"),
    ("values", "global.caAddress"): (None, "env.CA_ADDR"),
    ("values", "global.mountMtlsCerts"): (False, ""),
    ("values", "global.network"): (None, ""),
    ("values", "global.remotePilotAddress"): (None, ""),
    ("values", "global.proxy.includeIPRanges"): ("*", "includeIPRanges"),
    ("values", "global.proxy.excludeIPRanges"): (None, "excludeIPRanges"),
    ("values", "global.proxy.excludeInboundPorts"): (None, "excludeInboundPorts"),
    ("values", "global.proxy.excludeOutboundPorts"): (None, "excludeOutboundPorts"),
    ("values", "global.proxy.includeInboundPorts"): ("*", ""),
    ("values", "global.proxy.includeOutboundPorts"): (None, ""),
    ("values", "global.proxy.logLevel"): ("warning", "logLevel"),
    ("values", "global.proxy.lifecycle"): (None, ""),
    ("values", "global.proxy.outlierLogPath"): (None, ""),
    ("values", "global.proxy.privileged"): (False, ""),
    ("values", "global.proxy.seccompProfile"): (None, ""),
    ("values", "global.proxy.resources.requests"): (
        {"cpu": "100m", "memory": "128Mi"},
        "resources",
    ),
    ("values", "global.proxy.resources.limits"): (
        {"cpu": "2000m", "memory": "1024Mi"},
        "resources",
    ),
}


def injector_problems(inventory: Inventory, target: CheckTarget) -> Iterator[Diagnostic]:
    for item in inventory.of("ConfigMap"):
        if item.key == target.injector_map:
            texts = texts_at(item.content, "data")
            try:
                data = {key: parse_mapping(texts.get(key, ""), key) for key in ("config", "values")}
            except MeshpassError as error:
                yield item.problem(Code.NOT_CHECKED, ("data",), f"not checked: {error}")
            else:
                yield from _templates(item, data)
                yield from _settings(item, data)


def _templates(item: CheckedObject, data: object) -> Iterator[Diagnostic]:
    added = texts_at(data, "config", "templates").keys() - _STOCK_TEMPLATES
    replaced = texts_at(data, "values", "sidecarInjectorWebhook", "templates").keys()
    for name in sorted(added | replaced):
        if name == SPIRE and _SPIRES_DRIVER in texts_at(data, "config", "templates").get(name, ""):
            continue  # ours has that name, and mounts the same socket
        yield item.problem(
            Code.UNSUPPORTED_FIELD,
            ("data", "config"),
            f"the custom template {name} is {NO_EFFECT}",
            "give its pods a container istio-proxy with image: auto, and adjust that",
        )


def _settings(item: CheckedObject, data: object) -> Iterator[Diagnostic]:
    for (key, name), (default, ours) in _SETTINGS.items():
        if value_at(data, key, *name.split(".")) in (default, None, "", [], {}):
            continue
        if ours:
            remedy = f"set injector.{ours} in the chart"
            yield item.problem(
                Code.NOT_CARRIED_OVER, ("data", key), f"{name} is not carried over", remedy
            )
        else:
            yield item.problem(Code.UNSUPPORTED_FIELD, ("data", key), f"{name} is {NO_EFFECT}")
