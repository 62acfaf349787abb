"""grpcio's own xDS server and client, from examples/, each beside an agent."""

import json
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
            Program(world.new_folder("grpc"), command, bootstrap_of(self.server))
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
            env=bootstrap_of(self.client),
            capture_output=True,
            text=True,
            timeout=60,
        )
        return result.stdout.strip() or result.stderr


class Callers:
    """One process of grpcio channels, as gRPC reads its bootstrap once. The channels stay open."""

    def __init__(self, agent):
        self._child = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("proxyless_caller.py")],
            env=bootstrap_of(agent),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self, target, **headers):
        """The reply and the server's port, or else the error's code and text."""
        print(json.dumps([target, headers]), file=self._child.stdin, flush=True)
        return tuple(json.loads(self._child.stdout.readline()))

    def close(self):
        self._child.kill()
        self._child.communicate()


def bootstrap_of(agent):
    return {"GRPC_XDS_BOOTSTRAP": str(agent.folder / "etc/istio/proxy/grpc-bootstrap.json")}
