"""A further namespace or Node costs istiod only what is new about it."""

from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, VIRTUAL_HOST
from meshpass_istiod.model.services import Workload
from tests.istiod.translate.on_demand.envoy_model import node_of
from tests.istiod.translate.on_demand.test_same_answers import verify
from tests.istiod.translate.ownership.mesh import Mesh, kube
from tests.support.cluster import endpoint_slice


def layers_on(snapshot, **fields):
    return snapshot.layers_for(node_of(is_on_demand=True, **fields), Workload("shop", ()))


def entries_of(layer):
    return {(item.type_url, item.names[0]) for item in layer.entries() if item}


def test_a_namespace_with_no_rules_repeats_no_cluster_and_no_endpoints():
    snapshot = Mesh(kube("web", "10.1.0.1"), kube("db", "10.1.0.2", namespace="bank")).snapshot

    own = {type_url for type_url, _ in entries_of(layers_on(snapshot)[0])}

    assert VIRTUAL_HOST in own
    assert own.isdisjoint({CLUSTER, ENDPOINTS})


def test_nodes_share_all_but_the_endpoints_of_a_node_local_service():
    members = endpoint_slice("logs", {"10.2.0.1": None, "10.2.0.2": None})
    for endpoint, node in zip(members["endpoints"], "ab", strict=True):
        endpoint["nodeName"] = node
    local = kube("logs", "10.1.0.2", internalTrafficPolicy="Local")
    snapshot = Mesh(kube("web", "10.1.0.1"), local, members).snapshot

    one, other = (layers_on(snapshot, node_name=node) for node in "ab")

    assert [item.key for item in one[1:]] == [item.key for item in other[1:]]
    assert one[0].key != other[0].key
    assert entries_of(one[0]) == {(ENDPOINTS, "outbound|80||logs.shop.svc.cluster.local")}
    (entry,) = filter(None, one[0].entries())
    assert [x in entry.resource.body.value for x in (b"10.2.0.1", b"10.2.0.2")] == [True, False]
    for node in "abc":
        verify(snapshot, node_of(node_name=node), Workload("shop", ()))
