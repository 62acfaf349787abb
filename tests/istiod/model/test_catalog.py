"""From Kubernetes' and Istio's objects to services, endpoints and workloads, with no server."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.kinds import key_of
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.model.catalog import Catalog, Changes
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.kube_services import Slice, definition_of_service
from meshpass_istiod.model.services import Workload, pairs_of
from tests.support import manifests
from tests.support.cluster import core, endpoint_slice, service
from tests.support.views import config_of

API = ("shop", "api.shop.svc.cluster.local")
ENTRY_API = ("shop", "api.shop.mesh")
SIDECAR = {"security.istio.io/tlsMode": "istio"}


def pod(name, address, account="api", *, ready=True, ports=(), **labels):
    status = {
        "podIPs": [{"ip": address}],
        "conditions": [{"type": "Ready", "status": str(ready)}],
    }
    spec = {"serviceAccountName": account, "containers": [{"ports": list(ports)}]}
    return core("Pod", name, "shop", {"app": "api"} | labels, spec=spec, status=status)


def api(**spec):
    return service("api", **{"clusterIPs": ["10.96.0.1"]} | spec)


class Model(Catalog):
    def __init__(self, *objects):
        super().__init__("cluster.local")
        self.apply(*objects)

    def apply(self, *objects, present=True):
        for item in objects:
            key = key_of(
                item["apiVersion"].rpartition("/")[0],
                item["kind"],
                item["metadata"]["namespace"],
                item["metadata"]["name"],
            )
            stored = {"uid": key.name, "creationTimestamp": "2026-01-01T00:00:00Z"}
            self._put(key, item | {"metadata": item["metadata"] | stored} if present else None)
        return self.settle()

    def _put(self, key, item):
        if key.kind == "Pod":
            self.put_instance(key, item and Instance.of_pod("shop", Pod.of(item), ""))
        elif key.kind == "Service":
            self.put_definition(key, item and definition_of_service(item, "cluster.local"))
        elif key.kind == "EndpointSlice":
            self.put_slice(key, item and Slice.of(item))
        else:
            self.put_resource(key, item and next(iter(config_of(item))))

    def targets(self, key=API):
        return [(item.address, item.port) for item in self.endpoints_of(key)]

    def record(self, name="x", address="10.9.9.9", account="api", *, bound=False, **labels):
        identity = SpiffeId("cluster.local", "shop", account)
        return self.workload_of(NodeClaims(identity, name, bound, (address,), pairs_of(labels)))

    def ports(self, workload, address="10.9.9.9"):
        return [port.number for port in self.inbound_ports(workload, (address,))]


def test_a_slice_that_comes_before_its_pod_gives_no_endpoint_until_the_pod_does():
    model = Model(api(), endpoint_slice("api", {"10.0.0.1": "a"}))
    assert model.targets() == []

    model.apply(pod("a", "10.0.0.1", **SIDECAR, **{"istio-locality": "eu.west"}))

    (endpoint,) = model.endpoints_of(API)
    assert (endpoint.port, endpoint.has_sidecar, endpoint.locality) == (8080, True, "eu/west")
    assert model.services[API].identities == ("spiffe://cluster.local/ns/shop/sa/api",)


def test_a_change_reports_only_what_it_touches():
    pods = pod("a", "10.0.0.1"), pod("b", "10.0.0.2"), pod("c", "10.0.0.3", "other")
    model = Model(api(), service("web"), endpoint_slice("api", {"10.0.0.1": "a"}), *pods)
    assert model.ports(model.record("b"), "10.0.0.2") == [8080]
    moved = frozenset([API])

    assert model.apply(endpoint_slice("api", {"10.0.0.2": "b"})) == Changes(False, moved)
    assert model.apply(pod("b", "10.0.0.2", ready=False)) == Changes()
    relabelled = model.apply(pod("b", "10.0.0.2", version="v2"))
    assert relabelled == Changes(False, moved, frozenset([("shop", "b", "api")]))
    assert model.apply(endpoint_slice("api", {"10.0.0.3": "c"})) == Changes(
        False, moved, members=moved
    )


def test_unready_endpoints_are_marked_and_terminating_ones_dropped():
    members = endpoint_slice("api", dict.fromkeys(["10.0.0.1", "10.0.0.2", "10.0.0.3"]))
    members["endpoints"][1]["conditions"] = {"ready": False}
    members["endpoints"][2]["conditions"] = {"ready": False, "terminating": True}
    members["endpoints"][0]["hostname"] = "db-0"
    model = Model(api(), members)
    assert [item.is_healthy for item in model.endpoints_of(API)] == [True, False]

    model.apply(api(clusterIPs=["None"], publishNotReadyAddresses=True))

    headless = model.services[API]
    assert (headless.resolution, headless.addresses) == ("NONE", ())
    assert [(item.hostname, item.is_healthy) for item in headless.members] == [
        ("db-0", True),
        ("", True),
        ("", True),
    ]


def test_a_pod_with_two_addresses_is_one_endpoint():
    six = endpoint_slice("api", {"fd00::1": "a"}, name="six") | {"addressType": "IPv6"}
    dual = api(clusterIPs=["fd01::1", "10.96.0.1"], ipFamilies=["IPv6", "IPv4"])

    model = Model(dual, pod("a", "10.0.0.1"), six, endpoint_slice("api", {"10.0.0.1": "a"}))

    assert model.services[API].addresses == ("fd01::1", "10.96.0.1")
    assert model.targets() == [("fd00::1", 8080)]


@pytest.mark.parametrize(
    ("port", "protocols"),
    [
        ({"name": "http-web"}, [Protocol.HTTP]),
        ({"name": "grpc-web-x"}, [Protocol.GRPC_WEB]),
        ({"name": "http", "appProtocol": "TCP"}, [Protocol.TCP]),
        ({"appProtocol": "kubernetes.io/h2c"}, [Protocol.HTTP2]),
        ({"name": "httpish"}, [Protocol.SNIFFED]),
        ({"port": 3306}, [Protocol.TCP]),
        ({"name": "http", "protocol": "UDP"}, []),
    ],
)
def test_a_ports_protocol(port, protocols):
    found = Model(api(ports=[{"port": 80} | port])).services[API]

    assert [item.protocol for item in found.ports] == protocols


def test_an_external_name_is_an_alias_and_an_annotation_limits_who_sees_it():
    alias = service("api", type="ExternalName", externalName="db.example.com.")
    alias["metadata"]["annotations"] = {"networking.istio.io/exportTo": "., bank"}

    found = Model(alias).services[API]

    assert (found.alias_for, found.exported_to) == ("db.example.com", (".", "bank"))


def test_services_select_entries_and_service_entries_select_ready_pods():
    vm = manifests.workload("api", 81, address="10.1.0.1", ports={"http": 90})
    pods = pod("a", "10.0.0.1"), pod("b", "10.0.0.2", ready=False)

    model = Model(api(), manifests.service("api", 70), vm, *pods)

    assert model.targets() == [("10.1.0.1", 90)]
    assert model.targets(ENTRY_API) == [("10.0.0.1", 70), ("10.1.0.1", 70)]
    assert model.services[ENTRY_API].addresses == ()
    assert model.ports(model.record("api")) == [70, 90]


def test_inbound_ports_follow_names_and_exist_before_the_pod_is_ready():
    own = [{"name": "admin", "containerPort": 9000}, {"name": "http", "containerPort": 1}]
    ports = [
        {"name": "http", "port": 80, "targetPort": 8080},
        {"name": "tcp", "port": 81, "targetPort": "admin"},
        {"name": "tls", "port": 82, "targetPort": "absent"},
    ]

    model = Model(api(ports=ports), pod("a", "10.0.0.1", ready=False, ports=own))

    assert model.ports(model.record("a")) == [8080, 9000]


def test_listing_a_connected_proxys_address_gives_it_the_port():
    model, vm = Model(api(selector={})), Workload("shop", ())
    assert model.ports(vm, "10.1.0.1") == []

    assert not model.apply(endpoint_slice("api", {"10.1.0.2": None})).services
    assert model.apply(endpoint_slice("api", {"10.1.0.1": None})).services
    assert model.ports(vm, "10.1.0.1") == [8080]
    assert model.ports(Workload("bank", ()), "10.1.0.1") == []


def test_an_entry_that_resolves_otherwise_does_not_put_names_among_addresses(caplog):
    by_name = manifests.service("later", 81, hosts=["api.shop.mesh"], resolution="DNS")
    del by_name["spec"]["workloadSelector"]

    model = Model(manifests.service("api", 80), by_name, manifests.workload("api", 80))

    assert model.targets(ENTRY_API) == [("127.0.0.1", 80)]
    assert "ServiceEntry shop/later has no effect on api.shop.mesh" in caplog.text


def test_a_pod_or_entry_is_of_the_callers_own_service_account():
    model = Model(pod("a", "10.0.0.1", version="v1"), pod("b", "10.0.0.2", version="v2"))
    v1 = model.record("a", bound=True)

    assert dict(v1.labels) == {"app": "api", "version": "v1"}
    assert model.record("a", "10.0.0.2") == model.record("x", "10.0.0.1") == v1
    assert model.record("a", "10.0.0.1", "web") is None
    assert model.record("gone", "10.0.0.1", bound=True) is None


def test_a_nameless_proxy_has_the_labels_that_its_whole_service_account_has():
    model = Model(pod("a", "10.0.0.1", version="v1"), pod("b", "10.0.0.2", version="v2"))
    assert dict(model.record(app="lax", own="yes").labels) == {"app": "api", "own": "yes"}

    model.apply(pod("c", "10.0.0.3", app="other"))
    assert model.record(app="lax").readings == [
        (("app", "lax"),),
        (("app", "api"), ("version", "v1")),
    ]


OBJECTS = [
    *(api(), api(clusterIPs=["None"]), api(selector={}), api(selector={"version": "v2"})),
    *(endpoint_slice("api", {"10.0.0.1": owner}) for owner in ("a", "b", None)),
    endpoint_slice("web", {"10.0.0.2": "b"}, name="api"),
    service("web", clusterIPs=["10.96.0.2"]),
    *(pod("a", "10.0.0.1"), pod("a", "10.0.0.2", "web", version="v2"), pod("b", "10.0.0.1")),
    pod("a", "10.0.0.1", ready=False, app="web"),
    *(manifests.service("api", 70), manifests.service("api", 71, hosts=[API[1], "b.mesh"])),
    manifests.service("web", 72, hosts=["api.shop.mesh"]),
    *(manifests.workload("api", 81), manifests.workload("api", 82, labels={"app": "web"})),
]


def answers(model):
    records = [model.record(name, "10.0.0.2") for name in ("a", "api", "x")]
    return (
        (list(model.services.items()), model.ports(Workload("shop", ()), "10.0.0.1")),
        {key: model.endpoints_of(key) for key in model.services if model.endpoints_of(key)},
        records,
        [record and model.ports(record, "10.0.0.1") for record in records],
    )


@settings(max_examples=100)
@given(st.lists(st.tuples(st.sampled_from(OBJECTS), st.integers(0, 3).map(bool)), min_size=8))
def test_any_history_agrees_with_a_fresh_build_and_no_change_goes_unreported(history):
    model, present = Model(), {}
    before = answers(model)
    for item, is_present in history:
        changes = model.apply(item, present=is_present)
        present[item["kind"], item["metadata"]["name"]] = item if is_present else None
        after = answers(model)

        assert after == answers(Model(*filter(None, present.values())))
        (services, ports), (old_services, old_ports) = after[0], before[0]
        if not changes.services:
            assert ports == old_ports
            for (key, new), (_, old) in zip(services, old_services, strict=True):
                assert new == (old.with_members_of(new) if key in changes.members else old)
        keys = after[1].keys() | before[1].keys()
        assert changes.endpoints == {key for key in keys if after[1].get(key) != before[1].get(key)}
        assert changes.workloads or after[2] == before[2]
        assert changes.workloads or changes.services or after[3] == before[3]
        before = after
