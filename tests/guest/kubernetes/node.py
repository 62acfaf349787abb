"""A cluster whose one node is a guest, in a network that has no way out.

The control plane runs on this machine, where it is fast. Only DNS is a stand-in.
"""

import json
import os
import subprocess

import yaml

from tests.guest.kubernetes import layers, machine
from tests.guest.qemu import Guest, eventually
from tests.support import needs
from tests.support.chart import ROOT
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.node.control_plane import (
    API_SERVICE,
    NODE,
    SERVICE_RANGE,
    start_client,
    start_control_plane,
)
from tests.support.node.names import NameServer
from tests.support.programs import BIN

PATIENCE = 1500


class GuestNode:
    def __init__(self, world, image):
        network = world.keep(Network())
        self.hub, self.folder = network.hub, world.folder / "guest"
        guest = Guest(image, self.folder, network=network, memory="6G", name=NODE)
        self.guest = world.cleanup.enter_context(guest)
        guest.run(layers.IMPORT)
        self.cluster = start_control_plane(
            world,
            self.hub,
            "--kubelet-preferred-address-types=InternalIP",
            # No controller runs that would take the new node's taint off.
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        quiet = "--leader-elect=false", "--secure-port=0"
        start_client(world, self.cluster, "kube-scheduler", *quiet)
        world.keep(self.hub.call(NameServer, self.cluster))
        self.hub.ip(
            *(f"route add {x} via {guest.ipv4}" for x in (SERVICE_RANGE, machine.POD_RANGE))
        )
        self._join()

    def run(self, *command, stdin="", check=True):
        """Runs a command beside the API server, in the checkout, as the cluster's administrator."""
        result = subprocess.run(
            [*self.hub.prefix(), *map(str, command)],
            cwd=ROOT,
            env={
                "PATH": os.pathsep.join(map(str, (BIN, needs.TOOLS, os.environ["PATH"]))),
                "HOME": str(self.folder),
                "KUBECONFIG": str(self.cluster.kubeconfig),
            },
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options).stdout

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def until(self, observe, what="the condition"):
        return eventually(observe, what, PATIENCE)

    def pods(self, namespace, selector):
        path = f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"
        return self.cluster.get(path)["items"]

    def ready_pod(self, namespace, selector):
        """Waits for a ready pod. No container of the selected pods may restart meanwhile."""

        def ready():
            pods = self.pods(namespace, selector)
            for status in (status for pod in pods for status in statuses(pod).values()):
                assert not status["restartCount"], status
            return next(filter(is_ready, pods), None)

        return self.until(ready, f"a ready pod with {selector} in {namespace}")

    def exec(self, pod, container, script):
        """Returns the output of a shell script, whatever its exit status."""
        return self.kubectl(
            "exec", *names(pod), "-c", container, "--", "sh", "-c", script, check=False
        )

    def log(self, pod, container):
        return self.kubectl("logs", *names(pod), "-c", container)

    def _join(self):
        config = json.loads(self.cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"] |= {
            "server": f"https://{HUB_IPV4}:{self.cluster.port}",
            "tls-server-name": API_SERVICE,
            "certificate-authority": "root-cert.pem",
        }
        self.guest.write(machine.KUBECONFIG, json.dumps(config))
        roots = "/api/v1/namespaces/default/configmaps/kube-root-ca.crt"
        published = self.until(lambda: self.cluster.get(roots), roots)
        self.guest.write("/etc/kubernetes/root-cert.pem", published["data"]["ca.crt"])
        self.guest.run("systemctl start kubelet kube-proxy")
        self.until(lambda: is_ready(self.cluster.get(f"/api/v1/nodes/{NODE}")), "the node")


def names(pod):
    """Returns the arguments that name a pod to kubectl."""
    return f"pod/{pod['metadata']['name']}", f"--namespace={pod['metadata']['namespace']}"


def statuses(pod):
    """Returns the status of each container, by its name."""
    kinds = "initContainerStatuses", "containerStatuses"
    return {item["name"]: item for kind in kinds for item in pod["status"].get(kind, ())}


def is_ready(item):
    conditions = item["status"].get("conditions", ()) if item else ()
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
