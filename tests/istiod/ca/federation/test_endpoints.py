"""istiod follows other bundle endpoints, and keeps the last good bundle whatever they send."""

import json
import ssl
from base64 import b64encode
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.name import _ASN1Type

from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import PublicKey
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from meshpass_istiod.config.mesh.spiffe_bundle import SpiffeBundle
from tests.istiod.ca.federation.domains import Mesh, fixed, roots_in_file, showing
from tests.istiod.ca.keys import cluster_mesh
from tests.istiod.ca.rotation.commands import Operator
from tests.support import pki
from tests.support.cluster import Cluster
from tests.support.programs import save

WEB_CA, FIRST, SECOND = pki.Authority(), pki.Authority(), pki.Authority()
SERVER_ID = "spiffe://theirs.test/server"
JWT_KEY = PublicKey.of(pki.new_key().public_key())


def bundle_of(*authorities, sequence=None):
    return SpiffeBundle(tuple(item.root for item in authorities), (), sequence, 1).encode()


ROOT_KEY = json.loads(bundle_of(FIRST))["keys"][0]


def keys(*entries, **fields):
    return json.dumps({"keys": entries, **fields}).encode()


def with_root(name="CA", kind=_ASN1Type.UTF8String, curve=ec.SECP256R1):
    key, usual = ec.generate_private_key(curve()), FIRST.root
    subject = x509.Name([x509.NameAttribute(x509.OID_ORGANIZATION_NAME, name, kind)])
    times = usual.not_valid_before_utc, usual.not_valid_after_utc
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, *times)
    content = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)
    return keys(ROOT_KEY | {"x5c": [b64encode(content).decode()]})


def test_a_root_may_have_any_well_formed_name():
    assert SpiffeBundle.parse(with_root("Zürich 認証局"), "").roots


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not a SPIFFE bundle"),
        (b"\xff{}", "not a SPIFFE bundle"),
        (b"{}", "missing required field `keys`"),
        (b'{"keys": [1]}', r"keys\[0\]"),
        (b'{"keys": [{"a":' + b"[" * 100_000, "not a SPIFFE bundle"),
        (b" " * 300_000 + keys(), "larger than 256 KiB"),
        (keys(*[ROOT_KEY] * 129), "length <= 128"),
        (keys(spiffe_sequence=-1), "spiffe_sequence"),
        (keys(spiffe_sequence="1"), "spiffe_sequence"),
        (keys(spiffe_refresh_hint=-1), "spiffe_refresh_hint"),
        (keys(ROOT_KEY | {"x5c": ["AAAA"]}), r"keys\[0\] cannot be used"),
        (keys(ROOT_KEY | {"x5c": ["é"]}), r"keys\[0\] cannot be used"),
        (keys(ROOT_KEY, ROOT_KEY | {"x5c": {"a": 1}}), r"keys\[1\].*not a list"),
        (keys(ROOT_KEY | {"use": "jwt-svid"}), "with a kid"),
        # For each of these, Envoy or go-spiffe would drop the mesh's own roots too.
        (with_root("a\ufffe"), "malformed O"),
        (with_root("\U0001f600", _ASN1Type.BMPString), "malformed O"),
        (with_root(kind=_ASN1Type.UTCTime), "malformed O"),
        (with_root(curve=ec.SECP256K1), "on secp256k1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_bundle_is_refused_with_its_source(content, reason):
    with pytest.raises(MeshpassError, match=f"^the URL.*{reason}"):
        SpiffeBundle.parse(content, "the URL")


def test_keys_of_an_unknown_use_or_type_are_skipped():
    changes = [{"use": "wit-svid"}, {"use": None}, {"kty": "oct"}, {"kty": []}, {"x5c": []}]
    known = SpiffeBundle((SECOND.root,), (JWT_KEY,), 2**64 - 1, 60)
    document = json.loads(known.encode())
    document["keys"] += [ROOT_KEY | change for change in changes]

    assert SpiffeBundle.parse(json.dumps(document).encode(), "") == known


URL = {"trustDomains": ["theirs.test"], "spiffeBundleUrl": "https://theirs.test/"}
PEM = {"pem": pki.pem_of(FIRST.root).decode()}


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (PEM | {"trustDomains": ["spiffe://theirs.test"]}, "trustDomains.*expected a trust domain"),
        (PEM | {"trustDomains": [".test"]}, "no dot at the start"),
        (PEM | {"trustDomains": [f"d{number}" for number in range(51)]}, "more than 50"),
        (URL | {"spiffeBundleUrl": "http://theirs.test/"}, "spiffeBundleUrl.*https"),
        (URL | {"spiffeBundleUrl": "https://a:secret@theirs.test/"}, "no user or password"),
        (URL | PEM, "needs endpointSpiffeId"),
        (URL | {"endpointSpiffeId": SERVER_ID}, "pem.*verify the endpoint's first answer"),
        (URL | PEM | {"endpointSpiffeId": "theirs.test"}, "endpointSpiffeId"),
        ({"spiffeBundle": bundle_of(FIRST).decode()}, "trustDomains"),
        ({"trustDomains": ["theirs.test"], "spiffeBundle": "{}"}, "spiffeBundle.*keys"),
    ],
)
def test_a_bad_entry_is_refused_by_its_field(entry, reason):
    with pytest.raises(MeshpassError, match=reason) as refusal:
        parse_mesh_config(json.dumps({"caCertificates": [entry]}), "mesh")

    assert "secret" not in str(refusal.value)


def test_a_url_with_no_trust_domain_is_reported_and_not_followed():
    text = json.dumps({"caCertificates": [PEM | {"spiffeBundleUrl": "https://theirs.test/"}]})

    mesh, (problem,) = parse_mesh_config(text, "mesh")

    assert "needs trustDomains" in str(problem)
    assert mesh.extra_roots == (FIRST.root,)
    assert not mesh.ca_certificates[0].has_endpoint


@pytest.fixture(scope="module")
def ours(shared_world):
    save(web_roots := shared_world.folder / "web.pem", pki.pem_of(WEB_CA.root))
    mesh = Mesh(shared_world, "ours.test", SSL_CERT_FILE=web_roots)
    mesh.istiod.start().ready()
    return SimpleNamespace(mesh=mesh, agent=mesh.agent(OUTPUT_CERTS="certs").start().ready())


class Endpoint:
    def __init__(self, world, leaf, content):
        self.answer = 200, content, {}
        server = world.application(tls=showing(leaf, ssl.PROTOCOL_TLS_SERVER))
        server.routes["/"] = lambda _: self.answer
        self.url = f"https://127.0.0.1:{server.port}/"

    def entry(self, domain, **fields):
        return {"trustDomains": [domain], "spiffeBundleUrl": self.url, **fields}


def until_roots(agent, domain, *authorities):
    wanted = {item.root for item in authorities}
    agent.until(lambda: roots_in_file(agent, domain) == wanted, f"the roots of {domain}")


def test_the_last_good_bundle_serves_on_through_bad_answers(shared_world, ours):
    endpoint = Endpoint(shared_world, WEB_CA.leaf("127.0.0.1"), bundle_of(FIRST, sequence=5))
    ours.mesh.trust(endpoint.entry("web.test"))
    until_roots(ours.agent, "web.test", FIRST)
    istiod = ours.mesh.istiod

    for answer, reason in (
        ((200, b"<html>", {}), "is not a SPIFFE bundle"),
        ((200, b" " * 2_000_000, {}), "is larger than"),
        ((200, bundle_of(SECOND, sequence=4), {}), "went back from sequence 5 to 4"),
        ((302, b"", {"location": endpoint.url.replace("https", "http")}), "is not https"),
        ((500, b"", {}), "answered 500"),
    ):
        endpoint.answer = answer
        istiod.wait_for_log(f"cannot refresh the bundle of web.test.*{reason}")
        assert roots_in_file(ours.agent, "web.test") == {FIRST.root}
    facts = Operator(shared_world, f"--state-dir={istiod.state}").facts()
    assert "answered 500" in json.dumps(facts)
    assert istiod.metrics()[
        'meshpass_federation_refresh_timestamp_seconds{trust_domain="web.test"}'
    ]

    endpoint.answer = 200, bundle_of(SECOND, sequence=6), {}
    until_roots(ours.agent, "web.test", SECOND)
    endpoint.answer = 200, bundle_of(sequence=7), {}  # which withdraws every key
    until_roots(ours.agent, "web.test")


def test_an_endpoint_must_prove_the_name_that_its_profile_gives_it(shared_world, ours):
    def entry(domain, leaf, server_id=None):
        fields = {"endpointSpiffeId": server_id} if server_id else {}
        if server_id and domain in server_id:
            fields["spiffeBundle"] = bundle_of(FIRST).decode()
        return Endpoint(shared_world, leaf, bundle_of(FIRST, SECOND)).entry(domain, **fields)

    ours.mesh.trust(
        entry("good.test", FIRST.leaf("spiffe://good.test/a"), "spiffe://good.test/a"),
        entry("hosted.test", FIRST.leaf(SERVER_ID), SERVER_ID),
        fixed("theirs.test", FIRST.root),
        entry("id.test", FIRST.leaf("spiffe://id.test/b"), "spiffe://id.test/a"),
        entry("root.test", WEB_CA.leaf("spiffe://root.test/a"), "spiffe://root.test/a"),
        entry("host.test", WEB_CA.leaf("elsewhere.test")),
        entry("private.test", FIRST.leaf("127.0.0.1")),
    )

    for domain in ("good.test", "hosted.test"):
        until_roots(ours.agent, domain, FIRST, SECOND)
    for domain, reason in (
        ("id.test", "not spiffe://id.test/a"),
        ("root.test", "verify failed"),
        ("host.test", "mismatch"),
        ("private.test", "verify failed"),
    ):
        ours.mesh.istiod.wait_for_log(f"cannot refresh the bundle of {domain}.*{reason}")
        assert SECOND.root not in roots_in_file(ours.agent, domain)


def test_our_endpoint_can_use_a_web_certificate_and_replicas_share_a_sequence(shared_world, ours):
    folder = WEB_CA.leaf("127.0.0.1").write(shared_world.folder / "web")
    files = (
        f"--bundleEndpointCertFile={folder}/cert-chain.pem",
        f"--bundleEndpointKeyFile={folder}/key.pem",
    )
    other, replica = Mesh(shared_world, "other.test", *files), Mesh(shared_world, "other.test")
    other.trust(fixed("theirs.test", FIRST.root), PEM)
    replica.istiod.command.append(f"--state-dir={other.istiod.start().ready().state}")
    replica.istiod.start().ready()

    ours.mesh.trust({"trustDomains": ["other.test"], "spiffeBundleUrl": other.url})

    roots = ours.agent.until(lambda: roots_in_file(ours.agent, "other.test"))
    assert roots == set(pki.certificates_in(other.istiod.root_pem))
    other.istiod.until(lambda: "spiffe_sequence" in other.bundle())
    other.istiod.until(lambda: other.bundle() == replica.bundle())


def test_a_damaged_store_is_reported_and_left_alone_while_fetched_bundles_serve(world):
    endpoint = Endpoint(world, FIRST.leaf(SERVER_ID), bundle_of(FIRST, SECOND))
    mesh = Mesh(world, "ours.test")
    mesh.istiod.start().ready().stop()
    save(stored := mesh.istiod.state / "federation.json", "{")
    mesh.trust(endpoint.entry("theirs.test", endpointSpiffeId=SERVER_ID, **PEM))

    mesh.istiod.start().ready().wait_for_log("federation.json is damaged")

    until_roots(mesh.agent(OUTPUT_CERTS="certs").start(), "theirs.test", FIRST, SECOND)
    assert stored.read_text() == "{"


@pytest.mark.system
def test_in_a_cluster_a_later_replica_starts_from_the_stored_bundle(world):
    endpoint = Endpoint(world, FIRST.leaf(SERVER_ID), bundle_of(SECOND))
    entry = endpoint.entry("theirs.test", endpointSpiffeId=SERVER_ID, **PEM)
    save(settings := world.folder / "mesh", json.dumps({"caCertificates": [entry]}))
    mesh = cluster_mesh.Mesh(world, Cluster(world))
    first, second = mesh.istiod(), mesh.istiod()
    for istiod in (first, second):
        istiod.command.append(f"--meshConfig={settings}")

    first.start().until(lambda: mesh.config_map(name="meshpass-federation"), "the stored bundle")
    first.stop()

    # The entry's own root would still verify the endpoint. The stored one, which is newer, cannot.
    second.start().ready().wait_for_log("cannot refresh the bundle of theirs.test.*verify failed")
    assert "fetched a bundle" not in second.log
