"""`shop` owns some hosts, `other` writes about them, and `bank` calls them."""

import pytest

from meshpass._internal.xds import type_urls
from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.kube_services import Slice
from meshpass_istiod.translate.snapshot import Snapshot
from tests.istiod.translate.ownership.mesh import PASSED_ON, Mesh, entry, internal, kube, made_in
from tests.support.cluster import endpoint_slice
from tests.support.manifests import manifest

CART, DB, PODS = (f"{name}.shop.svc.cluster.local" for name in ("cart", "db", "pods"))
CART_IP, DB_IP, POD_IP, VM_IP, ANY_IP = "10.0.0.1", "10.0.0.2", "10.1.0.1", "10.2.0.1", "10.3.0.1"
HIDDEN, HIDDEN_IP = "hidden.shop.svc.cluster.local", "10.0.0.3"
DB_POD, NEXT_POD = "10.1.0.2", "10.1.0.9"
OUTSIDER = "outsider.example"
TO_OUTSIDER = {"route": [{"destination": {"host": OUTSIDER}}]}


def private(item):
    item["metadata"]["annotations"] = {"networking.istio.io/exportTo": "."}
    return item


OWNED = [
    kube("cart", CART_IP, clusterIPs=[CART_IP, "fd00::a"]),
    kube("db", DB_IP, 5432, "tcp"),
    endpoint_slice("db", {DB_POD: DB_POD}),
    private(kube("hidden", HIDDEN_IP)),
    kube("pods", "None", 8080, "tcp"),
    endpoint_slice("pods", {POD_IP: None}),
    kube("web", "None", 80),
    internal("vm.mesh", addresses=[VM_IP]),
    internal("plain.mesh", 81),
    internal("tls.mesh", 443, "TLS"),
    internal("tcp.mesh", 3306, "TCP"),
    internal("*.wild.mesh", 81),
    entry(OUTSIDER, 9, name="outsider"),
]


def mesh_with(*objects, **settings):
    pods = [("shop", address) for address in (POD_IP, DB_POD, NEXT_POD)]
    return Mesh(*OWNED, *objects, pods=pods, **settings)


def rule(*hosts, namespace="other", name="rule", **spec):
    spec = spec if spec.keys() & {"http", "tcp", "tls"} else spec | {"http": [TO_OUTSIDER]}
    return made_in(2010, manifest("VirtualService", name, namespace, hosts=list(hosts), **spec))


def for_subnet(subnet):
    return [TO_OUTSIDER | {"match": [{"destinationSubnets": [subnet]}]}]


def for_name(name):
    return [TO_OUTSIDER | {"match": [{"sniHosts": [name]}]}]


def listing(address, port, protocol):
    """A headless Service whose slice is written by hand."""
    service = kube("list", "None", port, protocol, "other", 2010)
    return [service, endpoint_slice("list", {address: None}, "other")]


def later_internal(host, *arguments, **spec):
    return internal(host, *arguments, namespace="other", year=2030, **spec)


DELEGATE = manifest("VirtualService", "inner", "other", http=[TO_OUTSIDER])
TO_DELEGATE = [{"delegate": {"name": "inner"}}]

# What `other` writes, and the call that it takes from its own callers: address, port, Host, SNI.
CASES = {
    "route": ([rule(CART)], (CART_IP, 80, CART)),
    "route, capitals": ([rule(CART.upper())], (CART_IP, 80, f"{CART}.")),
    "route, short name": ([rule("cart.shop")], (CART_IP, 80, "cart.shop")),
    "route, .svc": ([rule("cart.shop.svc")], (CART_IP, 80, "cart.shop.svc")),
    "route, address": ([rule(CART_IP)], (CART_IP, 80, CART_IP)),
    "route, IPv6": ([rule("FD00::A")], ("fd00::a", 80, "[fd00::a]")),
    "route, wildcard": ([rule("*.cluster.local")], (CART_IP, 80, CART)),
    "route, pod's name": ([rule("web-0.web.shop")], (ANY_IP, 80, "web-0.web.shop")),
    "route, not exported": ([rule(HIDDEN)], (HIDDEN_IP, 80, HIDDEN)),
    "route, wildcard, not exported": ([rule("*.shop")], (HIDDEN_IP, 80, "hidden.shop")),
    "route, delegate": ([rule(CART, http=TO_DELEGATE), DELEGATE], (CART_IP, 80, CART)),
    "route, entry": ([rule("vm.mesh")], (VM_IP, 80, "vm.mesh")),
    "route, TCP": ([rule(DB, tcp=[TO_OUTSIDER])], (DB_IP, 5432)),
    "route, TCP wildcard": ([rule("*.local", tcp=[TO_OUTSIDER])], (DB_IP, 5432)),
    "route, TLS": ([rule("tls.mesh", tls=for_name("tls.mesh"))], (ANY_IP, 443, "", "tls.mesh")),
    "route, server name on its own entry": (
        [entry("a.example", 443, "TLS"), rule("a.example", "*.mesh", tls=for_name("tls.mesh"))],
        (ANY_IP, 443, "", "tls.mesh"),
    ),
    "route, subnet on its own entry": (
        [entry("a.example", 80, "TCP"), rule("a.example", tcp=for_subnet("10.0.0.0/8"))],
        (CART_IP, 80, CART),
    ),
    "route, subnet over no address": (
        [entry("a.example", 81, "TCP"), rule("a.example", tcp=for_subnet("10.0.0.0/8"))],
        (ANY_IP, 81, "plain.mesh"),
    ),
    "entry, short name": ([entry("cart.shop")], (CART_IP, 80, "cart.shop")),
    "entry, not exported": ([entry(HIDDEN)], (HIDDEN_IP, 80, HIDDEN)),
    "entry, wildcard": ([entry("*.shop.svc.cluster.local")], (HIDDEN_IP, 80, "hidden.shop")),
    "entry, address as host": ([entry(CART_IP)], (CART_IP, 80, CART_IP)),
    "entry, address": ([entry("a.example", 80, "TCP", addresses=[CART_IP])], (CART_IP, 80, CART)),
    "entry, IPv6": (
        [entry("a.example", 80, "TCP", addresses=["FD00:0::a/128"])],
        ("fd00::a", 80, CART),
    ),
    "entry, entry's address": ([entry("a.example", addresses=[VM_IP])], (VM_IP, 80, VM_IP)),
    "entry, pod's address": ([entry("a.example", 8080, "TCP", addresses=[POD_IP])], (POD_IP, 8080)),
    "entry, subnet": (
        [entry("a.example", 80, "TCP", addresses=["10.0.0.0/8"])],
        (CART_IP, 80, CART),
    ),
    "entry, subnet, not exported": (
        [entry("a.example", 80, "TLS", addresses=["10.0.0.0/8"])],
        (HIDDEN_IP, 80, "", "a.example"),
    ),
    "entry, subnet over no address": (
        [later_internal("a.example", 81, "TCP", addresses=["0.0.0.0/1"])],
        (ANY_IP, 81, "plain.mesh"),
    ),
    "entry, whole port": ([entry("a.example", 3306, "TCP", year=2030)], (ANY_IP, 3306)),
    "entry, HTTP on a TCP port": (
        [entry("a.example", 3306, year=2030)],
        (ANY_IP, 3306, "tcp.mesh"),
    ),
    "entry, older and external": ([entry("vm.mesh", 80, "TCP")], (VM_IP, 80)),
    "entry, later and internal": ([later_internal("VM.mesh", 80, "TCP")], (VM_IP, 80)),
    "entry, under a wildcard": ([later_internal("a.wild.mesh", 81)], (ANY_IP, 81, "a.wild.mesh")),
    "slice, Service's address": (listing(CART_IP, 80, "tcp"), (CART_IP, 80, CART)),
    "slice, pod's address": (listing(POD_IP, 8080, "tcp"), (POD_IP, 8080)),
    "entry, pod behind a cluster IP": (
        [entry("a.example", 8080, "TCP", addresses=[DB_POD])],
        (DB_POD, 8080),
    ),
    "entry, subnet over that pod": (
        [entry("a.example", 8080, "TCP", addresses=[f"{DB_POD}/31"])],
        (DB_POD, 8080),
    ),
    "route, that pod": ([rule(DB_POD)], (DB_POD, 80, DB_POD)),
    "slice, that pod": (listing(DB_POD, 8080, "tcp"), (DB_POD, 8080)),
    "Service, HTTP on a TCP port": (
        [kube("late", "10.0.0.9", 3306, "http", "other", 2030)],
        (ANY_IP, 3306, "tcp.mesh"),
    ),
}


@pytest.mark.parametrize(("objects", "call"), CASES.values(), ids=CASES)
def test_what_names_anothers_host_applies_to_its_own_callers_alone_and_is_reported(objects, call):
    before, after = mesh_with(), mesh_with(*objects)

    assert after.proxy("other").call(*call) != before.proxy("other").call(*call)
    for namespace in ("bank", "shop", "istio-system"):
        assert after.proxy(namespace).call(*call) == before.proxy(namespace).call(*call)
    assert before.losses == []
    assert after.losses
    assert all(
        " other/" in line and "list other in the mesh setting" in line for line in after.losses
    )
    assert mesh_with(*objects, mesh_wide_namespaces=("other",)).losses == []


@pytest.mark.parametrize(
    "settings", [{"root_namespace": "other"}, {"mesh_wide_namespaces": ("other",)}]
)
@pytest.mark.parametrize("case", ["route", "route, TCP", "entry, short name", "entry, subnet"])
def test_the_root_namespace_and_the_listed_ones_reach_every_caller(case, settings):
    objects, call = CASES[case]
    mesh = mesh_with(*objects, **settings)

    assert mesh.proxy("bank").call(*call) == mesh.proxy("other").call(*call)
    assert mesh.proxy("bank").call(*call) != mesh_with().proxy("bank").call(*call)


@pytest.mark.parametrize(
    "node", [{}, {"captured": False}, {"is_proxyless": True}, {"is_gateway": True}], ids=str
)
def test_no_kind_of_proxy_gets_anothers_endpoints_identities_ports_or_routes(node):
    plain = {"host": "vm.mesh", "trafficPolicy": {"tls": {"mode": "DISABLE"}}}
    objects = [
        entry("vm.mesh", 8081, addresses=["10.7.0.1"], subjectAltNames=["spiffe://x/y"]),
        entry("cart.shop", name="short", addresses=["10.7.0.2"]),
        manifest("DestinationRule", "plain", "other", **plain),
        manifest("WorkloadEntry", "vm", "other", address="192.0.2.9", labels={"app": "vm"}),
        rule(CART, "plain.mesh"),
    ]
    before, after = (mesh.proxy("bank", **node) for mesh in (mesh_with(), mesh_with(*objects)))

    for name in ("CLUSTER", "ENDPOINTS", "LISTENER", "ROUTES", "NAME_TABLE"):
        assert after.versions(url := getattr(type_urls, name)) == before.versions(url)


@pytest.mark.parametrize(
    "host",
    [
        "cart.shop",
        "cart.shop.bank.svc.cluster.local",
        "cart.shop.cluster.local",
        f"{CART}.bank.svc.cluster.local",
        f"{CART}.ec2.internal",
        "vm.mesh.svc.cluster.local",
        "plain.mesh",
        "a.pods.shop.svc.cluster.local",
        "*.cluster.local",
        "*.mesh",
    ],
)
def test_dns_gives_no_other_answer_for_an_owned_name_or_one_that_a_resolver_tries_first(host):
    mesh = mesh_with(entry(host, addresses=["10.7.0.1"]))

    assert mesh.proxy("other").names[host] == ["10.7.0.1"]
    assert mesh.proxy("bank").names == mesh_with().proxy("bank").names
    assert mesh.losses


def test_a_bare_name_stays_its_services_in_that_namespace():
    mesh = mesh_with(entry("cart"))

    assert mesh.proxy("shop").call(CART_IP, 80, "cart") == f"outbound|80||{CART}"
    assert mesh.proxy("bank").call(ANY_IP, 80, "cart") == "outbound|80||cart"
    assert "for callers in shop, cart means Service shop/cart" in "".join(mesh.losses)


def test_a_wildcard_that_spells_the_catch_all_does_not_break_the_ports_routes():
    mesh = mesh_with(entry("*.svc.cluster.local"), entry("*.bank.svc.cluster.local", name="b"))

    assert mesh.proxy("bank").call(CART_IP, 80, CART) == f"outbound|80||{CART}"


def test_hosts_and_addresses_outside_the_mesh_follow_export_to():
    bank = mesh_with(
        entry("api.example", namespace="shop"),
        entry("a.local", name="a"),
        entry("range.example", 80, "TCP", name="range", addresses=["10.0.0.0/8"]),
        rule("api.example", "*.local"),
    ).proxy("bank")

    outside, to_outsider = "198.51.100.1", f"outbound|9||{OUTSIDER}"
    assert bank.call(outside, 80, "api.example") == bank.call(outside, 80, "a.local") == to_outsider
    assert bank.call(outside, 80, "unknown.example") == PASSED_ON
    assert bank.call(ANY_IP, 80) == "outbound|80||range.example"


def test_the_owners_rule_applies_to_all_behind_an_older_one_and_may_delegate():
    mine = made_in(
        2025,
        rule(
            "cart", namespace="shop", http=[{"delegate": {"name": "inner", "namespace": "other"}}]
        ),
    )
    theirs = rule(CART, http=[{"directResponse": {"status": 418}}])
    mesh = mesh_with(mine, theirs, DELEGATE)

    assert mesh.proxy("bank").call(CART_IP, 80, CART) == f"outbound|9||{OUTSIDER}"
    assert mesh.proxy("other").call(CART_IP, 80, CART) == 418


def test_an_alias_takes_no_rule_that_its_target_would_not():
    alias = kube("near", "None", namespace="other", type="ExternalName", externalName=CART)
    mesh = mesh_with(alias, rule(CART))

    assert mesh.proxy("bank").call(CART_IP, 80, "near.other") == f"outbound|80||{CART}"


def test_what_is_not_exported_loses_nothing():
    assert mesh_with(rule(CART, exportTo=["."]), entry(CART, exportTo=["other"])).losses == []


def test_a_service_left_off_a_shared_listener_is_reached_at_its_own_address():
    objects, _ = CASES["Service, HTTP on a TCP port"]
    bank = mesh_with(*objects).proxy("bank")

    assert (
        bank.call("10.0.0.9", 3306, "late.other") == "outbound|3306||late.other.svc.cluster.local"
    )
    assert not bank.listener(ANY_IP, 3306).listener_filters  # so a server may still speak first


@pytest.mark.parametrize(
    ("older", "call", "cluster"),
    [
        (entry("a.example", 3306, "TCP"), (), "BlackHoleCluster"),
        (entry("a.example", 3306, "TCP", addresses=["10.3.0.0/16"]), (), None),
        (entry("a.example", 3306), ("a.example",), None),
        (entry("a.example", 3306, "TLS"), ("", "a.example"), None),
    ],
    ids=["TCP", "subnet", "HTTP", "TLS"],
)
def test_a_new_owner_gets_none_of_an_older_entrys_traffic(older, call, cluster):
    mesh = mesh_with(older)

    assert mesh.proxy("bank").call(ANY_IP, 3306, *call) == (cluster or "outbound|3306||a.example")
    assert mesh.proxy("shop").call(ANY_IP, 3306) == "outbound|3306||tcp.mesh"


def test_without_capture_a_bound_port_stays_its_owners():
    objects = [entry("a.example", 3306, "TCP"), rule("a.example", tcp=for_subnet("127.0.0.0/8"))]

    bank = mesh_with(*objects).proxy("bank", captured=False)

    assert bank.call("127.0.0.1", 3306) == "outbound|3306||tcp.mesh"


def test_an_entry_with_a_services_host_does_not_shut_out_its_authorizer():
    def contested(namespace):
        return mesh_with(entry(CART)).proxy(namespace).view.outbound.scope.contested_hosts

    assert (contested("bank"), contested("other")) == (set(), {CART})


def test_an_entry_with_no_address_takes_its_port_everywhere_but_at_anothers_pods():
    bank = mesh_with(entry("a.example", 8080, "TCP")).proxy("bank")

    assert bank.call(DB_POD, 8080) == PASSED_ON
    assert bank.call(ANY_IP, 8080) == "outbound|8080||a.example"


def test_a_pod_keeps_its_own_namespaces_entry_under_anothers_subnet():
    theirs = entry("a.example", 8080, "TCP", addresses=["10.0.0.0/8"])
    bank = mesh_with(theirs, entry("own.example", 8080, "TCP", "shop")).proxy("bank")

    assert bank.call(DB_POD, 8080) == "outbound|8080||own.example"


@pytest.mark.parametrize("address", [POD_IP, DB_POD])
def test_a_slice_that_refers_to_anothers_pod_does_not_own_its_address(address):
    service, members = listing(address, 8080, "tcp")
    members["endpoints"][0]["targetRef"] = {"kind": "Pod", "namespace": "shop", "name": address}

    before, after = (mesh.proxy("bank") for mesh in (mesh_with(), mesh_with(service, members)))

    assert after.call(address, 8080) == before.call(address, 8080)


@pytest.mark.parametrize(
    ("address", "matters"), [(DB_POD, True), ("10.0.0.0/8", True), ("172.16.0.0/16", False)]
)
def test_a_pod_causes_a_new_snapshot_only_where_an_entry_covers_it(address, matters):
    mesh = mesh_with(entry("a.example", 8080, "TCP", addresses=[address]))

    for pods in ({NEXT_POD: NEXT_POD}, {DB_POD: DB_POD}):
        mesh.snapshot = Snapshot(mesh.snapshot.rules, mesh.snapshot.access, mesh.catalog)
        mesh.proxy("bank").listener(DB_POD, 8080)
        members = Slice.of(endpoint_slice("db", pods))
        mesh.catalog.put_slice(Key("EndpointSlice", "shop", "db", "discovery.k8s.io"), members)
        assert mesh.catalog.settle().services is matters
