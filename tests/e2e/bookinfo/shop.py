"""examples/bookinfo on a real API server, with a captured pod for each of its workloads."""

import json
import threading
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support.captured import LineServer, converse, in_hub, start_captured
from tests.support.cluster import Cluster
from tests.support.crds import install_crds
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.programs import save
from tests.support.web import Application

EXAMPLE = Path(__file__).parents[3] / "examples/bookinfo"
OUTSIDER = "outsider"  # has no sidecar, and no service leads to it


class Workload(NamedTuple):
    app: str
    version: str = "v1"
    namespace: str = "bookinfo"

    @property
    def name(self):
        return f"{self.app}-{self.version}"

    @property
    def labels(self):
        return {"app": self.app, "version": self.version, "security.istio.io/tlsMode": "istio"}


WORKLOADS = [
    *map(Workload, ("productpage", "details", "ratings", "db")),
    *(Workload("reviews", version) for version in ("v1", "v2", "v3")),
    Workload("auditor", namespace="audit"),
]


class Shop:
    def __init__(self, world, istiod_kind, agent_kind):
        self._world = world
        network = world.keep(Network())
        names = [*(item.name for item in WORKLOADS), OUTSIDER]
        self.pods = {name: network.pod(ipv6=False) for name in names}
        self.addresses = {name: pod.ipv4 for name, pod in self.pods.items()}  # and the services'
        self._start_applications()
        self._cluster = Cluster(world, inside=network.hub)
        install_crds(self._cluster)
        self._deploy()
        istiod = world.keep(istiod_kind(world.new_folder("istiod"), self._cluster))
        self.istiod = in_hub(istiod, network).start()
        network.hub.call(istiod.ready)
        self.agents = {item.name: self._start_sidecar(item, agent_kind) for item in WORKLOADS}
        for name, agent in self.agents.items():
            self.pods[name].call(lambda agent=agent: _wait_until_ready(agent))

    def get(self, client, url, *headers, times=1):
        """Who answered, and whom it took the caller for; or else the status."""
        command = ["curl", "-s", "--max-time", "15", "-w", "\t%{http_code}\f"]
        command += [word for header in headers for word in ("-H", header)]
        output = self.pods[client].run(*command, *[self._filled(url)] * times, check=False).stdout
        return {_described(*reply.rsplit("\t", 1)) for reply in output.split("\f")[:-1]}

    def connect(self, client, host, port, *, speak):
        pod = self.pods[client]
        address = pod.run("getent", "ahostsv4", self._filled(host)).stdout.split()[0]
        return {converse(pod, address, port, speak=speak)}

    def _filled(self, text):
        return text.format_map(self.addresses)

    def _start_applications(self):
        keep, ended = self._world.keep, threading.Event()
        for name, pod in self.pods.items():
            application = keep(pod.call(Application, name, "0.0.0.0", 9080))
            application.routes["/report"] = lambda _: ended.wait() and (200, b"", {})
        self._world.cleanup.callback(ended.set)
        keep(self.pods["ratings-v1"].call(LineServer, "ratings-v1", 7000))
        for name in ("db-v1", OUTSIDER):
            keep(self.pods[name].call(LineServer, name, 5432, True))

    def _deploy(self):
        for item in WORKLOADS:
            address = self.addresses[item.name]
            self._cluster.create_pod(item.namespace, item.name, item.app, address, item.labels)
        for path in sorted(EXAMPLE.glob("*.yaml")):
            for manifest in yaml.safe_load_all(path.read_text()):
                made = self._cluster.apply(manifest)
                if made["kind"] == "Service" and "selector" in made["spec"]:
                    self.addresses[made["metadata"]["name"]] = made["spec"]["clusterIP"]
                    self._cluster.apply(self._endpoints_of(made))

    def _endpoints_of(self, service):
        """As the controller, which does not run here, would write them."""
        name, spec = service["metadata"]["name"], service["spec"]
        labels = {"kubernetes.io/service-name": name}
        return {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "namespace": "bookinfo", "labels": labels},
            "addressType": "IPv4",
            "ports": [{"name": port["name"], "port": port["targetPort"]} for port in spec["ports"]],
            "endpoints": [
                {
                    "addresses": [self.addresses[item.name]],
                    "conditions": {"ready": True},
                    "targetRef": {"kind": "Pod", "name": item.name, "namespace": item.namespace},
                }
                for item in WORKLOADS
                if spec["selector"].items() <= item.labels.items()
            ],
        }

    def _start_sidecar(self, item, kind):
        pod, folder = self.pods[item.name], self._world.new_folder(item.name + "-")
        agent = kind(folder, self.istiod, namespace=item.namespace, account=item.app, envoy=True)
        save(agent.token_file, self.istiod.token(item.namespace, item.app, pod=item.name))
        search = f"{item.namespace}.svc.cluster.local svc.cluster.local cluster.local"
        pod.resolv_conf.write_text(f"nameserver {HUB_IPV4}\nsearch {search}\noptions ndots:5\n")
        return start_captured(
            self._world.keep(agent),
            pod,
            POD_NAME=item.name,
            ISTIO_META_CLUSTER_ID="Kubernetes",
            ISTIO_METAJSON_LABELS=json.dumps(item.labels),
        )


def _wait_until_ready(agent):
    """Eight start at once, so each takes longer than one alone."""
    agent.until(lambda: agent.readiness().status == 200, "the sidecar to be ready", within=90)


def _described(body, status):
    if status != "200":
        return "no answer" if status == "000" else status
    seen = json.loads(body)
    _, is_known, account = seen["headers"].get("x-forwarded-client-cert", "").rpartition("/sa/")
    return f"{seen['name']} for {account}" if is_known else seen["name"]
