"""A federated root vouches for its own trust domain, and for no other, at every consumer."""

import http.client
import json
import socket
import ssl
from contextlib import closing
from types import SimpleNamespace

import grpc
import pytest
from spiffe import TrustDomain, WorkloadApiClient

from meshpass import Identity
from meshpass._internal.xds.type_urls import ROOT_BUNDLE
from meshpass._proto.root_bundle_pb2 import RootBundle
from tests.istiod.ca.federation.domains import (
    Mesh,
    accepts,
    fixed,
    request,
    roots_in_file,
    showing,
    with_dns_name,
)
from tests.istiod.translate.gateways import edge
from tests.support import manifests, pki, xds
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.proxyless import Callers, ProxylessPair
from tests.support.upstream import UpstreamAgent, needs_upstream
from tests.support.web import fetch

pytestmark = pytest.mark.system  # these scenarios take long

THEIRS, THIRD, EXTRA = pki.Authority(pki.Authority()), pki.Authority(), pki.Authority()
# The operator may trust an intermediate without its root.
PARTIAL = pki.Authority(pki.Authority())
WEB, BILLING = "spiffe://ours.test/ns/shop/sa/web", "spiffe://theirs.test/billing"
THEIR_WEB, AUDIT = "spiffe://theirs.test/ns/shop/sa/web", "spiffe://third.test/audit"
OFFICE = "198.51.100.7"
HONEST = {
    "theirs": THEIRS.leaf(BILLING),
    "theirs with a DNS name": with_dns_name(THEIRS, BILLING, "billing.example"),
    "a third domain": THIRD.leaf(AUDIT),
    "under a trusted intermediate": PARTIAL.leaf(AUDIT),
    "ours by an extra root": EXTRA.leaf(WEB),
}
FORGED = {
    "our id": THEIRS.leaf(WEB),
    "our alias": THEIRS.leaf("spiffe://old.test/ns/shop/sa/web"),
    "our id second": THEIRS.leaf(BILLING, WEB),
    "our id first": THEIRS.leaf(WEB, BILLING),
    "a third domain's id": THEIRS.leaf(AUDIT),
    "a third domain's id second": THEIRS.leaf(BILLING, AUDIT),
    "their id by an extra root": EXTRA.leaf(BILLING),
}
IN_DNS_NAME = {
    "our id as a field of the client certificate header": with_dns_name(
        THEIRS, BILLING, f"billing.example,URI={WEB}"
    ),
    "our id as a DNS name": with_dns_name(THEIRS, BILLING, WEB),
    "an unknown domain's id as a DNS name": with_dns_name(
        THEIRS, BILLING, "spiffe://theirs.test2/a"
    ),
}
SERVERS = HONEST | FORGED
ENTRIES = (
    fixed("theirs.test", THEIRS.root),
    fixed("third.test", THIRD.root, PARTIAL.certificate),
    {"pem": pki.pem_of(EXTRA.root).decode()},
)


def allow(path, **source):
    return {"from": [{"source": source}], "to": [{"operation": {"paths": [path]}}]}


POLICY = manifests.manifest(
    "AuthorizationPolicy",
    "api",
    selector={"matchLabels": {"app": "api"}},
    rules=[
        allow("/", principals=["*"]),
        allow("/billing", principals=["theirs.test/billing"]),
        allow("/shop", principals=["theirs.test/ns/shop/*"]),
        allow("/namespace", namespaces=["shop"]),
        allow("/local", principals=["cluster.local/ns/shop/*", "cluster.local/ns/shop/sa/web"]),
        allow("/account", serviceAccounts=["shop/web"]),
        allow("/office", remoteIpBlocks=[OFFICE]),
        allow("/loopback", remoteIpBlocks=["127.0.0.1"]),
        allow("/suffix", principals=["*ours.test/ns/shop/sa/web"]),
    ],
)


def outside(name, port, egress, *names):
    endpoints = [{"address": "127.0.0.1", "ports": {"main": port}}]
    tls = {"mode": "ISTIO_MUTUAL", "subjectAltNames": list(names)}
    service = manifests.service(name, egress, endpoints=endpoints)
    del service["spec"]["workloadSelector"]
    host = f"{name}.shop.mesh"
    return service, manifests.manifest(
        "DestinationRule", name, host=host, trafficPolicy={"tls": tls}
    )


@pytest.fixture(scope="module")
def ours(shared_world):
    world, mesh = shared_world, Mesh(shared_world, "ours.test")
    mesh.trust(*ENTRIES, fixed("cluster.local", THIRD.root), trustDomainAliases=["old.test"])
    ports = SimpleNamespace(ingress=free_port(), egress=free_port(), gateway=free_port())
    objects = []
    for index, leaf in enumerate(SERVERS.values()):
        port = world.application(tls=showing(leaf, ssl.PROTOCOL_TLS_SERVER)).port
        alias = WEB.replace("ours", "old")
        objects += outside(f"any{index}", port, ports.egress, BILLING, AUDIT, WEB, alias)
        objects += outside(f"own{index}", port, ports.egress, WEB)
        objects += outside(f"dns{index}", port, ports.egress, "billing.example")
    hosts = ("all.example", "billing.example", "pinned.example")
    mesh.istiod.start().ready().apply(
        *objects,
        manifests.sidecar(
            "api",
            ingress=[manifests.ingress(ports.ingress, world.application().port)],
            egress=[manifests.egress(ports.egress)],
        ),
        manifests.mtls("STRICT"),
        POLICY,
        edge.gateway(
            *(
                edge.server(ports.gateway, "HTTPS", host, mode="ISTIO_MUTUAL", **more)
                for host, more in zip(
                    hosts,
                    [{}, {"subjectAltNames": [BILLING]}, {"verifyCertificateHash": ["ab" * 32]}],
                    strict=True,
                )
            )
        ),
        edge.bound("edge", *hosts, http=[edge.saying("in")]),
    )
    agent = mesh.agent(account="api", envoy=True, OUTPUT_CERTS="certs").start()
    gateway = edge.gateway_agent(world, mesh.istiod, TRUST_DOMAIN="ours.test").start()
    honest = HONEST["theirs"]
    agent.until(lambda: request(ports.ingress, honest)[0] == 200, "a foreign caller to pass")
    gateway.until(lambda: request(ports.gateway, honest, name="all.example")[0] == 200)
    agent.until(lambda: fetch(ports.egress, headers={"host": "any0.shop.mesh"}).status == 200)
    return SimpleNamespace(mesh=mesh, agent=agent.ready(), **vars(ports))


def passing(leaves, passes):
    return {name for name, leaf in leaves.items() if passes(leaf)}


def test_a_sidecar_takes_each_caller_only_under_its_own_domains_root(ours):
    callers = HONEST | FORGED | IN_DNS_NAME

    assert passing(callers, lambda leaf: request(ours.ingress, leaf)[0]) == set(HONEST)


def test_a_gateway_does_too_and_keeps_its_own_checks(ours):
    def passing_at(name):
        callers = HONEST | FORGED | IN_DNS_NAME
        return passing(callers, lambda leaf: request(ours.gateway, leaf, name=name)[0])

    assert passing_at("all.example") == set(HONEST)
    assert passing_at("billing.example") == {"theirs", "theirs with a DNS name"}
    assert passing_at("pinned.example") == set()


def test_a_sidecar_takes_each_server_only_under_its_own_domains_root(ours):
    def reached(kind):
        hosts = {name: f"{kind}{index}.shop.mesh" for index, name in enumerate(SERVERS)}
        statuses = {
            name: fetch(ours.egress, headers={"host": x}).status for name, x in hosts.items()
        }
        assert set(statuses.values()) <= {200, 503}
        return {name for name, status in statuses.items() if status == 200}

    assert reached("any") == set(HONEST)
    assert reached("own") == {"ours by an extra root"}
    assert reached("dns") == set()  # a foreign root vouches for no DNS name


@pytest.mark.parametrize(
    ("leaf", "paths"),
    [
        (THEIRS.leaf(BILLING), {"/billing"}),
        (THEIRS.leaf(THEIR_WEB), {"/shop"}),
        (THEIRS.leaf("spiffe://theirs.test/ours.test/ns/shop/sa/web"), set()),
        (EXTRA.leaf(WEB), {"/namespace", "/account", "/suffix", "/local"}),
        (THIRD.leaf("spiffe://cluster.local/ns/shop/sa/web"), set()),
    ],
)
def test_a_policy_admits_a_foreign_caller_only_by_its_domain(ours, leaf, paths):
    tried = ("/billing", "/shop", "/namespace", "/account", "/suffix", "/local")

    statuses = {path: request(ours.ingress, leaf, path)[0] for path in tried}

    assert statuses == {path: 200 if path in paths else 403 for path in tried}


@pytest.mark.parametrize(
    ("leaf", "is_believed"),
    [
        (EXTRA.leaf(WEB), True),
        (EXTRA.leaf("spiffe://old.test/ns/shop/sa/web"), True),
        (THEIRS.leaf(BILLING), False),
        (THEIRS.leaf("spiffe://theirs.test/ours.test/ns/shop/sa/web"), False),
        (THIRD.leaf("spiffe://cluster.local/ns/shop/sa/web"), False),
    ],
)
def test_only_the_meshs_own_callers_may_name_the_client(ours, leaf, is_believed):
    sent = {
        "x-forwarded-for": OFFICE,
        "x-forwarded-proto": "http",
        "x-envoy-external-address": OFFICE,
    }
    rewritten = {
        "x-forwarded-for": f"{OFFICE},127.0.0.1",
        "x-forwarded-proto": "https",
        "x-envoy-external-address": "127.0.0.1",
    }

    office, loopback, anyone = (
        request(ours.ingress, leaf, path, headers=sent | {"x-meshpass-source-address": OFFICE})
        for path in ("/office", "/loopback", "/")
    )

    assert (office[0], loopback[0]) == ((200, 403) if is_believed else (403, 200))
    seen = json.loads(anyone[1])["headers"]
    assert {name: seen[name] for name in sent} == (sent if is_believed else rewritten)
    assert "x-meshpass-source-address" not in seen


def test_the_workload_api_and_the_files_keep_each_domain_apart(ours):
    own = {*pki.certificates_in(ours.mesh.istiod.root_pem), EXTRA.root}
    foreign = {"theirs.test": {THEIRS.root}, "third.test": {THIRD.root, PARTIAL.certificate}}

    with WorkloadApiClient(f"unix://{ours.agent.socket}") as client:
        answers = client.fetch_x509_bundles(), client.fetch_x509_context().x509_bundle_set

    for bundles in answers:
        for domain, roots in (foreign | {"ours.test": own}).items():
            assert (
                bundles.get_bundle_for_trust_domain(TrustDomain(domain)).x509_authorities == roots
            )
    assert {domain: roots_in_file(ours.agent, domain) for domain in foreign} == foreign
    assert set(pki.certificates_in((ours.agent.folder / "certs/root-cert.pem").read_bytes())) == own


@pytest.mark.parametrize("source", ["socket", "files"])
def test_the_python_api_takes_each_peer_only_under_its_own_domains_root(ours, source):
    follow, place = {
        "socket": (Identity.from_socket, ours.agent.socket),
        "files": (Identity.from_files, ours.agent.folder / "certs"),
    }[source]

    with follow(place) as identity:
        server, client = identity.server_context(allow=bool), identity.client_context(expect=bool)

        assert passing(SERVERS, lambda leaf: accepts(server, leaf)) == set(HONEST)
        assert passing(SERVERS, lambda leaf: accepts(client, leaf)) == set(HONEST)


def test_istiod_takes_no_foreign_certificate_and_older_agents_get_no_foreign_root(
    shared_world, ours
):
    istiod, leaf = ours.mesh.istiod, FORGED["our id"]
    plain_sds = ours.agent.sds("ROOTCA").receive()

    with (
        istiod.channel(pki.key_pem(leaf.key), pki.pem_of(*leaf.chain)) as channel,
        pytest.raises(grpc.RpcError) as refusal,
    ):
        channel.unary_unary("/istio.v1.auth.IstioCertificateService/CreateCertificate")(b"")

    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE  # the handshake fails
    assert pki.pem_of(EXTRA.root) in plain_sds.SerializeToString()
    assert pki.pem_of(THEIRS.root) not in plain_sds.SerializeToString()
    headers = [("authorization", f"Bearer {istiod.token()}")]
    stream = shared_world.keep(xds.Stream(istiod.channel(), headers=headers))
    stream.subscribe(ROOT_BUNDLE)
    (bundle,) = xds.unpack(stream.receive(), RootBundle)
    assert set(bundle.ca_certificates_pem) == {istiod.root_pem.decode(), ENTRIES[2]["pem"]}


def test_proxyless_grpc_takes_no_foreign_root(world):
    mesh = Mesh(world, "ours.test")
    mesh.trust(*ENTRIES)
    pair = ProxylessPair(world, mesh.istiod.start().ready(), TRUST_DOMAIN="ours.test").start()
    pair.server.until(lambda: roots_in_file(pair.server, "theirs.test"))

    def code_for(leaf):
        context = showing(leaf)
        context.set_alpn_protocols(["h2"])
        try:
            with context.wrap_socket(socket.create_connection(("127.0.0.1", pair.port), 15)) as tls:
                return bool(tls.recv(1))  # the server's SETTINGS
        except OSError:
            return False

    pair.application.until(lambda: code_for(EXTRA.leaf(WEB)), "the server to take one of ours")

    assert not code_for(FORGED["our id"])
    assert not code_for(HONEST["theirs"])
    mesh.istiod.wait_for_log("proxyless gRPC gets no federated roots")

    errors = {}
    with closing(Callers(pair.client)) as callers:
        for name, leaf in {"own": EXTRA.leaf(WEB), "forged": FORGED["our id"]}.items():
            context = showing(leaf, ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["h2"])
            service, rule = outside(name, world.application(tls=context).port, 80, WEB)
            service["spec"]["ports"][0]["protocol"] = "GRPC"
            mesh.istiod.apply(service, rule, name=f"{name}.yaml")

            def handshake_error(name=name):
                text = callers.call(f"{name}.shop.mesh:80")[1]
                return "last error" in str(text) and text

            errors[name] = pair.client.until(handshake_error)
    # Neither speaks gRPC, but only one fails verification.
    assert {name for name, text in errors.items() if "CERTIFICATE_VERIFY" in text} == {"forged"}


def test_open_connections_gain_nothing_when_federation_ends(world):
    mesh, port, tcp_port = Mesh(world, "ours.test"), free_port(), free_port()
    mesh.trust(ENTRIES[0], ENTRIES[2])
    local = world.application().port
    ingress = [manifests.ingress(port, local), manifests.ingress(tcp_port, local, "TCP")]
    on_tcp = {
        "from": [{"source": {"principals": ["*"]}}],
        "to": [{"operation": {"ports": [str(tcp_port)]}}],
    }
    mesh.istiod.start().ready().apply(
        manifests.sidecar("api", ingress=ingress),
        manifests.manifest("AuthorizationPolicy", "tcp", rules=[on_tcp]),
        manifests.mtls("STRICT"),
        POLICY,
    )
    agent, theirs = mesh.agent(account="api", envoy=True).start(), THEIRS.leaf(THEIR_WEB)
    agent.until(lambda: request(port, theirs)[0] == request(tcp_port, theirs)[0] == 200)

    def connected(leaf):
        link = world.cleanup.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
        link.sock = showing(leaf).wrap_socket(socket.create_connection(("127.0.0.1", port), 15))
        assert status_on(link, "/") == 200
        return link

    def status_on(link, path):
        link.request("GET", path)
        with link.getresponse() as reply:
            reply.read()
            return reply.status

    foreign, own = connected(theirs), connected(EXTRA.leaf(WEB))
    assert status_on(foreign, "/namespace") == 403

    mesh.trust(ENTRIES[2])
    agent.until(lambda: "spiffe://[^/]*/ns/shop/" in agent.admin("/config_dump").text)

    assert (status_on(foreign, "/namespace"), status_on(own, "/namespace")) == (403, 200)
    agent.until(
        lambda: request(port, theirs)[0] == request(tcp_port, theirs)[0] == 0,
        "new connections to be refused",
    )


def test_crls_and_a_mounted_intermediate_still_apply_and_a_restart_needs_no_istiod(world):
    mesh, port, issuer = Mesh(world, "ours.test"), free_port(), pki.Authority()
    mesh.trust(*ENTRIES[:2])
    mesh.istiod.start().ready().apply(
        manifests.sidecar("web", ingress=[manifests.ingress(port, world.application().port)]),
        manifests.mtls("STRICT"),
    )
    agent = mesh.agent(envoy=True)
    lower = pki.Authority(pki.Authority())
    issuer.leaf(WEB).write(folder := agent.folder / "etc/certs")
    save(
        folder / "root-cert.pem", mesh.istiod.root_pem + pki.pem_of(issuer.root, lower.certificate)
    )
    good, revoked = issuer.leaf(WEB), issuer.leaf(WEB)
    agent.start().until(lambda: request(port, HONEST["theirs"])[0] == 200)
    assert request(port, lower.leaf(WEB))[0] == request(port, revoked)[0] == 200

    save(agent.folder / "crl/ca-crl.pem", pki.pem_of(issuer.crl(revoked.certificate)))
    agent.until(lambda: request(port, revoked)[0] == 0, "the CRL to apply")
    agent.ready().stop()  # it is ready only once the copy of its scope is stored
    mesh.istiod.stop()

    agent.start().until(lambda: request(port, HONEST["theirs"])[0] == 200, "the stored roots")
    statuses = [request(port, leaf)[0] for leaf in (good, revoked, FORGED["our id"])]
    assert statuses == [200, 0, 0]


@needs_upstream
def test_istios_agent_serves_its_own_domain_and_gets_no_foreign_root(shared_world, ours):
    istiod, port = ours.mesh.istiod, free_port()
    ingress = manifests.ingress(port, shared_world.application().port)
    istiod.apply(manifests.sidecar("web", ingress=[ingress]), name="web.yaml")
    variables = {"TRUST_DOMAIN": "ours.test", "PROXY_CONFIG_XDS_AGENT": "true"}
    agent = UpstreamAgent(shared_world.new_folder("agent"), istiod, envoy=True, **variables)

    shared_world.keep(agent).start().until(lambda: request(port, EXTRA.leaf(WEB))[0] == 200)

    assert passing(SERVERS, lambda leaf: request(port, leaf)[0]) == {"ours by an extra root"}
