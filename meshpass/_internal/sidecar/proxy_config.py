"""Merges the layers of Istio's ProxyConfig, such as the mesh's defaults and a pod's annotation."""

import re
from typing import Any, NamedTuple

from meshpass._internal.document_tree import lacks_space
from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import camel_case

Source = tuple[str, object]  # where some fields came from, and the fields


class MergedProxyConfig(NamedTuple):
    """The merged fields by their camelCase names, with the source of each."""

    fields: dict[str, Any]
    origins: dict[str, str]
    metadata: dict[str, str]  # proxyMetadata
    metadata_origins: dict[str, str]


def merge(*sources: Source) -> MergedProxyConfig:
    """A later source replaces a whole field, but `proxyMetadata` merges by key. Null is unset."""
    merged = MergedProxyConfig({}, {}, {}, {})
    for origin, given in sources:
        fields = {camel_case(name): value for name, value in _items(given, origin)}
        if not isinstance(metadata := fields.get("proxyMetadata", {}), dict):
            raise MeshpassError(f"proxyMetadata in {origin} must map names to values")
        merged.fields.update(fields, proxyMetadata=merged.metadata)
        merged.origins.update(dict.fromkeys(fields, origin))
        for name, value in _items(metadata, f"proxyMetadata in {origin}"):
            merged.metadata[name], merged.metadata_origins[name] = as_text(value), origin
    return merged


def defaults_for_sidecar(defaults: object) -> object:
    """Drops the gateways' topology, with which a sidecar would believe any X-Forwarded-For."""
    if not isinstance(defaults, dict):
        return defaults
    return {
        key: item for key, item in defaults.items() if camel_case(str(key)) != "gatewayTopology"
    }


def as_text(value: object) -> str:
    """Writes a YAML scalar as the value of an environment variable."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _items(fields: Any, origin: str) -> list[tuple[str, Any]]:
    for name, value in (fields or {}).items():
        if value is None and lacks_space(str(name)):
            # The rest of the key is a value, which may be a secret.
            key = re.split("[:=]", str(name), maxsplit=1)[0]
            raise MeshpassError(f"{origin}: {key} has no value", f"Write '{key}: ', with a space.")
    return [(str(name), value) for name, value in (fields or {}).items() if value is not None]
