"""Runs a kubeconfig's credential plugin, by the protocol client.authentication.k8s.io."""

import asyncio
import os
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.kube.kubeconfig import ClusterEntry, ExecPlugin

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_SECONDS = 300  # enough for a login in a browser


class PluginCredential(msgspec.Struct, rename="camel", frozen=True):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __post_init__(self) -> None:
        is_pair = bool(self.client_certificate_data) == bool(self.client_key_data)
        if not (is_pair and (self.token or self.client_key_data)):
            raise ValueError("expected a token, or a certificate with its key")

    def __repr__(self) -> str:
        return "<a plugin's credential>"  # its fields are secrets


class _Reply(msgspec.Struct, rename="camel"):
    api_version: str
    kind: Literal["ExecCredential"]
    status: PluginCredential


async def run_plugin(plugin: ExecPlugin, cluster: ClusterEntry) -> PluginCredential:
    """The plugin shares standard error, and standard input if it may prompt."""
    name = f"the credential plugin {plugin.command}"
    is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise MeshpassError(f"{name} must prompt, and standard input is not a terminal")
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {item.name: item.value for item in plugin.env or ()}
    variables["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    output = await _output_of(plugin, name, variables, is_interactive=is_interactive)
    try:
        reply = msgspec.json.decode(output, type=_Reply)
    except msgspec.DecodeError as error:
        raise MeshpassError(f"{name} did not print an ExecCredential: {error}") from None
    if reply.api_version != plugin.api_version:
        raise MeshpassError(f"{name} answered in {reply.api_version}, not {plugin.api_version}")
    return reply.status


def _cluster_info(cluster: ClusterEntry) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(cluster)
    extensions = {item["name"]: item["extension"] for item in info.pop("extensions", ())}
    return info | {"config": extensions.get(_CLUSTER_EXTENSION)}


async def _output_of(
    plugin: ExecPlugin, name: str, variables: dict[str, str], *, is_interactive: bool
) -> bytes:
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or (),
            env=os.environ | variables,
            stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise MeshpassError(f"cannot run {name}: {reason}", plugin.install_hint or "") from None
    try:
        async with asyncio.timeout(None if is_interactive else _SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise MeshpassError(f"{name} did not finish in {_SECONDS} s") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise MeshpassError(f"{name} exited with status {process.returncode}")
    return output
