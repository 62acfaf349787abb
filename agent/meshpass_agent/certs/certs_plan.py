"""Turns the flags of `meshpass-agent certs`, and its token, into the agent's usual plan."""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.join_token import JoinTarget
from meshpass._internal.sidecar import variables
from meshpass_agent.certs.membership import Membership
from meshpass_agent.certs.state_folder import state_folder_of
from meshpass_agent.control_plane.targets import ca_target, pinned_ca_target
from meshpass_agent.plan.node import AgentNode
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.settings.flags import parse_flags


class CertsOptions(NamedTuple):
    """The flags of `meshpass-agent certs`."""

    output: Path
    token_file: Path | None
    socket: Path | None = None


class CertsConfiguration(Configuration):
    """The agent's settings, with every path taken from the flags."""

    def __init__(
        self, options: CertsOptions, token_path: Path | None, implied: dict[str, str]
    ) -> None:
        self._options, self._token_path = options, token_path
        fixed = {
            variables.OUTPUT_CERTS: str(options.output),
            "DISABLE_ENVOY": "true",
            "MESHPASS_KEEP_CREDENTIAL": "true",
        }
        flags, _ = parse_flags(argparse.ArgumentParser(), [])
        super().__init__(flags, {**os.environ, **fixed, **implied})
        if self.identity.file_mounted or self.consumers.external_sds:
            raise MeshpassError(
                "'meshpass-agent certs' gets its certificate from the CA",
                "Unset FILE_MOUNTED_CERTS and MESHPASS_EXTERNAL_SDS.",
            )

    @property
    def token_path(self) -> Path | None:
        return self._token_path

    @property
    def store_path(self) -> Path:
        return state_folder_of(self._options.output)

    @property
    def is_in_pod(self) -> bool:
        """No injector has arranged the volumes, so a pod's wider modes would not be safe."""
        return False


def certs_plan(options: CertsOptions, member: Membership, *, is_joining: bool) -> StartPlan:
    """A join token is sent only to join. Any other token also serves for renewals."""
    target, token_path = member.target, options.token_file
    implied = _identity_variables(target) if target else {}
    config = CertsConfiguration(options, token_path if is_joining or not target else None, implied)
    if target:
        source = token_path if is_joining and token_path else config.store_path
        ca = pinned_ca_target(config, target.address, target.roots, source)
    elif config.identity.ca_address or "discoveryAddress" in config.proxy_config.origins:
        ca = ca_target(config)
    else:
        raise MeshpassError(
            "the token is not a join token, so it does not say where the CA is",
            "Make one with 'meshpass token create --join', or set CA_ADDR and CA_ROOT_CA.",
        )
    # A rotation knows a workload by its node id, so that must not change with the host's address.
    namespace = config.identity.namespace or ""
    node_id = f"sidecar~127.0.0.1~{member.instance}.{namespace}~{config.domain}"
    node = AgentNode(node_id, "", ("127.0.0.1",), {}, {})
    return StartPlan(config, node, False, None, ca, ca._replace(role="discovery"))


def _identity_variables(target: JoinTarget) -> dict[str, str]:
    """The agent would refuse the certificate of another identity only after the token is spent."""
    names = (variables.TRUST_DOMAIN, variables.POD_NAMESPACE, variables.SERVICE_ACCOUNT)
    implied = dict(zip(names, target.identity, strict=True))
    for name, value in implied.items():
        if (given := os.environ.get(name)) and given != value:
            raise MeshpassError(
                f"the join token is for {target.identity}, and {name} is {given}", f"Unset {name}."
            )
    return implied
