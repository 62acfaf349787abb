"""When a key leaves a namespace's ConfigMap of variables, and what a refused write does."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.inject import variable_maps
from meshpass_istiod.inject.variable_references import referenced_variables
from meshpass_istiod.kube.api import ApiError
from meshpass_istiod.kube.objects import VARIABLES_MAP, Namespace, Pod
from meshpass_istiod.sources.parsing import parse_cluster_object
from tests.istiod.inject.test_proxy_config import proxy_config


class Watch:
    def __init__(self, items):
        self.items, self.synced, self.listeners = items, asyncio.Event(), []
        self.on_change, self.outage = self.listeners.append, SimpleNamespace(reason=None)
        self.why_unready, self.run = lambda: None, asyncio.Event().wait
        self.synced.set()


class Mesh:
    """Stands in for the cluster and the registry."""

    def __init__(self):
        names = ("full", "shop", "kube-public")
        self.namespaces = Watch({("", name): Namespace({}, False) for name in names})
        self.api, self.pods, self.copies = self, Watch({}), Watch({})
        self.rules, self.version = None, Watched(0)

    async def update(self, path, change):
        if (namespace := path.split("/")[4]) == "full":
            raise ApiError(403, "exceeded quota")
        if made := change({"data": self.copies.items.get((namespace, VARIABLES_MAP), {})}):
            self.copies.items[namespace, VARIABLES_MAP] = made["data"]
            self.copies.listeners[0]((namespace, VARIABLES_MAP))

    def apply(self, *resources):
        self.rules = Config(resources)
        self.version.set(self.version.value + 1)

    async def until_stored(self, *values):
        async with asyncio.timeout(30):
            while sorted(self.copies.items.get(("shop", VARIABLES_MAP), {}).values()) != [*values]:
                await asyncio.sleep(0.005)


@pytest.fixture
def keeping(monkeypatch):
    @asynccontextmanager
    async def run():
        mesh = Mesh()
        monkeypatch.setattr(variable_maps, "_SWEEP_SECONDS", 0.01)
        monkeypatch.setattr(variable_maps, "Informer", lambda *_, **__: mesh.copies)
        maps = variable_maps.VariableMaps(mesh, VARIABLES_MAP, mesh, Watched(MeshConfig()))
        task = asyncio.create_task(maps.run())
        try:
            yield mesh
        finally:
            task.cancel()
            await asyncio.wait([task])

    return run


def resource(name, namespace="shop"):
    return parse_cluster_object(proxy_config(name, namespace, "A")).resource


async def test_a_key_outlasts_its_resource_until_no_pod_refers_to_it(keeping):
    used = resource("used")
    container = {"env": referenced_variables(used)["A"].entries(VARIABLES_MAP)}
    pod = {"metadata": {"uid": "1"}, "spec": {"initContainers": [container], "containers": []}}
    async with keeping() as mesh:
        mesh.pods.items["shop", "web"] = Pod.of(pod)
        mesh.apply(used, resource("unused"))
        await mesh.until_stored("unused", "used")

        mesh.apply()
        await mesh.until_stored("used")

        mesh.pods.items.clear()
        await mesh.until_stored()


async def test_a_namespace_that_refuses_writes_is_reported_and_delays_no_other(keeping):
    fault = (
        f"cannot store ProxyConfig variables: the ConfigMap full/{VARIABLES_MAP}: exceeded quota"
    )
    async with keeping() as mesh:
        mesh.apply(resource("wide", "istio-system"))
        await mesh.until_stored("wide")
        mesh.apply(resource("wide", "istio-system"), resource("own"))
        await mesh.until_stored("own", "wide")

        assert fault in Outage.standing()
        assert list(mesh.copies.items) == [("shop", VARIABLES_MAP)]
