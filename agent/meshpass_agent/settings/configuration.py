"""Every setting, read once and checked against the others."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path

from meshpass._internal.credential import CHAIN_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.service_links import without_service_links
from meshpass._internal.settings import Layer
from meshpass._internal.sidecar import paths
from meshpass._internal.sidecar.paths import WORKLOAD_SOCKET
from meshpass_agent.net.sockets import SocketAccess
from meshpass_agent.settings.connection import ConnectionSettings
from meshpass_agent.settings.dns import DnsSettings
from meshpass_agent.settings.identity import ConsumerSettings, IdentitySettings
from meshpass_agent.settings.pod import read_pod_file
from meshpass_agent.settings.proxy import ProxySettings
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_agent.settings.status import StatusSettings

VARIABLES = (
    IdentitySettings,
    ConsumerSettings,
    ConnectionSettings,
    ProxySettings,
    StatusSettings,
    DnsSettings,
)


def describe_settings() -> str:
    variables = "\n".join(group.describe() for group in VARIABLES)
    return f"environment:\n{variables}\n\nfields of PROXY_CONFIG (YAML):\n{ProxyConfig.describe()}"


class Configuration:
    """The agent's flags, variables, pod files and ProxyConfig, parsed and cross-checked."""

    def __init__(self, flags: argparse.Namespace, environment: Mapping[str, str]) -> None:
        environment = without_service_links(environment)
        variables = Layer("the environment", environment)
        self.flags = flags
        self.environment = environment
        self.identity = IdentitySettings(variables)
        self.consumers = ConsumerSettings(variables)
        self.connection = ConnectionSettings(variables)
        self.proxy = ProxySettings(variables)
        self.status = StatusSettings(variables)
        self.dns = DnsSettings(variables)
        self.labels = read_pod_file(paths.POD_LABELS)
        self.annotations = read_pod_file(paths.POD_ANNOTATIONS)
        self.proxy_config = ProxyConfig.load(
            flags.meshConfig, variables, self.annotations, is_gateway=flags.type == "router"
        )
        self._check_combinations()

    @property
    def domain(self) -> str:
        return str(self.flags.domain or f"{self.identity.namespace or ''}.svc.cluster.local")

    @property
    def is_in_pod(self) -> bool:
        """There the application is another user, and the volume is the boundary.

        The kubelet gives every container this variable. POD_NAME and POD_NAMESPACE prove nothing,
        as VMs have them too.
        """
        return bool(self.environment.get("KUBERNETES_SERVICE_HOST"))

    @property
    def socket_access(self) -> SocketAccess:
        """Who may connect to the workload socket and to the xDS socket."""
        group = self.consumers.socket_group
        usual = 0o660 if group is not None else 0o666 if self.is_in_pod else 0o600
        return SocketAccess(self.consumers.socket_mode or usual, group)

    @property
    def runs_generated_bootstrap(self) -> bool:
        """Whether there is an Envoy whose ports and sockets the agent has chosen."""
        return not (self.proxy.disable_envoy or self.proxy_config.custom_config_file)

    @property
    def xds_socket(self) -> Path:
        return self.proxy_config.config_path / "XDS"

    @property
    def envoys_xds_socket(self) -> Path:
        """Only the agent's user can enter its folder, so its streams count as Envoy's."""
        return self.proxy_config.config_path / ".envoy" / "XDS"

    @property
    def envoys_admin_socket(self) -> Path | None:
        """Outside a pod, the agent holds the admin port and relays it to this."""
        is_relayed = self.runs_generated_bootstrap and not self.is_in_pod
        return self.envoys_xds_socket.with_name("admin") if is_relayed else None

    @property
    def workload_socket(self) -> Path:
        return WORKLOAD_SOCKET.with_name(self.consumers.socket_name)

    @property
    def token_path(self) -> Path | None:
        return paths.TOKEN

    @property
    def store_path(self) -> Path:
        return self.proxy_config.config_path / "store"

    @property
    def keeps_key_on_disk(self) -> bool:
        """Whether the CA's latest certificate, and its key, outlast a restart."""
        return self.identity.keep_credential or self.consumers.output is not None

    def is_output(self, folder: Path) -> bool:
        """Whether the files in `folder` are the agent's own work."""
        output = self.consumers.output
        return output is not None and output.resolve() == folder.resolve()

    def has_output_files(self) -> bool:
        output = self.consumers.output
        return output is not None and os.path.lexists(output / CHAIN_FILE)

    @property
    def is_output_private(self) -> bool:
        """Whether OUTPUT_CERTS is only the agent's own PROV_CERT, and is opened to nobody else."""
        consumers, provisioned = self.consumers, self.identity.provisioned
        is_shared = consumers.output_group is not None or (consumers.output_mode or 0) & 0o044
        return bool(provisioned and self.is_output(provisioned) and not is_shared)

    def prefixed(self, prefix: str) -> dict[str, str]:
        """The variables whose names start with `prefix`, by the rest of the name."""
        return {
            name.removeprefix(prefix): value
            for name, value in self.environment.items()
            if name.startswith(prefix)
        }

    def _check_combinations(self) -> None:
        if self.identity.file_mounted and self.identity.provisioned:
            raise MeshpassError(
                "FILE_MOUNTED_CERTS and PROV_CERT are both set",
                "Unset PROV_CERT to serve mounted files, or FILE_MOUNTED_CERTS to use the CA.",
            )
        self.status.verify_targets(
            {
                "statusPort": self.proxy_config.status_port,
                "proxyAdminPort": self.proxy_config.admin_port,
                "ENVOY_STATUS_PORT": self.proxy.health_port,
                "ENVOY_PROMETHEUS_PORT": self.proxy.metrics_port,
            }
        )
        consumers = self.consumers
        if consumers.has_reload_hook and not consumers.output:
            raise MeshpassError(
                "MESHPASS_RELOAD_COMMAND and MESHPASS_RELOAD_PID_FILE follow the certificate files",
                "Set OUTPUT_CERTS too.",
            )
