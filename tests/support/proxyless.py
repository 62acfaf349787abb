"""grpcio's own xDS server and client, from examples/, each beside an agent."""

import subprocess
import sys
from pathlib import Path

from tests.support import manifests
from tests.support.ports import free_port
from tests.support.programs import Program

EXAMPLES = Path(__file__).parents[2] / "examples"


class ProxylessPair:
    def __init__(self, world, istiod, **variables):
        self.port = free_port()
        self.objects = [
            manifests.service("api", self.port, "GRPC"),
            manifests.workload("api", self.port),
            manifests.mtls("STRICT"),
            manifests.manifest(
                "DestinationRule",
                "api",
                host="api.shop.mesh",
                trafficPolicy={"tls": {"mode": "ISTIO_MUTUAL"}},
            ),
        ]
        istiod.apply(*self.objects)
        self.client, self.server = (
            world.agent(istiod, account=account, OUTPUT_CERTS="certs", **variables)
            for account in ("web", "api")
        )
        self.client.variables["INSTANCE_IP"] = "127.0.0.2"
        command = [sys.executable, EXAMPLES / "proxyless_server.py", f"127.0.0.1:{self.port}"]
        self.application = world.keep(
            Program(world.new_folder("grpc"), command, _bootstrap_of(self.server))
        )

    def start(self):
        for agent in (self.client.start(), self.server.start()):
            agent.ready()
        self.application.start()
        return self

    def call(self):
        """From another working directory than the agent's."""
        command = [sys.executable, EXAMPLES / "proxyless_client.py", f"api.shop.mesh:{self.port}"]
        result = subprocess.run(
            command,
            cwd="/",
            env=_bootstrap_of(self.client),
            capture_output=True,
            text=True,
            timeout=60,
        )
        return result.stdout.strip() or result.stderr


def _bootstrap_of(agent):
    return {"GRPC_XDS_BOOTSTRAP": str(agent.folder / "etc/istio/proxy/grpc-bootstrap.json")}
