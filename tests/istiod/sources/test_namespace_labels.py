"""Namespaces' labels are rules only while a Gateway selects namespaces by them."""

from meshpass_istiod.config.gateway_api.namespace import Namespace
from tests.support.cluster import core
from tests.support.listed_mesh import ListedMesh, MemoryApi

SELECTED = {"from": "Selector", "selector": {"matchLabels": {"team": "a"}}}


def listener_set(namespaces):
    listener = {"name": "a", "port": 80, "protocol": "HTTP"}
    listener["allowedRoutes"] = {"namespaces": namespaces}
    spec = {"parentRef": {"name": "edge"}, "listeners": [listener]}
    return core("ListenerSet", "a", "shop", spec=spec) | {
        "apiVersion": "gateway.networking.k8s.io/v1"
    }


def namespace(team):
    return core("Namespace", "shop", None, {"team": team})


async def test_a_relabelled_namespace_gives_new_rules_only_under_a_selector():
    mesh = await ListedMesh(MemoryApi([namespace("a"), listener_set({"from": "All"})])).start()
    rules = mesh.registry.rules

    await mesh.apply(namespace("b"))
    assert mesh.registry.rules is rules

    for change, team in ((listener_set(SELECTED), "b"), (namespace("c"), "c")):
        await mesh.apply(change)
        assert [item.labels for item in mesh.registry.rules.all(Namespace)] == [{"team": team}]

    await mesh.apply(namespace("c"), event="DELETED")
    assert mesh.registry.rules.all(Namespace) == []
