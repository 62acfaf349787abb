"""Makes what a test needs, and ends all of it afterwards."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support import manifests
from tests.support.fake_control_plane import FakeControlPlane
from tests.support.ports import free_port
from tests.support.programs import Agent, Istiod, Program
from tests.support.web import Application, fetch


class World:
    def __init__(self, folder):
        self.folder = folder
        self.programs = []
        self.cleanup = ExitStack()

    def keep(self, thing):
        """Close `thing` at the end."""
        self.cleanup.callback(thing.close)
        if isinstance(thing, Program):
            self.programs.append(thing)
        return thing

    def new_folder(self, name):
        return self.folder / f"{name}{len(self.programs)}"

    def istiod(self, *flags, **variables):
        """Not yet started."""
        # Reading the system's roots is a tenth of each start.
        variables.setdefault("SSL_CERT_FILE", "/dev/null")
        return self.keep(Istiod(self.new_folder("istiod"), *flags, **variables))

    def agent(self, control_plane, **options):
        """Not yet started."""
        return self.keep(Agent(self.new_folder("agent"), control_plane, **options))

    def fake(self, *arguments, **options):
        return self.keep(FakeControlPlane(*arguments, **options))

    def application(self, *arguments, **options):
        return self.keep(Application(*arguments, **options))


@contextmanager
def open_world():
    # Not tmp_path: a socket's path may have only 107 bytes.
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        made = World(Path(folder))
        with made.cleanup:
            yield made
        for program in made.programs:
            print(f"--- {program.folder.name}\n{program.log[-3000:]}")  # shown on a failure
        for program in made.programs:
            assert "Traceback" not in program.log
            assert "PRIVATE KEY-----" not in program.log


class Pair:
    """`web` calls `api` through two Envoys. The agents are made, and not yet started."""

    def __init__(self, world, istiod, protocol="HTTP", **variables):
        self.istiod = istiod
        self.application = world.application()
        self.egress, self.ingress = free_port(), free_port()
        self.objects = [
            manifests.service("api", self.egress, protocol),
            manifests.workload("api", self.ingress),
            manifests.sidecar(
                "api", ingress=[manifests.ingress(self.ingress, self.application.port)]
            ),
            manifests.sidecar("web", egress=[manifests.egress(self.egress, protocol)]),
            manifests.mtls("STRICT"),
        ]
        istiod.apply(*self.objects)
        self.client = world.agent(istiod, account="web", envoy=True, **variables)
        self.client.variables["INSTANCE_IP"] = "127.0.0.2"  # Istio tells workloads apart by it
        self.server = world.agent(istiod, account="api", envoy=True, **variables)

    def start(self):
        for agent in (self.client, self.server):
            agent.start()
        self.client.until(lambda: self.call().status == 200, "a request to pass")
        self.client.ready()
        self.server.ready()
        return self

    def call(self, path="/", **headers):
        return fetch(self.egress, path, headers={"host": "api.shop.mesh", **headers})
