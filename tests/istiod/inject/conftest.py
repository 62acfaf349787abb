"""The chart's webhooks on a real API server, which reaches istiod on loopback."""

import json

import pytest

from meshpass_istiod.inject.registration import MUTATING, VALIDATING
from meshpass_istiod.kube import kinds
from tests.support import chart
from tests.support.cluster import Cluster, ClusterIstiod, core, path_of
from tests.support.crds import install_crds
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.support.world import open_world

IMAGE = "registry.example.com/sidecar:1"
APP = {"name": "app", "image": "app"}


def pod(labels=None, annotations=None, containers=(APP,), namespace="shop", **spec):
    item = core("Pod", "web-0", namespace, labels, spec={"containers": list(containers), **spec})
    item["metadata"]["annotations"] = annotations or {}
    return item


class Webhooks:
    def __init__(self, world):
        self.cluster = cluster = Cluster(world)
        self.port = free_port()
        install_crds(cluster)
        cluster.create_namespace("shop", **{"istio-injection": "enabled"})
        cluster.create_account("shop", "default")
        self.paths = {}
        for kind in (MUTATING, VALIDATING):
            name = "Mutating" if kind is MUTATING else "Validating"
            [item] = chart.render(f"{name}WebhookConfiguration")
            for hook in item["webhooks"]:
                path = hook["clientConfig"]["service"]["path"]
                hook["clientConfig"] = {"url": f"https://127.0.0.1:{self.port}{path}"}
            self.paths[kind] = kind.path(name=cluster.apply(item)["metadata"]["name"])
        self.istiod = world.keep(
            ClusterIstiod(
                world.new_folder("istiod"),
                cluster,
                f"--httpsAddr=127.0.0.1:{self.port}",
                INJECTION_WEBHOOK_CONFIG_NAME=self.paths[MUTATING].rpartition("/")[2],
                VALIDATION_WEBHOOK_CONFIG_NAME=self.paths[VALIDATING].rpartition("/")[2],
            )
        )
        self._changes = 0

    def hooks(self, kind):
        return self.cluster.get(self.paths[kind])["webhooks"]

    def set_config(self, text):
        self.cluster.apply(
            core("ConfigMap", "meshpass-injector", chart.HOME, data={"config": text})
        )

    def configure(self, mesh=None, **options):
        """Returns once new pods get these settings."""
        self._changes += 1
        mark = str(self._changes)
        mesh = mesh or {}
        defaults = mesh.get("defaultConfig", {})
        metadata = defaults.get("proxyMetadata", {}) | {"MESH_MARK": mark}
        mesh = mesh | {"defaultConfig": defaults | {"proxyMetadata": metadata}}
        self.cluster.apply(core("ConfigMap", "istio", chart.HOME, data={"mesh": json.dumps(mesh)}))
        variables = options.pop("env", {}) | {"MARK": mark}
        self.set_config(json.dumps({"version": 1, "image": IMAGE, "env": variables, **options}))

        def is_in_force():
            status, answer = self.submit(pod({"sidecar.istio.io/inject": "true"}))
            seen = variables_of(proxy_of(answer)) if status == 201 and proxy_of(answer) else {}
            return seen.get("MARK") == seen.get("MESH_MARK") == mark

        self.istiod.until(is_in_force, "the new settings")

    def submit(self, item):
        """As a dry run, which passes every check and stores nothing."""
        status, content = self.cluster.request("POST", f"{path_of(item)}?dryRun=All", item)
        return status, json.loads(content)

    def admit(self, item):
        status, answer = self.submit(item)
        assert status == 201, answer
        return answer

    def refusal(self, item):
        status, answer = self.submit(item)
        assert status == 400, answer
        return answer["message"].partition("denied the request: ")[2]

    def warnings(self, item):
        """As kubectl shows them."""
        command = ("create", "--dry-run=server", "--validate=false", "--filename=-")
        done = chart.run("kubectl", *command, cluster=self.cluster, stdin=json.dumps(item))
        assert done.returncode == 0, done.stderr
        return [line.removeprefix("Warning: ") for line in done.stderr.splitlines()]

    def set_kubelet(self, version):
        node = core("Node", "node-0", None, status={"nodeInfo": {"kubeletVersion": version}})
        if self.cluster.get(kinds.NODES.path(name="node-0")):
            self.cluster.delete(node)
        if version:
            self.cluster.apply(node)


def containers_of(item):
    spec = item["spec"]
    return {part["name"]: part for part in (*spec.get("initContainers", ()), *spec["containers"])}


def proxy_of(item):
    return containers_of(item).get("istio-proxy")


def variables_of(container):
    return {item["name"]: item.get("value") for item in container.get("env", ())}


@pytest.fixture(scope="package")
def running_webhooks():
    with open_world() as world:
        made = Webhooks(world)
        made.istiod.start().ready()
        until(lambda: {hook["failurePolicy"] for hook in made.hooks(VALIDATING)} == {"Fail"})
        yield made


@pytest.fixture
def webhooks(running_webhooks):
    running_webhooks.configure()
    return running_webhooks
