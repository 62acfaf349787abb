"""What the wiring of all istiod's parts starts from."""

import argparse
import os
import socket
from collections.abc import Callable

from meshpass._internal.clock import SystemClock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.scope import Scope
from meshpass._internal.service_links import without_service_links
from meshpass._internal.settings import Layer
from meshpass_istiod.app.drain import ServerDrain
from meshpass_istiod.authn.own_issuer import OwnIssuer
from meshpass_istiod.ca.keys.cluster_settings import ClusterKeySettings
from meshpass_istiod.ca.steady_clock import SteadyClock
from meshpass_istiod.connections.registry import (
    ConnectionRegistry,
)
from meshpass_istiod.kube.api import Api, is_in_pod
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.kubeconfig import Context, load_context
from meshpass_istiod.replicas.staleness import Staleness
from meshpass_istiod.settings.environment import Environment, revised
from meshpass_istiod.settings.jwt import JwtSettings
from meshpass_istiod.storage.state_directory import StateDirectory
from meshpass_istiod.xds.server.push_stream import Stream


class Assembly:
    """The settings and shared resources from which the functions in `app` build each part.

    It never leaves `app`: a part is handed only what it uses.
    """

    def __init__(
        self,
        flags: argparse.Namespace,
        scope: Scope,
        connections: ConnectionRegistry[Stream],
        drain: ServerDrain,
    ) -> None:
        self.flags, self.connections, self.drain = flags, connections, drain
        self.run, self.hold = scope.run, scope.hold
        self.clock = SystemClock()
        self.steady_clock = SteadyClock(self.clock)
        self.variables = Layer("the environment", without_service_links(os.environ))
        self.settings = Environment(self.variables)
        self.key_settings = ClusterKeySettings(self.variables)
        self.jwt_settings = JwtSettings(self.variables)
        self.own_issuer = OwnIssuer(self.jwt_settings.issuer_url)
        self.namespace: str = flags.namespace or self.settings.namespace
        self.state = StateDirectory(flags.state_dir) if flags.state_dir else None
        self.pod_name = self.key_settings.pod_name or socket.gethostname()
        self.server = f"{self.pod_name}/{flags.secureGRPCAddr}"  # two servers may share a host
        self.staleness = Staleness(self.server, self.settings.stale_seconds)
        # Each says why istiod is unready.
        self.checks: list[Callable[[], str | None]] = [
            drain.why_unready,
            self.staleness.why_unready,
        ]
        self.cluster: Cluster | None = None
        if flags.context and not flags.kubeconfig:
            raise MeshpassError("--context needs --kubeconfig")
        if flags.kubeconfig or (is_in_pod() and not self.state):
            file = flags.kubeconfig
            context = load_context(file, flags.context) if file else Context.of_this_pod()
            self.cluster = Cluster(Api(context), self.namespace)
            scope.on_exit(self.cluster.api.close)
            self.run(self.cluster.run())
            self.checks.append(self.cluster.why_unready)
        elif not self.state:
            raise MeshpassError(
                "there is nowhere to keep the mesh's keys",
                "Give --state-dir DIR, or --kubeconfig FILE for a cluster.",
            )

    def revised(self, name: str) -> str:
        return revised(name, self.settings.revision)

    def why_unready(self) -> str | None:
        return "\n".join(filter(None, (check() for check in self.checks))) or None
