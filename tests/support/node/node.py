"""The node: it takes every pod that appears, and runs it."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tests.support import needs, upstream
from tests.support.cluster import core
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.node import downward, images, kubelet_api
from tests.support.node.control_plane import NODE, start_control_plane, start_kube_proxy
from tests.support.node.load_balancer import LoadBalancers
from tests.support.node.names import NameServer
from tests.support.node.pod import Pod
from tests.support.programs import BIN
from tests.support.waiting import until

_SETTINGS = Path("/proc/sys")  # a thread sees those of its own network namespace
_WATCH = "/api/v1/{}?watch=true&resourceVersion=0&timeoutSeconds=86400"
_PATH = (BIN, needs.TOOLS, upstream.FOLDER, os.environ["PATH"])


class Node:
    """`hub` is the node's own network namespace, and `pods` has every pod that it ever ran."""

    def __init__(self, world):
        self.plugins = []  # each is called with a pod that has just got its network
        needs.programs("iptables", package="iptables")
        self.world, self.folder, self.pods = world, world.new_folder("node"), {}
        self._network = world.keep(Network())
        self.hub = self._network.hub
        self._images, self._runs, self._lock = {}, {}, threading.Lock()
        self._threads = ThreadPoolExecutor(200)
        self._tasks = [self._threads.submit(self.image, name) for name in ("istiod", "sidecar")]
        # The hub routes between pods, so that kube-proxy's rules see both directions.
        self._set(
            self.hub, {"ip_forward": 1, "conf.all.send_redirects": 0, "conf.hub.send_redirects": 0}
        )
        self.cluster = start_control_plane(world, self.hub)
        start_kube_proxy(world, self.cluster)
        self._register()
        world.keep(self.hub.call(NameServer, self.cluster))
        world.keep(self.hub.call(kubelet_api.KubeletApi, self))
        self._load_balancers = LoadBalancers(self.cluster, self.hub)
        self._variables = {
            "PATH": os.pathsep.join(map(str, filter(None, _PATH))),
            "HOME": str(self.folder),
            "KUBECONFIG": str(self.cluster.kubeconfig),
            "CLOUD_PLATFORM": "none",
        }
        self._watches = [
            self._watch("pods", self._on_pod),
            self._watch("services", lambda _, service: self._load_balancers.serve(service)),
        ]
        world.keep(self)

    def run(self, *command, stdin="", check=True):
        """A command on the node, in the checkout, as the cluster's administrator."""
        result = subprocess.run(
            [*self.hub.prefix(), *map(str, command)],
            cwd=images.CHECKOUT,
            env=self._variables,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=110,
        )
        self.until(lambda: True)  # a fault of the node's says more than the command can
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def apply(self, *objects):
        self.run("kubectl", "apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def until(self, observe, what="the condition", within=90):
        """As `waiting.until`, but it fails at once on a fault of the node's."""

        def observe_while_sound():
            for task in self._tasks:
                if task.done():
                    task.result()
            return observe()

        return until(observe_while_sound, what, within=within)

    def pods_of(self, namespace, labels):
        """Those that have not been deleted."""
        return [
            pod
            for pod in list(self.pods.values())
            if pod.namespace == namespace and not pod.is_deleted
            if labels.items() <= pod.metadata.get("labels", {}).items()
        ]

    def ready_pods(self, namespace, labels, count=1):
        def ready():
            pods = self.pods_of(namespace, labels)
            return len(pods) == count and all(pod.is_ready for pod in pods) and pods

        return self.until(ready, f"{count} ready pods with {labels} in {namespace}")

    def image(self, name):
        kind = name.rpartition("/")[2].partition(":")[0]
        with self._lock:
            if kind not in self._images:
                self._images[kind] = images.BUILDERS[kind](self.folder / "images" / kind)
        return self._images[kind]

    def new_network(self, spec):
        assert not spec.get("hostNetwork")
        with self._lock:
            network = self._network.pod(ipv6=False)
        network.ip(f"route add {HUB_IPV4} dev eth0", f"route replace 10.77.0.0/24 via {HUB_IPV4}")
        for setting in spec.get("securityContext", {}).get("sysctls", ()):
            self._set(network, {setting["name"].removeprefix("net.ipv4."): setting["value"]})
        return network

    def service_variables(self, namespace):
        services = [self.cluster.get("/api/v1/namespaces/default/services/kubernetes")]
        if namespace:
            services += self.cluster.get(f"/api/v1/namespaces/{namespace}/services")["items"]
        return downward.service_variables(services)

    def close(self):
        for process, reading in self._watches:
            process.kill()
            reading.exception()
            process.communicate()
        for pod in self.pods.values():
            pod.end(grace=0)
        self._threads.shutdown()
        for task in self._tasks:
            task.result()

    def _register(self):
        status = {
            "addresses": [{"type": "InternalIP", "address": HUB_IPV4}],
            "allocatable": downward.ALLOCATABLE,
            "conditions": [{"type": "Ready", "status": "True"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_api.PORT}},
            "nodeInfo": {"kubeletVersion": self.cluster.get("/version")["gitVersion"]},
        }
        self.cluster.apply(core("Node", NODE, None, status=status))

    def _watch(self, plural, on_event):
        command = [*self.hub.prefix(), needs.tool("kubectl"), "get", "--raw", _WATCH.format(plural)]
        process = subprocess.Popen(command, env=self._variables, stdout=subprocess.PIPE)

        def read():
            for line in process.stdout:
                if not line.endswith(b"\n"):
                    return
                event = json.loads(line)
                assert event["type"] != "ERROR", event
                on_event(event["type"], event["object"])

        self._tasks.append(reading := self._threads.submit(read))
        return process, reading

    def _on_pod(self, change, manifest):
        metadata = manifest["metadata"]
        if metadata["uid"] not in self.pods:
            manifest["spec"]["nodeName"] = NODE
            self.pods[metadata["uid"]] = pod = Pod(self, manifest)
            self._runs[pod] = self._threads.submit(self._bind_and_run, pod)
            self._tasks.append(self._runs[pod])
        pod = self.pods[metadata["uid"]]
        if change == "DELETED" or "deletionTimestamp" in metadata:
            pod.end(metadata.get("deletionGracePeriodSeconds", 0))
            if not pod.is_deleted:
                pod.is_deleted = True
                self._runs[pod].add_done_callback(lambda _: self._remove(pod))

    def _bind_and_run(self, pod):
        binding = core("Binding", pod.name, pod.namespace, target={"kind": "Node", "name": NODE})
        self.cluster.request("POST", f"{pod.path}/binding", binding)
        pod.run()

    def _remove(self, pod):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata["uid"]}}
        self.cluster.request("DELETE", pod.path, options)

    @staticmethod
    def _set(network, settings):
        for name, value in settings.items():
            network.call((_SETTINGS / "net/ipv4" / name.replace(".", "/")).write_text, str(value))
