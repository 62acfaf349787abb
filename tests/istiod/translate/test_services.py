"""The addresses, names and endpoints that services get."""

from ipaddress import ip_address, ip_network

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.xds import type_urls
from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.sidecar import OutboundTrafficPolicy
from meshpass_istiod.model.allocated_addresses import allocate
from meshpass_istiod.model.services import Service, Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from tests.istiod.model.test_catalog import Model, api, pod
from tests.istiod.translate.gateways import edge
from tests.support import manifests
from tests.support.cluster import endpoint_slice
from tests.support.simulation import NODE
from tests.support.views import config_of, resources_in, view_of

STRICT = MeshConfig(outbound_traffic_policy=OutboundTrafficPolicy(mode="REGISTRY_ONLY"))


def database(name, namespace="shop", *, status="", created="", **spec):
    ports = [{"name": "db", "number": 5432, "protocol": "TCP"}]
    defaults = {"hosts": [f"{name}.test"], "ports": ports, "resolution": "DNS"}
    entry = manifests.manifest("ServiceEntry", name, namespace, **defaults | spec)
    entry["metadata"]["creationTimestamp"] = f"{created or 2026}-01-01T00:00:00Z"
    return entry | {"status": {"addresses": [{"host": f"{name}.test", "value": status}]}}


def forwarded(name, namespace="shop", target=6432):
    ports = [{"name": "db", "number": 5432, "protocol": "TCP", "targetPort": target}]
    return database(name, namespace, resolution="NONE", ports=ports)


def view(*objects, **options):
    return view_of(config_of(*objects), **{"captured": True, "address": "10.0.0.1"} | options)


def names(*objects, **options):
    found = view(*objects, **{"captures_dns": True} | options)
    table = NameTable.FromString(resources_in(found, type_urls.NAME_TABLE)["names"].body.value)
    return {host: entry.ips[0] for host, entry in table.table.items()}


def test_an_address_is_the_same_in_every_process_and_beside_any_other_entries():
    others = [database(f"db{n}", created=2027) for n in range(50)]

    assert names(database("one")) == {"one.test": "249.61.28.184"}
    assert names(database("one"), address="fd00::1") == {
        "one.test": "2001:2:0:d32c:6a70:3d66:7d2f:1cb8"
    }
    assert names(*others, database("one"))["one.test"] == "249.61.28.184"


def test_newer_entries_whose_hashes_collide_move_no_older_one():
    services = [Service("shop", f"h{n}", (), created=n, wants_address=True) for n in range(2000)]

    few, many = allocate(services[:1000], 4), allocate(services[::-1], 4)

    assert few.items() <= many.items()
    assert len(set(many.values())) == len(services)
    assert len({ip_network(f"{item}/16", strict=False) for item in many.values()}) == 1


def test_some_entries_and_some_callers_get_no_address():
    opted_out = database("out")
    opted_out["metadata"]["labels"] = {"networking.istio.io/enable-autoallocate-ip": "false"}
    wildcard = database("wild", hosts=["*.test"], endpoints=[{"address": "a.test"}])

    assert not names(opted_out, wildcard, database("a", resolution="NONE"), database("b", ports=[]))
    assert not names(database("one"), captures_dns=False)
    assert not names(database("one"), captured=False)


@pytest.mark.parametrize("field", ["status", "addresses", "subnet"])
@pytest.mark.parametrize("status", ["", "240.240.0.1"])
def test_no_older_entry_of_another_namespace_takes_an_address(field, status):
    ours = database("one", "data", status=status)
    address = names(ours)["one.test"]
    claim = {
        "status": {"status": address},
        "addresses": {"addresses": [address], "location": "MESH_INTERNAL"},
        "subnet": {"addresses": ["240.0.0.0/4"], "location": "MESH_INTERNAL"},
    }[field]
    objects = ours, database("a", "dev", created=2020, **claim)

    now = names(*objects)["one.test"]

    listener = resources_in(view(*objects, captures_dns=True), type_urls.LISTENER)[f"{now}_5432"]
    assert b"||one.test" in listener.body.value
    assert b"||a.test" not in listener.body.value
    assert now == address or status


def test_a_newer_entry_of_another_namespace_does_not_take_a_status_address():
    ours = database("one", "data", status="240.240.0.1", created=2020)
    rival = database("a", "dev", addresses=["240.240.0.1"], location="MESH_INTERNAL", created=2021)

    listeners = resources_in(view(ours, rival, captures_dns=True), type_urls.LISTENER)

    assert names(ours, rival)["one.test"] == "240.240.0.1"
    assert b"||one.test" in listeners["240.240.0.1_5432"].body.value
    assert b"||a.test" not in listeners["240.240.0.1_5432"].body.value


def test_a_status_cannot_name_a_real_address():
    assert ip_address(names(database("one", status="10.0.0.7"))["one.test"]).is_reserved


TLS = manifests.manifest(
    "DestinationRule", "two", host="two.test.", trafficPolicy={"tls": {"mode": "SIMPLE"}}
)
SHARED = {"endpoints": [{"address": "db.test"}]}


@pytest.mark.parametrize(
    ("objects", "mesh", "cluster"),
    [
        ([database("one"), database("two")], None, "PassthroughCluster"),
        ([database("one", hosts=["one.test", "two.test"])], None, "PassthroughCluster"),
        ([database("one"), database("two", "dev")], None, "PassthroughCluster"),
        ([database("one"), database("two")], STRICT, "BlackHoleCluster"),
        ([database("one"), database("two"), TLS], None, "BlackHoleCluster"),
        ([database("one"), database("two", location="MESH_INTERNAL")], None, "BlackHoleCluster"),
        ([database("one"), forwarded("two")], None, "BlackHoleCluster"),
        ([forwarded("one"), database("two")], None, "BlackHoleCluster"),
        ([forwarded("one"), database("two", "dev")], None, "one.test"),
        ([database("one", resolution="NONE"), database("two"), TLS], None, "BlackHoleCluster"),
        ([database("one", resolution="NONE"), database("two")], STRICT, "one.test"),
        ([database("one"), database("two", "dev")], STRICT, "one.test"),
        ([database("one", hosts=["one.test", "two.test"], **SHARED)], None, "one.test"),
        ([database("one", hosts=["one.test", "one.test."])], None, "one.test"),
    ],
)
def test_tcp_that_could_be_for_either_of_two_entries(objects, mesh, cluster):
    found = resources_in(view(*objects, mesh=mesh), type_urls.LISTENER)["0.0.0.0_5432"]

    chain = Listener.FromString(found.body.value).default_filter_chain
    assert cluster.encode() in chain.SerializeToString()


@pytest.mark.parametrize("host", [".", "*.", "a.test..", "10.0.0.1."])
def test_only_a_name_may_have_a_final_dot_and_only_one(host):
    with pytest.raises(InvalidError):
        config_of(database("one", hosts=[host], resolution="NONE"))


def test_a_final_dot_does_not_take_another_namespaces_host():
    owner = database("one", "data", location="MESH_INTERNAL", created=2020)
    rival = database("a", "dev", hosts=["one.test."], addresses=["10.9.0.1"])

    assert names(owner, rival) == names(owner)


def test_a_wildcard_with_a_final_dot_does_not_serve_a_host_that_needs_a_client_certificate():
    servers = (
        edge.server(8443, "HTTPS", "*.test.", mode="SIMPLE", credentialName="any"),
        edge.server(8443, "HTTPS", "admin.test", mode="MUTUAL", credentialName="admin"),
    )
    routes = edge.bound("all", "*.test.", "admin.test.", http=[edge.saying("hello")])

    found = view(edge.gateway(*servers), routes, labels=edge.LABELS, is_gateway=True)

    tables = resources_in(found, type_urls.ROUTES).values()
    hosts = [RouteConfiguration.FromString(item.body.value).virtual_hosts for item in tables]
    assert {
        "*.test:8443": ["*.test"],
        "*.test.:8443": ["*.test."],
        "misdirected": ["admin.test", "admin.test."],
    } in [{host.name: list(host.domains) for host in table} for table in hosts]


def snapshot_of(**spec):
    pods = []
    for name, address, zone in (("a", 1, "eu.x"), ("b", 2, "eu.x"), ("c", 3, "eu.y")):
        pods.append(pod(name, f"10.0.0.{address}", **{"istio-locality": zone}))
        pods[-1]["spec"]["nodeName"] = name
    members = endpoint_slice("api", {"10.0.0.1": "a", "10.0.0.2": "b", "10.0.0.3": "c"})
    config, mesh = config_of(), MeshConfig()
    rules, model = Rules(config, mesh, "cluster.local"), Model(api(**spec), members, *pods)
    return Snapshot(rules, PolicyIndex(config, mesh, {}), model)


def assignments_on(snapshot, node, **fields):
    proxy = NODE._replace(node_name=node, **fields)
    return snapshot.view_for(proxy, Workload("shop", (), "eu/x")).assignments


def priorities_in(assignments):
    (found,) = assignments.table.resources.values()
    return {
        int(host.endpoint.address.socket_address.address[-1]): group.priority
        for group in ClusterLoadAssignment.FromString(found.body.value).endpoints
        for host in group.lb_endpoints
    }


@pytest.mark.parametrize(
    ("spec", "on_a", "on_another"),
    [
        ({"internalTrafficPolicy": "Local"}, {1: 0}, {}),
        ({"trafficDistribution": "PreferSameNode"}, {1: 0, 2: 1, 3: 2}, {1: 0, 2: 0, 3: 1}),
        ({"trafficDistribution": "PreferClose"}, {1: 0, 2: 0, 3: 1}, {1: 0, 2: 0, 3: 1}),
    ],
)
def test_a_callers_node_and_zone_pick_its_endpoints(spec, on_a, on_another):
    snapshot = snapshot_of(**spec)

    first, second = (assignments_on(snapshot, node) for node in ("a", "d"))

    assert (priorities_in(first), priorities_in(second)) == (on_a, on_another)
    assert (first is second) == (on_a == on_another)


def test_a_gateway_gets_a_headless_services_pods():
    found = assignments_on(snapshot_of(clusterIPs=["None"]), "a", is_gateway=True, captured=False)

    assert priorities_in(found) == {1: 0, 2: 0, 3: 0}


@pytest.mark.parametrize(
    ("namespace", "target", "dialled"),
    [("dev", 15000, 0), ("dev", 15020, 0), ("dev", 6432, 6432), ("shop", 15000, 15000)],
)
def test_another_namespaces_target_port_is_never_a_control_port(namespace, target, dialled):
    found = resources_in(view(forwarded("one", namespace, target)), type_urls.CLUSTER)

    cluster = Cluster.FromString(found["outbound|5432||one.test"].body.value)
    assert cluster.original_dst_lb_config.upstream_port_override.value == dialled
