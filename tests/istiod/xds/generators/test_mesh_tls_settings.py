"""The mesh's TLS settings and forwardedClientCert, as real Envoys apply them."""

import http.client
import json
import socket
import ssl
from contextlib import closing

import pytest

from meshpass._internal.tls import load_key_pair
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.outbound.rules import endpoint, entry, policy
from tests.support import pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch
from tests.support.world import Pair

STRONG, WEAKER = "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-AES128-GCM-SHA256"
MESH = {
    "meshMTLS": {"minProtocolVersion": "TLSV1_3"},
    "tlsDefaults": {"cipherSuites": [STRONG], "ecdhCurves": ["P-256"]},
    "defaultConfig": {"proxyHeaders": {"forwardedClientCert": "SANITIZE"}},
}
XFCC = "x-forwarded-client-cert"
V1_2, V1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


class Lab(Pair):
    def __init__(self, world):
        istiod = world.istiod()
        self.mesh_file = istiod.folder / "etc/istio/config/mesh"
        save(self.mesh_file, json.dumps(MESH))
        super().__init__(world, istiod.start().ready())
        leaf = edge.PUBLIC_CA.leaf("shop.example", "weak.mesh", "strong.mesh")
        files = leaf.write(world.new_folder("public"))
        own = {"serverCertificate": f"{files}/cert-chain.pem", "privateKey": f"{files}/key.pem"}
        self.ports = {name: free_port() for name in ("default", "own", "mesh")}
        modes = {
            "default": {"mode": "SIMPLE", **own},
            "own": {"mode": "SIMPLE", "cipherSuites": ["RC4", WEAKER], **own},
            "mesh": {"mode": "ISTIO_MUTUAL", "minProtocolVersion": "TLSV1_2"},
        }
        servers = (edge.server(self.ports[x], "HTTPS", "shop.example", **modes[x]) for x in modes)
        others = [edge.gateway(*servers), edge.bound("a", "shop.example", http=[edge.saying("hi")])]
        for name, suite in (("weak", WEAKER), ("strong", STRONG)):
            outside = world.application(name, tls=limited(edge.server_tls(leaf), V1_2, suite))
            trusting = {"mode": "SIMPLE", "caCertificates": f"{files}/root-cert.pem"}
            others += [entry(name, endpoint(outside.port), port=self.egress)]
            others += [policy(name, tls=trusting)]
        istiod.apply(*others, name="others.yaml")
        self.client.variables["OUTPUT_CERTS"] = "certs"
        self.gateway = edge.gateway_agent(world, istiod).start()
        self.start().gateway.ready()
        istiod.until(lambda: fetch(self.egress, headers={"host": "strong.mesh"}).status == 200)
        istiod.until(lambda: edge.https(self.ports["own"], "shop.example").status == 200)

    def mesh_client(self, newest):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(cadata=self.istiod.root_pem.decode())
        files = (self.client.folder / "certs" / name for name in ("cert-chain.pem", "key.pem"))
        load_key_pair(context, *(path.read_bytes() for path in files))
        return limited(context, newest)


def limited(context, newest, suite=None):
    context.maximum_version = newest
    if suite:
        context.set_ciphers(suite)
    return context


def is_answered(port, context):
    with closing(http.client.HTTPConnection("shop.example", timeout=15)) as link:
        try:
            plain = socket.create_connection(("127.0.0.1", port), 15)
            link.sock = context.wrap_socket(plain, server_hostname="shop.example")
        except ssl.SSLError:
            return False
        link.request("GET", "/")
        return link.getresponse().status == 200


@pytest.fixture(scope="module")
def lab(shared_world):
    return Lab(shared_world)


def test_mesh_mtls_refuses_an_older_version_at_sidecars_and_gateways(lab):
    for port in (lab.ingress, lab.ports["mesh"]):
        assert is_answered(port, lab.mesh_client(V1_3))
        assert not is_answered(port, lab.mesh_client(V1_2))


def test_a_sidecar_asks_its_servers_for_that_version_too(lab):
    clusters = lab.client.admin("/config_dump?resource=dynamic_active_clusters").json["configs"]
    [api] = [item["cluster"] for item in clusters if "api.shop.mesh" in item["cluster"]["name"]]

    context = api["transport_socket_matches"][0]["transport_socket"]["typed_config"]
    assert context["common_tls_context"]["tls_params"]["tls_minimum_protocol_version"] == "TLSv1_3"


def test_tls_defaults_apply_to_a_gateway_unless_its_server_has_its_own(lab):
    def takes(name, suite, curve="prime256v1"):
        context = limited(edge.client_tls(), V1_2 if suite else V1_3, suite)
        context.set_ecdh_curve(curve)
        return is_answered(lab.ports[name], context)

    assert [takes("default", STRONG), takes("default", WEAKER)] == [True, False]
    assert [takes("own", STRONG), takes("own", WEAKER)] == [False, True]
    assert [takes("own", None), takes("own", None, "X25519")] == [True, False]


def test_tls_defaults_apply_to_the_tls_that_a_sidecar_originates(lab):
    assert fetch(lab.egress, headers={"host": "strong.mesh"}).json["name"] == "strong"
    assert fetch(lab.egress, headers={"host": "weak.mesh"}).status == 503


def test_forwarded_client_cert_comes_from_the_mesh_or_else_from_the_proxy(lab):
    def header():
        reply = lab.call()
        return reply.json["headers"].get(XFCC, "none") if reply.status == 200 else ""

    def restart(**headers):
        lab.server.stop()
        lab.server.proxy_config["proxyHeaders"] = headers
        return lab.server.start().ready().until(header)

    assert header() == "none"
    own = restart(forwardedClientCert="SANITIZE_SET", setCurrentClientCertDetails={"cert": True})
    assert f"URI={pki.WEB}" in own
    assert "Cert=" in own
    save(lab.mesh_file, "{}")
    lab.istiod.until(lambda: is_answered(lab.ports["mesh"], lab.mesh_client(V1_2)))
    assert restart(forwardedClientCert="sanitize") == "none"
    lab.istiod.wait_for_log("proxyHeaders.forwardedClientCert.*is removed")
