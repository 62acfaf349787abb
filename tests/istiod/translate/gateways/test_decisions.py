"""Which servers a gateway gets, and what is refused before Envoy could reject it."""

import socket

import pytest
import yaml
from envoy.config.listener.v3.listener_pb2 import Listener

from meshpass._internal.xds import type_urls
from meshpass_istiod.config.common.tls_parameters import _CIPHERS
from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.gateway.spec import Gateway, Server
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.rules import Rules
from tests.istiod.translate.gateways.edge import (
    LABELS,
    PUBLIC_CA,
    bound,
    gateway,
    gateway_agent,
    https,
    saying,
    server,
    to,
)
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.views import config_of, resources_in, view_of
from tests.support.web import fetch

SIMPLE = {"mode": "SIMPLE", "credentialName": "a"}


def view(*objects, **node):
    return view_of(config_of(*objects), "edge", labels=LABELS, is_gateway=True, **node)


def server_names_by_listener(seen):
    listeners = resources_in(seen, type_urls.LISTENER)
    return {
        name: [list(chain.filter_chain_match.server_names) for chain in parsed.filter_chains]
        for name, item in listeners.items()
        if (parsed := Listener.FromString(item.body.value))
    }


def test_a_services_port_leads_to_the_gateways_own():
    ports = [{"name": "http", "number": 80, "targetPort": 8080, "protocol": "HTTP"}]
    edge = gateway(server(80, "HTTP", "*"), server(81, "HTTP", "*"))

    seen = view(edge, manifests.service("edge", 80, ports=ports))

    assert server_names_by_listener(seen).keys() == {"127.0.0.1_8080", "127.0.0.1_81"}


def test_two_spellings_of_one_address_share_a_listener():
    servers = (server(8080, "HTTP", "*") | {"bind": bind} for bind in ("::1", "0:0::1"))

    assert server_names_by_listener(view(gateway(*servers))).keys() == {"::1_8080"}


def test_a_gateway_selects_by_labels_and_may_be_held_to_its_namespace():
    config = config_of(gateway(server(80, "HTTP", "*"), namespace="other"))

    def count(labels, **options):
        gateways = Rules(config, MeshConfig(), "cluster.local", **options).gateways
        return len(gateways.servers_of(Workload("shop", tuple(labels.items()))))

    assert [count(LABELS), count({"app": "web"}), count(LABELS, local_gateways=True)] == [1, 0, 0]
    assert not resources_in(view_of(config, "edge", labels=LABELS), type_urls.LISTENER)


def test_the_older_server_keeps_a_name_and_a_route_cannot_take_anothers():
    older = gateway(server(443, "HTTPS", "a.example", **SIMPLE), name="a")
    newer = gateway(
        server(443, "HTTPS", "shop/a.example", "b.example", "*", **SIMPLE),
        server(443, "TLS", "c.example", mode="PASSTHROUGH"),
    )
    greedy = bound("c", "*", tls=[to("c", match=[{"sniHosts": ["c.example", "d.example"]}])])

    seen = view(older, newer, greedy)

    assert server_names_by_listener(seen) == {
        "127.0.0.1_443": [["a.example"], ["b.example"], [], ["c.example"]]
    }
    assert tuple(map(str, seen.warnings)) == (
        "Gateway shop/edge: spec.servers[0] does not get a.example,"
        " as Gateway shop/a: spec.servers[0] has it",
    )


@pytest.mark.parametrize(
    ("other", "node", "words"),
    [
        (server(8080, "TCP", "*"), {}, "has port 8080 for HTTP"),
        (server(8080, "HTTPS", "*", **SIMPLE), {}, "has port 8080 for HTTP"),
        (server(8080, "HTTP", "*") | {"bind": ""}, {}, "with another bind"),
        (server(15021, "HTTP", "*"), {}, "one of the proxy's own"),
        (server(80, "HTTP", "*"), {"is_unprivileged": True}, "a higher targetPort"),
        (server(9000, "TCP", "*"), {}, "no VirtualService has a tcp route"),
    ],
)
def test_a_server_that_cannot_be_had_is_left_out_with_the_reason(other, node, words):
    seen = view(gateway(server(8080, "HTTP", "*"), other), **node)

    assert server_names_by_listener(seen) == {"127.0.0.1_8080": [[]]}
    [warning] = map(str, seen.warnings)
    assert "spec.servers[1]" in warning
    assert words in warning


@pytest.mark.parametrize(
    ("protocol", "tls", "field", "words"),
    [
        ("HTTPS", None, "tls", "needs this"),
        ("UDP", None, "port.protocol", "expected HTTP"),
        ("HTTP", "mode: SIMPLE, credentialName: a", "tls", "plain text"),
        ("TCP", "httpsRedirect: true", "tls", "plain text"),
        ("HTTPS", "mode: SIMPLE", "tls.credentialName", "give one of"),
        ("HTTPS", "mode: SIMPLE, serverCertificate: /a", "tls.privateKey", "missing"),
        ("HTTPS", "mode: SIMPLE, credentialName: other/a", "tls.credentialName", "Secret's name"),
        ("HTTPS", "mode: SIMPLE, credentialName: ..", "tls.credentialName", "Secret's name"),
        ("HTTPS", "mode: MUTUAL, serverCertificate: /a, privateKey: /b", "tls.caCertificates", ""),
        ("HTTPS", "mode: MUTUAL, credentialName: a, caCrl: /a", "tls.caCrl", "in the Secret"),
        ("HTTPS", "mode: ISTIO_MUTUAL, credentialName: a", "tls.credentialName", "mesh's own"),
        ("TLS", "mode: AUTO_PASSTHROUGH", "tls.mode", "not supported"),
        ("TLS", "subjectAltNames: [a]", "tls.subjectAltNames", "no certificate"),
        ("TLS", "cipherSuites: [RC4]", "tls.cipherSuites", "RC4"),
        ("TLS", "cipherSuites: [AES128-SHA, '!SHA1']", "tls.cipherSuites", "excludes"),
        ("TLS", "maxProtocolVersion: TLSV1_1", "tls.maxProtocolVersion", "under"),
        ("TLS", "mode: ISTIO_MUTUAL, verifyCertificateHash: [a]", "tls.verifyCertificateHash", ""),
    ],
)
def test_a_bad_server_is_refused_by_its_field(protocol, tls, field, words):
    given = server(443, protocol, "*", **yaml.safe_load(f"{{{tls or ''}}}"))

    with pytest.raises(InvalidError) as refusal:
        convert(given, Server)

    assert str(refusal.value.finding).startswith(f"{field}: ")
    assert words in str(refusal.value.finding)


def test_a_field_that_the_mode_does_not_use_is_reported():
    given = gateway(server(443, "TLS", "*", mode="PASSTHROUGH", credentialName="a"))["spec"]

    assert list(convert(given, Gateway).ignored_fields()) == [
        ("servers", 0, "tls", "credentialName")
    ]


@pytest.mark.parametrize("field", ["privateKey", "serverCertificate"])
def test_half_a_pair_beside_a_credential_is_reported_and_ignored(field):
    given = gateway(server(443, "HTTPS", "*", **SIMPLE, **{field: "sds"}))

    assert view(given).secret_names == {"kubernetes://a"}
    assert list(convert(given["spec"], Gateway).ignored_fields()) == [("servers", 0, "tls", field)]


def test_servers_that_begin_with_the_same_host_keep_their_own_routes():
    servers = (server(443, "HTTPS", "a.example", other, **SIMPLE) for other in ("b.x", "c.x"))

    assert len(resources_in(view(gateway(*servers)), type_urls.ROUTES)) == 2


def test_a_gateway_with_nothing_before_it_believes_no_header(world):
    """And Envoy takes every setting that validation lets through."""
    istiod, plain, secure, mutual = world.istiod(), free_port(), free_port(), free_port()
    application = world.application()
    istiod.start().ready()
    agent = gateway_agent(world, istiod).start().ready()  # with no Gateway yet
    for name, key in (("ecdsa", pki.new_key()), ("rsa", pki.new_rsa_key())):
        leaf = PUBLIC_CA.leaf("a.example", key=key)
        save(istiod.state / f"credentials/shop/edge/{name}/cert", pki.pem_of(*leaf.chain))
        save(istiod.state / f"credentials/shop/edge/{name}/key", pki.key_pem(key))
    settings = {"credentialNames": ["ecdsa", "rsa"], "cipherSuites": sorted(_CIPHERS)}
    pinned = {"verifyCertificateSpki": ["A" * 43 + "="], "verifyCertificateHash": ["00" * 32]}

    istiod.apply(
        gateway(
            server(plain, "HTTP", "*"),
            server(secure, "HTTPS", "*", mode="SIMPLE", minProtocolVersion="TLSV1_0", **settings),
            server(mutual, "HTTPS", "a.example", mode="ISTIO_MUTUAL", **pinned),
            server(mutual, "TLS", "b.example", mode="ISTIO_MUTUAL"),
        ),
        bound("all", "*", http=[to("app")]),
        manifests.service("app", 80),
        manifests.workload("app", application.port, serviceAccount=""),
    )

    agent.until(lambda: fetch(plain).status == https(secure, "a.example").status == 200)
    forged = {"x-forwarded-for": "198.51.100.7", "x-forwarded-proto": "https"}
    seen = fetch(plain, headers=forged).json["headers"]
    assert (seen["x-envoy-external-address"], seen["x-forwarded-proto"]) == ("127.0.0.1", "http")
    assert https(mutual, "a.example").status == 0
    assert "rejected" not in istiod.log


def test_the_proxy_protocol_gives_the_clients_address(world):
    istiod, port = world.istiod("--meshConfig=mesh.yaml"), free_port()
    save(istiod.folder / "mesh.yaml", "defaultConfig: {gatewayTopology: {proxyProtocol: {}}}")
    echo = {"response": {"set": {"client": "%DOWNSTREAM_REMOTE_ADDRESS%"}}}
    istiod.apply(
        gateway(server(port, "HTTP", "*")), bound("a", "*", http=[saying("", headers=echo)])
    )
    gateway_agent(world, istiod.start().ready()).start().ready()

    with socket.create_connection(("127.0.0.1", port), 15) as link:
        link.sendall(b"PROXY TCP4 198.51.100.7 127.0.0.1 4000 80\r\n")
        link.sendall(b"GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n")
        assert b"client: 198.51.100.7:4000" in link.makefile("rb").read()
    assert fetch(port).status == 0


def test_a_sidecar_goes_out_through_a_gateway_over_the_meshs_own_tls(world):
    istiod, port, egress = world.istiod(), free_port(), free_port()
    application = world.application()
    mutual = {"tls": {"mode": "ISTIO_MUTUAL", "sni": "out.shop.mesh"}}
    steps = [to("edge", match=[{"gateways": ["mesh"]}]), to("out", match=[{"gateways": ["edge"]}])]
    istiod.apply(
        gateway(server(port, "HTTPS", "out.shop.mesh", mode="ISTIO_MUTUAL")),
        bound("out", "out.shop.mesh", gateways=["mesh", "edge"], http=steps),
        manifests.manifest("DestinationRule", "edge", host="edge.shop.mesh", trafficPolicy=mutual),
        manifests.service("edge", port),
        manifests.workload("edge", port),
        manifests.service("out", egress, location="MESH_EXTERNAL"),
        manifests.workload("out", application.port, serviceAccount=""),
        manifests.sidecar("web", egress=[manifests.egress(egress)]),
    )
    gateway_agent(world, istiod.start().ready()).start()
    client = world.agent(istiod, envoy=True, INSTANCE_IP="127.0.0.3").start()

    client.until(lambda: fetch(egress, headers={"host": "out.shop.mesh"}).status == 200)

    assert f"URI={pki.WEB}" in application.requests[-1]["headers"]["x-forwarded-client-cert"]


def test_an_unknown_cipher_suite_beside_a_known_one_is_reported():
    given = gateway(server(443, "HTTPS", "*", **SIMPLE, cipherSuites=["AES128-SHA", "RC4"]))

    assert list(convert(given["spec"], Gateway).ignored_fields()) == [
        ("servers", 0, "tls", "cipherSuites", 1)
    ]
