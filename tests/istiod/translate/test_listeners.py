"""Which listeners a proxy is given, and what leaves them unchanged."""

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener

from meshpass._internal.xds import type_urls
from meshpass_istiod.config.mesh.settings import MeshConfig
from tests.support import manifests
from tests.support.views import config_of, resources_in, view_of

VIRTUAL = {"virtualInbound", "virtualOutbound"}


def view(*objects, **options):
    return view_of(config_of(*objects), **{"captured": True, "address": "10.0.0.1"} | options)


def listeners(*objects, **options):
    return resources_in(view(*objects, **options), type_urls.LISTENER)


def service(name, number, protocol, *addresses, **spec):
    return manifests.service(name, number, protocol, addresses=list(addresses), **spec)


def egress(*entries):
    return manifests.manifest("Sidecar", "default", egress=list(entries))


@pytest.mark.parametrize("captured", [True, False])
def test_a_new_http_service_leaves_the_very_same_listeners(captured):
    old = [service("a", 8080, "HTTP"), service("b", 8080, "TCP", "10.9.0.1")]
    before = listeners(*old, captured=captured)

    after = listeners(*old, service("c", 8080, "GRPC", "10.9.0.2"), captured=captured)

    assert before
    assert after == before  # resources compare by identity


def test_listeners_and_routes_have_istios_names():
    found = view(
        service("http", 80, "HTTP", "10.9.0.1"),
        service("tcp", 80, "TCP", "10.9.0.2", "fd00::2"),
        service("sniffed", 81, "", "10.9.0.3"),
        service("subnet", 82, "", "10.8.0.0/16"),
        service("udp", 83, "UDP", "10.9.0.4"),
    )

    names = {"0.0.0.0_80", "10.9.0.2_80", "10.9.0.3_81", "0.0.0.0_82"}
    assert resources_in(found, type_urls.LISTENER).keys() == VIRTUAL | names
    assert resources_in(found, type_urls.ROUTES).keys() == {"80", "sniffed.shop.mesh:81", "82"}


def test_an_ipv6_pod_listens_on_ipv6_alone():
    objects = [service("a", 80, "HTTP"), service("b", 81, "TCP", "10.9.0.2", "fd00::2")]

    found = listeners(*objects, address="fd00::9").values()

    messages = [Listener.FromString(item.body.value) for item in found]
    assert {item.address.socket_address.address for item in messages} == {"::", "fd00::2"}


def test_a_headless_service_has_a_listener_for_each_member():
    members = [{"address": "10.7.0.1"}, {"address": "10.7.0.2"}]
    entries = [
        manifests.workload(f"db{n}", 5432, labels={"app": "db"}, **item)
        for n, item in enumerate(members)
    ]

    found = listeners(service("db", 5432, "TCP", resolution="NONE"), *entries)

    assert found.keys() == VIRTUAL | {"10.7.0.1_5432", "10.7.0.2_5432"}


def test_without_capture_only_ports_that_can_be_bound_are():
    objects = [service(f"s{port}", port, "HTTP") for port in (80, 8080, 15000, 15021)]

    assert listeners(*objects, captured=False).keys() == {"127.0.0.1_8080"}
    assert listeners(*objects).keys() == VIRTUAL | {"0.0.0.0_80", "0.0.0.0_8080", "0.0.0.0_15000"}


def test_an_egress_with_a_port_keeps_its_listener_from_the_rest():
    port = {"number": 80, "protocol": "HTTP", "name": "web"}
    sidecar = egress({"port": port, "hosts": ["./a.shop.mesh"]}, {"hosts": ["*/*"]})
    objects = [
        service("a", 80, "HTTP"),
        service("b", 80, "HTTP"),
        service("c", 80, "TCP", "1.1.1.1"),
    ]

    found = view(sidecar, *objects)

    routes = resources_in(found, type_urls.ROUTES)["80"].body.value
    assert (b"a.shop.mesh" in routes, b"b.shop.mesh" in routes) == (True, False)
    assert resources_in(found, type_urls.LISTENER).keys() == VIRTUAL | {"0.0.0.0_80", "1.1.1.1_80"}


def test_a_conflict_is_reported_once():
    found = view(*(service(name, 80, "TCP", "10.9.0.1") for name in "abc"))

    assert tuple(map(str, found.warnings)) == (
        "services share an address on port 80, and its TCP goes to outbound|80||a.shop.mesh alone",
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"defaultEndpoint": ""}, "8080 needs a defaultEndpoint, as it is not captured"),
        ({"port": {"number": 15021}}, "15021 is one of the proxy's own"),
        ({"port": {"number": 53, "protocol": "UDP"}}, "53 is UDP, which is never proxied"),
    ],
)
def test_an_ingress_port_that_cannot_be_served_is_reported(change, reason):
    sidecar = manifests.sidecar("web", ingress=[manifests.ingress(8080, 80) | change])

    found = view(sidecar, labels={"app": "web"})

    assert tuple(map(str, found.warnings)) == (f"ingress port {reason}",)
    assert resources_in(found, type_urls.LISTENER).keys() == VIRTUAL


def test_callers_from_an_alias_of_the_trust_domain_are_taken():
    mesh = MeshConfig(trust_domain_aliases=("old.example",))

    served = listeners(mesh=mesh)["virtualInbound"].body.value

    assert served.count(b"spiffe://old.example/") == served.count(b"spiffe://cluster.local/") > 0


@pytest.mark.parametrize(("spec", "passes"), [({}, True), ({"outboundTrafficPolicy": {}}, False)])
def test_a_sidecars_traffic_policy_with_no_mode_is_registry_only(spec, passes):
    sidecar = manifests.manifest("Sidecar", "default", **spec)

    assert (b"PassthroughCluster" in listeners(sidecar)["virtualOutbound"].body.value) == passes
