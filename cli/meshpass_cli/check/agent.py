"""Shows a pod's settings to the agent's own checks."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any, cast

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer, camel_case
from meshpass_agent.settings.configuration import VARIABLES, Configuration
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_agent.settings.unsupported import unsupported_settings
from meshpass_istiod.config.conversion import InvalidError, convert, without_nulls
from meshpass_istiod.config.diagnostics import (
    Code,
    Diagnostic,
    FieldPath,
)
from meshpass_istiod.config.mesh.proxy_headers import ProxyHeaders
from meshpass_istiod.config.mesh.proxy_metadata import ListenerMetadata
from meshpass_istiod.config.names import node_warnings


def faults(
    fields: dict[str, Any], variables: dict[str, str], annotations: dict[str, str]
) -> Iterator[Diagnostic]:
    """Tries one setting at a time, because the agent stops at the first that it refuses."""
    for name, value in fields.items():
        if camel_case(str(name)) == "proxyMetadata" and isinstance(value, dict):
            try:
                variables = ProxyConfig(("ProxyConfig", {name: value})).metadata | variables
            except MeshpassError:
                yield from _faults_of({name: value}, {}, {})
        elif value and camel_case(str(name)) == "proxyHeaders":
            yield from _header_faults(value)
        else:
            yield from _faults_of({name: value}, {}, {})
    for name, value in variables.items():
        if "$(" not in value:  # the kubelet fills that in
            found = list(_faults_of({}, {name: value}, {}))
            yield from found or _metadata_faults(name, value)
    if annotations:
        yield from _faults_of({}, {}, annotations)


def _metadata_faults(variable: str, value: str) -> Iterator[Diagnostic]:
    """The agent passes these on, and istiod would report them once the proxy connects."""
    if variable.startswith("ISTIO_META_") and value:
        metadata = {variable.removeprefix("ISTIO_META_"): value}
        yield from (*node_warnings(metadata), *ListenerMetadata.of(metadata).faults)


def _header_faults(given: object) -> Iterator[Diagnostic]:
    """The agent passes these on, and discovery acts on them."""
    try:
        convert(without_nulls(given), ProxyHeaders, "proxyHeaders")
    except InvalidError as error:
        message = f"{error.finding}; X-Forwarded-Client-Cert would be removed"
        yield Code.INVALID_FIELD.at(None, error.finding.path, message)


def _faults_of(
    fields: dict[str, Any], variables: dict[str, str], annotations: dict[str, str]
) -> Iterator[Diagnostic]:
    path: FieldPath = tuple(map(str, fields))  # it has one field at most
    try:
        for group in VARIABLES if variables else ():
            group(Layer("the sidecar's variables", variables))
        # A real Configuration would read this machine's files.
        given = Namespace(
            flags=Namespace(),
            environment=variables,
            annotations=annotations,
            proxy_config=ProxyConfig(("ProxyConfig", fields)),
        )
        warnings = unsupported_settings(cast(Configuration, given))
    except MeshpassError as error:
        yield Code.STARTUP_REFUSED.at(None, path, f"{error.cause}; the agent would not start")
    else:
        yield from (Code.UNSUPPORTED_FIELD.at(None, path, warning) for warning in warnings)
