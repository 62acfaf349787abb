"""Real Envoys in a STRICT mesh, where `other` has written about all that `shop` owns."""

import json
from types import SimpleNamespace

import pytest

from tests.istiod.translate.gateways import edge
from tests.istiod.translate.ownership.mesh import entry, internal, made_in
from tests.support import manifests
from tests.support.captured import LineServer, converse, in_hub, start_captured
from tests.support.namespaces import Network
from tests.support.programs import run, save
from tests.support.web import Application, fetch

pytestmark = pytest.mark.system

CART, VIP = "cart.shop.svc.cluster.local", "10.99.0.1"
HTTP, TCP, GATEWAY, SECOND, TLS = 8080, 7000, 8000, 8001, 8443
LOGIN = [edge.saying("other", match=[{"uri": {"prefix": "/login"}}])]


def shops(address, folder):
    ports = [
        {"name": "http", "number": HTTP, "protocol": "HTTP"},
        {"name": "tcp", "number": TCP, "protocol": "TCP"},
    ]
    endpoints = [{"address": address, "serviceAccount": "cart"}]
    leaf = edge.PUBLIC_CA.leaf("shop.example").write(folder)
    tls = {"serverCertificate": f"{leaf}/cert-chain.pem", "privateKey": f"{leaf}/key.pem"}
    servers = [
        edge.server(GATEWAY, "HTTP", "shop.example"),
        edge.server(TLS, "HTTPS", "shop.example", mode="SIMPLE", **tls),
    ]
    to_cart = {"route": [{"destination": {"host": CART, "port": {"number": HTTP}}}]}
    return [
        internal(CART, name="cart", ports=ports, addresses=[VIP], endpoints=endpoints),
        manifests.manifest("PeerAuthentication", "all", "istio-system", mtls={"mode": "STRICT"}),
        made_in(2020, edge.gateway(*servers)),
        edge.bound("shop", "shop.example", http=[to_cart]),
    ]


def others(address):
    def outsider(name, host, port, protocol, **spec):
        return entry(host, port, protocol, name=name, endpoints=[{"address": address}], **spec)

    def to(host):
        return {"route": [{"destination": {"host": host}}]}

    routes = {"http": [to("web.example")], "tcp": [to("lines.example")]}
    servers = [
        edge.server(GATEWAY, "HTTP", "shop.example"),
        edge.server(SECOND, "HTTP", "*"),
        edge.server(TLS, "TLS", "shop.example", mode="PASSTHROUGH"),
        edge.server(TLS + 1, "TLS", "*", mode="PASSTHROUGH"),
    ]
    passed = [to("lines.example") | {"match": [{"sniHosts": ["*.example"]}]}]
    bound = {"namespace": "other", "gateways": ["edge", "shop/edge"]}
    return [
        outsider("web", "web.example", HTTP, "HTTP"),
        outsider("lines", "lines.example", TCP, "TCP"),
        outsider("short", "cart.shop", HTTP, "HTTP"),
        outsider("range", "range.example", HTTP, "TCP", addresses=["10.99.0.0/16"]),
        manifests.manifest("VirtualService", "cart", "other", hosts=[CART], **routes),
        made_in(2010, edge.gateway(*servers, namespace="other")),
        made_in(2030, edge.bound("login", "*", **bound, http=LOGIN, tls=passed)),
    ]


@pytest.fixture(scope="module")
def mesh(shared_world):
    world, network = shared_world, shared_world.keep(Network())
    bank, cart, plain = (network.pod(ipv6=False) for _ in range(3))
    for name, pod in (("cart", cart), ("outsider", plain)):
        world.keep(pod.call(Application, name, "0.0.0.0", HTTP))
        world.keep(pod.call(LineServer, name, TCP))
    save(settings := world.folder / "mesh", "{}")
    istiod = in_hub(world.istiod(f"--meshConfig={settings}"), network)
    istiod.apply(*shops(cart.ipv4, world.new_folder("certificates")), *others(plain.ipv4))
    network.hub.call(istiod.start().ready)
    gateway = edge.gateway_agent(world, istiod, namespace="edge", INSTANCE_IP=plain.ipv4)
    gateway.command[:0] = plain.prefix()
    agents = {
        bank: start_captured(world.agent(istiod, namespace="bank", envoy=True), bank),
        cart: start_captured(world.agent(istiod, account="cart", envoy=True), cart),
        plain: gateway.start(),
    }
    for pod, agent in agents.items():
        pod.call(agent.ready)
    return SimpleNamespace(istiod=istiod, bank=bank, edge=plain, settings=settings)


def get(pod, address, port, host, path="/"):
    return pod.call(lambda: fetch(port, path, address=address, headers={"host": host}))


@pytest.mark.parametrize("host", [CART, f"{CART}.", "CART.shop", VIP])
def test_a_request_reaches_the_owner_over_mutual_tls(mesh, host):
    seen = get(mesh.bank, VIP, HTTP, host).json

    assert seen["name"] == "cart"
    assert "/ns/bank/sa/web" in seen["headers"]["x-forwarded-client-cert"]


def test_a_connection_reaches_the_owner_and_the_rest_of_the_subnet_the_outsider(mesh):
    assert converse(mesh.bank, VIP, TCP) == "cart"
    assert get(mesh.bank, "10.99.7.7", HTTP, "any").json["name"] == "outsider"


def test_the_gateway_keeps_the_host_for_its_owner_and_shares_the_wildcard(mesh):
    def login(port, host):
        return get(mesh.edge, "127.0.0.1", port, host, "/login")

    assert login(GATEWAY, "shop.example").json["name"] == "cart"
    assert mesh.edge.call(edge.https, TLS, "shop.example", "/login").json["name"] == "cart"
    assert [login(SECOND, host).status for host in ("shop.example", "Shop.example.")] == [404, 404]
    assert login(SECOND, "any.example").text == "other"


def test_the_log_and_the_status_name_each_resource_and_the_remedy(mesh):
    status = json.loads(
        run("meshpass", "status", "--json", "--state-dir", mesh.istiod.state).stdout
    )
    said = [*status["warnings"], *(line for item in status["proxies"] for line in item["warnings"])]

    for subject in (
        f"VirtualService other/cart: spec.hosts: {CART} belongs to ServiceEntry shop/cart",
        "ServiceEntry other/short: spec.hosts: cart.shop belongs to",
        f"ServiceEntry other/range: spec.addresses: {VIP} ",
        "VirtualService other/login: spec.hosts: it does not route shop.example",
        "Gateway other/edge: spec.servers.0..hosts: this server does not get shop.example",
    ):
        line = mesh.istiod.wait_for_log(f"{subject}.*list other in the mesh setting")
        assert any(item in line for item in said)
    detail = run("meshpass", "status", "web.bank", "--json", "--state-dir", mesh.istiod.state)
    assert json.loads(detail.stdout)["proxies"][0]["detail"]["routes"] == []


def test_listing_the_namespace_gives_it_its_reach_with_no_restart(mesh):
    save(mesh.settings, "meshWideNamespaces: [other]")
    try:
        mesh.istiod.until(lambda: converse(mesh.bank, VIP, TCP) == "outsider")
    finally:
        save(mesh.settings, "{}")
        mesh.istiod.until(lambda: converse(mesh.bank, VIP, TCP) == "cart")
