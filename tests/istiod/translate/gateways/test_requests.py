"""Requests from outside, through a real gateway, under our istiod and under Istio's."""

import json
import socket
import ssl
from types import SimpleNamespace

import pytest

from tests.istiod.translate.authz.issuers import FORGER, LOGIN
from tests.istiod.translate.gateways.edge import (
    CLIENT_CA,
    LABELS,
    PUBLIC_CA,
    bound,
    client_tls,
    gateway,
    gateway_agent,
    https,
    saying,
    server,
    server_tls,
    to,
)
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.web import fetch

API = "127.0.0.3"  # Istio tells workloads apart by their addresses
ANN, BOB = (CLIENT_CA.leaf(f"spiffe://clients/{name}") for name in ("ann", "bob"))
NAMES = ("shop.example", "*.wild.example", "admin.wild.example", "maybe.example", "new.example")


def prefix(text):
    return [{"uri": {"prefix": text}}]


def edge_of(ports, folder):
    leaf = PUBLIC_CA.leaf(*NAMES, "db.example").write(folder)
    save(folder / "clients.pem", pki.pem_of(CLIENT_CA.root))
    own = {"serverCertificate": f"{leaf}/cert-chain.pem", "privateKey": f"{leaf}/key.pem"}
    mutual = own | {"caCertificates": f"{folder}/clients.pem"}
    only_ann = {"subjectAltNames": ["spiffe://clients/ann"]}
    return gateway(
        server(ports.http, "HTTP", "shop.example", "*.wild.example", "shop/mine.example"),
        server(ports.http, "HTTP", "secure.example", httpsRedirect=True),
        server(ports.tls, "HTTPS", "shop.example", mode="SIMPLE", **own),
        server(ports.tls, "HTTPS", "*.wild.example", mode="SIMPLE", **own),
        server(ports.tls, "HTTPS", "admin.wild.example", mode="MUTUAL", **mutual, **only_ann),
        server(ports.tls, "HTTPS", "maybe.example", mode="OPTIONAL_MUTUAL", **mutual),
        server(
            ports.tls, "HTTPS", "new.example", mode="SIMPLE", minProtocolVersion="TLSV1_3", **own
        ),
        server(ports.tls, "TLS", "through.example", mode="PASSTHROUGH"),
        server(ports.tls, "TLS", "db.example", mode="SIMPLE", **own),
        server(ports.tcp, "TCP", "tcp.example"),
    )


def routes_of(ports):
    by_name = [{"sniHosts": ["through.example"]}]
    return [
        bound("a-shop", "shop.example", http=[saying("a", match=prefix("/a")), to("api")]),
        bound(
            "b-shop",
            "shop.example",
            http=[
                saying("b", match=prefix("/b")),
                saying("tls", match=[{"uri": {"exact": "/port"}, "port": ports.tls}]),
                saying("mesh", match=[{"uri": {"exact": "/mesh"}, "gateways": ["mesh"]}]),
            ],
        ),
        bound("wild", "*.wild.example", http=[saying("wild")]),
        bound("guarded", "admin.wild.example", "maybe.example", "new.example", http=[to("plain")]),
        bound("mine", "mine.example", http=[saying("mine", match=prefix("/mine"))]),
        bound("theirs", "mine.example", namespace="other", http=[saying("theirs")]),
        bound("unlisted", "unlisted.example", http=[saying("unlisted")]),
        bound("unbound", "unbound.wild.example", gateways=["other"], http=[saying("unbound")]),
        bound("through", "through.example", tls=[to("secure", match=by_name)]),
        bound("tcp", "tcp.example", "db.example", tcp=[to("plain")]),
    ]


def policies(port):
    def policy(name, rule):
        selector = {"matchLabels": LABELS}
        spec = {"selector": selector, "action": "DENY", "rules": [rule]}
        return manifests.manifest("AuthorizationPolicy", name, **spec)

    def on(path, **source):
        operation = {"paths": [path], "ports": [str(port)]}
        return {"to": [{"operation": operation}], "from": [{"source": source}]}

    return [
        policy("token", on("/private", notRequestPrincipals=["*"])),
        policy("address", on("/office", notRemoteIpBlocks=["198.51.100.0/24"])),
        manifests.manifest(
            "RequestAuthentication",
            "login",
            selector={"matchLabels": LABELS},
            jwtRules=[LOGIN.rule()],
        ),
    ]


@pytest.fixture(scope="module", params=["ours", pytest.param("Istio's", marks=needs_upstream)])
def edge(shared_world, request):
    world, is_ours = shared_world, request.param == "ours"
    istiod = world.istiod() if is_ours else world.keep(UpstreamIstiod(world.new_folder("istiod")))
    ports = SimpleNamespace(http=free_port(), tls=free_port(), tcp=free_port())
    api, plain, ingress = world.application("api"), world.application("plain"), free_port()
    secure = world.application("secure", tls=server_tls(PUBLIC_CA.leaf("through.example")))
    istiod.apply(
        edge_of(ports, world.new_folder("certificates")),
        *routes_of(ports),
        *policies(ports.http),
        manifests.service("api", 80),
        manifests.workload("api", ingress, address=API),
        manifests.sidecar("api", ingress=[manifests.ingress(ingress, api.port) | {"bind": API}]),
        manifests.mtls("STRICT"),
        manifests.service("plain", 81, location="MESH_EXTERNAL"),
        manifests.workload("plain", plain.port, serviceAccount=""),
        manifests.service("secure", 443, "TLS", location="MESH_EXTERNAL"),
        manifests.workload("secure", secure.port, serviceAccount=""),
    )
    istiod.start().ready()
    sidecar = world.agent(istiod, account="api", envoy=True, INSTANCE_IP=API)
    agent = gateway_agent(world, istiod)
    agent.proxy_config["gatewayTopology"] = {"numTrustedProxies": 1}
    for program in (sidecar, agent):
        program.start()
    for program in (sidecar, agent):
        program.ready()

    def get(host, path="/", **headers):
        return fetch(ports.http, path, headers={"host": host, **headers})

    agent.until(lambda: get("shop.example").status == 200)
    yield SimpleNamespace(get=get, is_ours=is_ours, **vars(ports))
    assert "rejected" not in istiod.log + agent.log


def test_a_request_reaches_a_strict_sidecar_as_the_gateway(edge):
    forged = {"x-forwarded-client-cert": "URI=spiffe://forged", "x-envoy-original-path": "/x"}

    for reply in (edge.get("Shop.Example:80", **forged), https(edge.tls, "shop.example")):
        seen = reply.json["headers"]
        assert reply.json["name"] == "api"
        assert seen["x-forwarded-client-cert"].endswith(
            "URI=spiffe://cluster.local/ns/shop/sa/edge"
        )
        assert "forged" not in json.dumps(seen)
        assert "x-envoy-original-path" not in seen
    assert seen["x-forwarded-proto"] == "https"


@pytest.mark.parametrize(
    ("host", "path", "answer"),
    [
        ("shop.example", "/a", "a"),
        ("shop.example", "/b", "b"),  # though the older VirtualService takes every path
        ("deep.in.wild.example", "/", "wild"),
        ("unbound.wild.example", "/", "wild"),
        ("mine.example", "/mine", "mine"),
        ("mine.example", "/", 404),  # the server is for one namespace's routes
        ("unlisted.example", "/", 404),
        ("wild.example", "/", 404),
    ],
)
def test_hosts_and_routes(edge, host, path, answer):
    reply = edge.get(host, path)

    assert (reply.text if reply.status == 200 else reply.status) == answer


def test_a_match_can_name_the_port_or_another_gateway(edge):
    assert https(edge.tls, "shop.example", "/port").text == "tls"
    assert edge.get("shop.example", "/port").json["name"] == "api"
    assert edge.get("shop.example", "/mesh").json["name"] == "api"


def test_plain_text_is_redirected_even_with_no_route(edge):
    reply = edge.get("secure.example", "/cart?id=1")

    assert (reply.status, reply.headers["location"]) == (301, "https://secure.example/cart?id=1")


def test_the_server_name_picks_the_server(edge):
    assert https(edge.tls, "any.wild.example").text == "wild"
    assert https(edge.tls, "through.example").json["name"] == "secure"
    assert https(edge.tls, "db.example").json["name"] == "plain"
    assert https(edge.tls, "unknown.example").status == 0
    assert fetch(edge.tls).status == 0


def test_http2_is_offered(edge):
    tls = client_tls()
    tls.set_alpn_protocols(["h2", "http/1.1"])
    plain = socket.create_connection(("127.0.0.1", edge.tls))

    with tls.wrap_socket(plain, server_hostname="shop.example") as link:
        assert link.selected_alpn_protocol() == "h2"


def test_tcp_passes_unread(edge):
    assert "x-request-id" not in fetch(edge.tcp).json["headers"]


def test_mutual_tls_admits_the_named_client_alone(edge):
    impostor = pki.Authority().leaf("spiffe://clients/ann")

    admitted = https(edge.tls, "admin.wild.example", client=ANN)

    assert "URI=spiffe://clients/ann" in admitted.json["headers"]["x-forwarded-client-cert"]
    for client in (None, BOB, impostor):
        assert https(edge.tls, "admin.wild.example", client=client).status == 0
    optional = [https(edge.tls, "maybe.example", client=item) for item in (None, BOB, impostor)]
    assert [reply.status for reply in optional] == [200, 200, 0]


def test_the_least_version_holds(edge):
    older = client_tls()
    older.maximum_version = ssl.TLSVersion.TLSv1_2

    assert https(edge.tls, "shop.example", tls=older).status == 200
    assert https(edge.tls, "new.example", tls=older).status == 0
    assert https(edge.tls, "new.example").status == 200


def test_another_servers_host_is_misdirected(edge):
    """Istio lets a wildcard server be the way round a host's client certificate."""
    round_it = https(edge.tls, "any.wild.example", headers={"host": "admin.wild.example"})
    reused = https(edge.tls, "any.wild.example", headers={"host": "shop.example"})

    assert (round_it.status, reused.status) == ((421, 421) if edge.is_ours else (200, 404))
    assert https(edge.tls, "shop.example", headers={"host": "x.example"}).status == 404


def test_tokens_are_checked_at_the_gateway(edge):
    callers = ({}, FORGER.bearer(), LOGIN.bearer())

    statuses = [edge.get("shop.example", "/private", **headers).status for headers in callers]

    assert statuses == [403, 401, 200]
    assert edge.get("shop.example", "/x/../private").status == 403


@pytest.mark.parametrize(
    ("forwarded", "status"),
    [
        (None, 403),
        ("198.51.100.7", 200),
        ("203.0.113.1, 198.51.100.7", 200),
        ("198.51.100.7, 203.0.113.1", 403),  # what the client itself wrote does not count
    ],
)
def test_the_clients_address_is_what_the_trusted_proxy_saw(edge, forwarded, status):
    headers = {"x-forwarded-for": forwarded} if forwarded else {}

    assert edge.get("shop.example", "/office", **headers).status == status
