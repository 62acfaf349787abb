"""Decides which names in the mesh's settings may be ignored, and refuses the others."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from meshpass._internal.errors import MeshpassError
from meshpass._internal.mesh_file import closest, refuse_misplaced, refuse_wrapper

# Istio's other fields. Ignoring one lets nothing through that it would have refused.
_WITH_NO_EFFECT = (
    *("proxyListenPort", "proxyInboundListenPort", "proxyHttpPort", "hboneIdleTimeout"),
    *("protocolDetectionTimeout", "tcpKeepalive", "dnsRefreshRate", "h2UpgradePolicy"),
    *("ingressClass", "ingressService", "ingressControllerMode", "ingressSelector"),
    *("enableEnvoyAccessLogService", "inboundClusterStatName", "outboundClusterStatName"),
    *("inboundTrafficPolicy", "zoneAwareLbSetting", "defaultHttpRetryPolicy"),
    *("defaultTrafficPolicy", "serviceSettings", "serviceScopeConfigs", "configSources"),
    *("certificates", "ca", "verifyCertificateAtClient"),
)
_ENUM_VALUE = re.compile(r"[A-Z][A-Z0-9_]+")
# One of these as a key, in text that is YAML or in the repr of a value.
_RESTRICTING_KEY = re.compile(
    r"\b(outboundTrafficPolicy|meshMTLS|tlsDefaults|pathNormalization|discoverySelectors)['\"]?:"
)


def refuse_strays(fields: Mapping[str, Any], known: Collection[str], source: object) -> None:
    """Ignoring one could leave the mesh with the wrong identities, or without a restriction."""
    refuse_wrapper(fields, source)
    _refuse_unsupported(fields, source)
    for name, value in fields.items():
        # Istio's nested fields are not all known, so an indented restriction could pass as one.
        if nested := _RESTRICTING_KEY.search(str(value)):
            raise MeshpassError(
                f"{source}: {nested[1]} is under {name}", "Move it to the top level."
            )
        if name in known or name in _WITH_NO_EFFECT:
            continue
        if meant := closest(name, (*known, *_WITH_NO_EFFECT)):
            raise MeshpassError(
                f"{source}: {name} is misspelled", f"Write {meant} so, at the top level."
            )
        if isinstance(value, dict | list) or _ENUM_VALUE.fullmatch(str(value)):
            raise MeshpassError(
                f"{source}: {name} is no mesh setting, and may be meant to restrict",
                "Correct its name or its indentation, or delete it.",
            )
    if isinstance(defaults := fields.get("defaultConfig"), dict):
        for name in defaults:
            # These are ProxyConfig's own, and only look like the mesh's.
            if name not in ("caCertificatesPem", "tracing") and (meant := closest(name, known)):
                raise MeshpassError(
                    f"{source}: {name} is under defaultConfig",
                    f"Write {meant} so, at the top level.",
                )
        others = defaults.keys() - {"proxyHeaders", "gatewayTopology"}
        refuse_misplaced(sorted(others), f"{source}: defaultConfig")


def _refuse_unsupported(fields: Mapping[str, Any], source: object) -> None:
    remedy = "Delete it if the mesh is safe without it."
    if fields.get("serviceEntryVisibility"):
        raise MeshpassError(f"{source}: serviceEntryVisibility is not supported", remedy)
    sources = fields.get("configSources") or []
    if sources not in ([], [{"address": "k8s://"}]):
        cause = "configSources is not supported, so the policies in them would not apply"
        raise MeshpassError(f"{source}: {cause}", remedy)
