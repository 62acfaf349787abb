"""The file by which proxyless gRPC programs find the agent and their certificates."""

import json
from typing import Any

from meshpass._internal import rpc
from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import make_directory, replace_file
from meshpass._internal.logs import get_logger
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.identity import IdentitySettings

_SHORTEST_REFRESH, _LONGEST_REFRESH = 1, 60  # gRPC takes none shorter


def write_grpc_bootstrap(plan: StartPlan) -> None:
    path = plan.config.proxy.grpc_bootstrap
    try:
        make_directory(path.parent, 0o755, "GRPC_XDS_BOOTSTRAP")
        replace_file(path, json.dumps(_bootstrap(plan), indent=2).encode(), 0o644)
    except MeshpassError as error:
        if plan.config.proxy.disable_envoy:
            raise
        get_logger("agent").warning("there is no bootstrap for proxyless gRPC: %s", error)


def _bootstrap(plan: StartPlan) -> dict[str, Any]:
    """Its paths are absolute, as the program has a working directory of its own."""
    config = plan.config
    server = {
        "server_uri": rpc.socket_target(config.xds_socket.absolute()).replace(":", "://", 1),
        "channel_creds": [{"type": "insecure"}],
        "server_features": ["xds_v3"],
    }
    fields = {
        "xds_servers": [server],
        "node": plan.node.as_json() | {"metadata": plan.node.metadata | {"GENERATOR": "grpc"}},
        "server_listener_resource_name_template": "xds.istio.io/grpc/lds/inbound/%s",
    }
    if config.consumers.output and not plan.external_sds:
        folder = config.consumers.output.absolute()
        refresh = _refresh_seconds(config.identity, config.consumers.prompt_reload_time)
        files = {
            "certificate_file": str(folder / CHAIN_FILE),
            "private_key_file": str(folder / KEY_FILE),
            "ca_certificate_file": str(folder / ROOTS_FILE),
            "refresh_interval": f"{refresh}s",
        }
        fields["certificate_providers"] = {
            "default": {"plugin_name": "file_watcher", "config": files}
        }
    return fields


def _refresh_seconds(identity: IdentitySettings, reload_time: float) -> int:
    """Several looks fit before the old certificate's end, and in a rotation's wait."""
    overlap = identity.lifetime * (identity.grace_ratio - identity.grace_jitter)
    return min(max(int(min(overlap / 4, reload_time / 2)), _SHORTEST_REFRESH), _LONGEST_REFRESH)
