"""What this agent will do, decided and checked before anything starts."""

from pathlib import Path
from typing import NamedTuple, Self

from meshpass._internal.addresses import Address
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass_agent.control_plane.targets import DialTarget, ca_target, discovery_target
from meshpass_agent.net.sockets import is_live
from meshpass_agent.pki.mounted import MountedPaths, find_mounted
from meshpass_agent.pki.trust import union
from meshpass_agent.plan.node import AgentNode
from meshpass_agent.settings.configuration import Configuration

log = get_logger("agent")


class StartPlan(NamedTuple):
    """The settings, with where the identity comes from and which servers the agent dials."""

    config: Configuration
    node: AgentNode
    external_sds: bool  # another server owns the workload socket, and so the identity
    mounted: MountedPaths | None
    ca: DialTarget | None
    discovery: DialTarget

    @classmethod
    def of(cls, config: Configuration) -> Self:
        external = _has_external_sds(config)
        mounted = None if external else find_mounted(config)
        needs_ca = not external and not (mounted and (mounted.exclusive or not mounted.missing()))
        return cls(
            config,
            AgentNode.of(config, external_sds=external),
            external,
            mounted,
            ca_target(config) if needs_ca else None,
            discovery_target(config),
        )

    @property
    def warnings(self) -> list[str]:
        """Returns the settings that this plan ignores."""
        if self.external_sds and self.config.consumers.output:
            return ["OUTPUT_CERTS has no effect while an external server owns the identity"]
        return []

    @property
    def root_files(self) -> list[Path]:
        """Returns the files of the roots that verify the CA and discovery."""
        secured = (target.tls for target in (self.ca, self.discovery) if target and target.tls)
        return list(dict.fromkeys(tls.roots for tls in secured))

    def configured_roots(self) -> Certificates:
        """Reads the roots that verify the CA and discovery."""
        secured = {target.tls for target in (self.ca, self.discovery) if target and target.tls}
        return union(*(tls.read_roots() for tls in secured))

    @property
    def status_host(self) -> str:
        """Returns the address on which the status and metrics ports listen.

        Empty means every address.
        """
        return self.config.proxy.status_host or (
            "" if self.config.is_in_pod else self.node.loopback
        )

    @property
    def health_host(self) -> str:
        """Returns the address on which Envoy's readiness port listens.

        A gateway's load balancer must reach it.
        """
        is_gateway = self.config.flags.type == "router"
        return (self.config.proxy.status_host or "") if is_gateway else self.status_host

    @property
    def status_address(self) -> Address:
        """Returns the address at which a local caller finds the status port."""
        is_everywhere = self.status_host in ("", "0.0.0.0", "::")
        host = self.node.loopback if is_everywhere else self.status_host
        return Address(host, self.config.proxy_config.status_port)


def _has_external_sds(config: Configuration) -> bool:
    path = config.workload_socket
    if config.consumers.external_sds or is_live(path):
        log.info("an external SDS server owns %s, so the agent asks for no certificate", path)
        return True
    if path.name != "socket":
        raise MeshpassError(
            f"WORKLOAD_IDENTITY_SOCKET_FILE names {path}, and no SDS server listens there",
            "Start that server first, or set MESHPASS_EXTERNAL_SDS=true to wait for it.",
        )
    return False
