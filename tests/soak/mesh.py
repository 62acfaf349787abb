"""An API server and two istiods in the hub, and three pods whose traffic is captured."""

from meshpass_istiod.kube import kinds
from tests.soak import configuration
from tests.soak.sidecar import Sidecar
from tests.soak.wiring import SERVICE_PORT, Wiring
from tests.support import pki
from tests.support.captured import in_hub, start_captured
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.crds import install_crds
from tests.support.disk import Disk
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.programs import BIN, save
from tests.support.stepped_clock import SteppedClock
from tests.support.web import Application

CERTIFICATE_SECONDS = 10
REPLICAS = {"istiod-0": 2000, "istiod-1": 2001}  # with the users by which packets are told apart
WORKLOADS = ("web", "api", "guest")
_STARTUP_SECONDS = 90
_AGENTS_VARIABLES = {
    "SECRET_TTL": f"{CERTIFICATE_SECONDS}s",
    "SECRET_GRACE_PERIOD_RATIO": 0.8,
    "MESHPASS_KEEP_CREDENTIAL": "true",
    "MESHPASS_ON_DEMAND": "true",
    "MESHPASS_ON_DEMAND_IDLE": "5s",
}


class Mesh:
    def __init__(self, world, seconds):
        self._world, self.disks, self.replaced_roots = world, [], []
        self.edition, self.is_api_server_up = 0, True
        self.clocks, self.to_delete, self.bad_connections = {}, [], 0
        self.lasting_roots = None  # until a rotation is ordered
        network = world.keep(Network())
        self.hub, pods = network.hub, {name: network.pod(ipv6=False) for name in WORKLOADS}
        self.cluster = Cluster(world, inside=self.hub)
        self.cluster.token_seconds += seconds
        install_crds(self.cluster, *configuration.KINDS)
        self.replicas = {name: self._replica(name, network).start() for name in REPLICAS}
        self.wiring = world.keep(Wiring(self.hub, list(self.replicas.values()), REPLICAS.values()))
        for name, pod in pods.items():
            labels = {"app": name, "security.istio.io/tlsMode": "istio"}
            self.cluster.create_pod("shop", name, name, pod.ipv4, labels)
        self.cluster.create_account(configuration.LOAD_NAMESPACE, "load")
        self.cluster.apply(*configuration.lasting(pods["api"].ipv4))
        self.rewrite()
        self.applications = [
            world.keep(pods["api"].call(Application, "api", "0.0.0.0", port))
            for port in (configuration.HTTP_PORT, configuration.TCP_PORT)
        ]
        for replica in self.replicas.values():
            replica.until(lambda it=replica: self.is_ready(it), "istiod", within=_STARTUP_SECONDS)
        self.sidecars = {name: self._sidecar(name, pod) for name, pod in pods.items()}
        self.daemons = [*self.sidecars.values(), *self.replicas.values()]
        for daemon in self.daemons:
            world.cleanup.callback(daemon.kill)  # rather than wait for its drain

    def is_ready(self, replica):
        return self.hub.call(replica.readiness).status == 200

    def rewrite(self):
        self.edition += 1
        self.cluster.apply(*configuration.edition(self.edition))

    def rotate(self):
        self.lasting_roots = None
        self.replaced_roots += pki.certificates_in(self.published_roots())
        result = self.meshpass("ca", "rotate")
        assert result.returncode == 0, result.stdout + result.stderr

    def await_api_server(self):
        def is_ready():
            return self.cluster.request("GET", "/readyz")[0] == 200

        self.cluster.server.until(is_ready, "the API server", within=_STARTUP_SECONDS)
        self.is_api_server_up = True

    def meshpass(self, *arguments):
        where = ("--kubeconfig", self.cluster.kubeconfig)
        return self.hub.run(BIN / "meshpass", *arguments, *where, check=False)

    def published_roots(self):
        found = self.cluster.get(kinds.CONFIG_MAPS.path("shop", "istio-ca-root-cert"))
        return found["data"]["root-cert.pem"] if found else ""

    def mount_roots(self):
        """As a kubelet does, some time after the ConfigMap changes."""
        self.lasting_roots = roots = self.published_roots()
        for sidecar in self.sidecars.values():
            save(sidecar.root_file, roots)

    def _replica(self, name, network):
        folder = self._world.folder / name
        replica = ClusterIstiod(folder, self.cluster, POD_NAME=name, MESHPASS_LEASE_DURATION="4s")
        address = f"10.1.0.{REPLICAS[name] % 100 + 1}"  # nothing dials it
        self.cluster.create_pod("istio-system", name, "istiod", address, {"app": "istiod"})
        replica.variables["TMPDIR"] = self._disk(folder / "tmp")
        self.clocks[name] = SteppedClock(folder)
        # Reading the offset at every look at the clock would slow istiod down.
        cached = {"FAKETIME_NO_CACHE": None, "FAKETIME_CACHE_DURATION": 1}
        replica.variables |= self.clocks[name].variables | cached
        in_hub(replica, network, uid=REPLICAS[name])
        replica.command.append(f"--secureGRPCAddr=0.0.0.0:{replica.port}")  # the hub's loopback too
        return self._world.keep(replica)

    def _sidecar(self, name, pod):
        first, second = self.replicas.values()
        sidecar = Sidecar(self._world.folder / name, first, name, pod, **_AGENTS_VARIABLES)
        sidecar.proxy_config["discoveryAddress"] = f"{HUB_IPV4}:{SERVICE_PORT}"
        save(sidecar.token_file, first.token("shop", name, pod=name))
        self._disk(sidecar.folder / "etc")
        if name == "guest":  # as on a VM: files for the application, and no Service
            sidecar.proxy_config["discoveryAddress"] = first.address
            sidecar.variables |= {
                "MESHPASS_FAILOVER_ADDRESSES": second.address,
                "OUTPUT_CERTS": "etc/output",
                "MESHPASS_RELOAD_TIME": "1s",
            }
        return start_captured(self._world.keep(sidecar), pod)

    def _disk(self, folder):
        self.disks.append(self._world.keep(Disk(folder)))
        return folder
