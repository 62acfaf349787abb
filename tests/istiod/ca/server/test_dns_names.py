"""Which DNS names a certificate gets, and how a grant outlasts renewal."""

import asyncio
import time
from unittest.mock import AsyncMock, Mock

import grpc
import pytest
from cryptography import x509

from meshpass._internal.certificates import GRANT_OID, dns_names_of, expires_at
from meshpass._internal.dns_names import covers, parse_dns_name
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import first_of
from meshpass_agent.pki.reply import verify_grant_kept
from meshpass_istiod.authn.grant import Grant
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.revocation import revocations
from meshpass_istiod.ca.revocation.revocation_list import RevocationList
from meshpass_istiod.ca.steady_clock import SteadyClock
from meshpass_istiod.storage.documents import FileDocument
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.istiod.ca.keys.test_constrained import MESH_NAMES, issuer_with
from tests.istiod.ca.server.grants import asking, audit_of, istiod_with, renew
from tests.support import pki
from tests.support.calls import refusal, sign, stored
from tests.support.clock import FakeClock
from tests.support.cluster import Cluster, ClusterIstiod, service
from tests.support.programs import run
from tests.support.waiting import PATIENCE

LONG = f"{'a' * 60}.shop.example"
OF_ISTIOD = [
    "ca.mesh.example",
    "*.mesh.example",
    "localhost",
    "istiod.istio-system.svc",
    "istiod.istio-system.svc.cluster.local",
    "istiod-canary.istio-system.svc",
    "*.istio-system.svc",
    "*.istio-system.svc.cluster.local",
]


def granting(*names, account="web"):
    return {"dnsNameGrants": [{"namespace": "shop", "serviceAccount": account, "dnsNames": names}]}


@pytest.fixture(scope="module")
def ca(shared_world):
    settings = granting("Web.example", "*.shop.example", *OF_ISTIOD)
    return istiod_with(shared_world, settings, ISTIOD_CUSTOM_HOST="ca.mesh.example")


def leaf_with(istiod, extensions):
    """A certificate as istiod signs it for a credential with a grant."""
    (root,), key = pki.certificates_in(istiod.root_pem), pki.new_key()
    issuer = Issuer.of_root(root, pki.key_in(stored(istiod, "ca.json")["key"].encode()))
    names = [x509.UniformResourceIdentifier(pki.WEB)]
    return pki.Leaf(
        key, [issuer.issue(key.public_key(), names, time.time(), 60, "", extensions)], root
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "*",
        "*.com",
        "a.*.b",
        "a*.b.c",
        "a..b",
        "-a.b",
        "a b",
        "a\n",
        "é.b",
        "\u212a.b",
        "10.0.0.1",
        "::1",
        "a" * 64,
    ],
)
def test_what_is_no_host_name_is_refused(text):
    with pytest.raises(ValueError, match="expected a DNS name"):
        parse_dns_name(text)


def test_a_wildcard_covers_one_label():
    hosts = ["A.b.c.", "b.c", "x.a.b.c"]

    assert [covers("*.b.c", host) for host in hosts] == [True, False, False]


def test_granted_names_are_issued_and_the_first_is_the_common_name(ca):
    names = ["web.example", "a.shop.example", "*.shop.example"]

    leaf, _ = sign(ca, metadata=asking(*names))

    assert dns_names_of(leaf) == names
    assert pki.uri_of(leaf) == pki.WEB
    assert leaf.subject.rfc4514_string() == "CN=web.example"
    assert not leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).critical
    assert audit_of(ca, leaf)["dns_names"] == ",".join(names)


def test_a_name_that_is_too_long_for_a_common_name_leaves_the_subject_empty(ca):
    leaf, _ = sign(ca, metadata=asking(LONG, "web.example"))

    assert (dns_names_of(leaf), list(leaf.subject)) == ([LONG, "web.example"], [])


def test_a_name_in_the_csr_is_ignored(ca):
    assert not dns_names_of(sign(ca, csr=pki.csr_for(pki.new_key(), "web.example"))[0])


@pytest.mark.parametrize("name", ["db.example", "a.b.shop.example", "web.shop.svc", "10.0.0.1"])
def test_any_other_name_is_refused_by_name(ca, name):
    said = refusal(sign, ca, metadata=asking("web.example", name))

    assert said.startswith("INVALID_ARGUMENT")
    assert name in said
    assert "web.example" not in said


def test_a_grant_is_for_one_identity(ca):
    for token in (ca.token("shop", "db"), ca.token("bank", "web")):
        assert "may not have web.example" in refusal(
            sign, ca, token, metadata=asking("web.example")
        )


@pytest.mark.parametrize("name", OF_ISTIOD)
def test_no_grant_gives_a_name_of_istiod(ca, name):
    holder = leaf_with(ca, Grant((name,)).extensions())

    for said in (refusal(sign, ca, metadata=asking(name)), refusal(renew, ca, holder)):
        assert f"no workload may have {name}" in said


def test_a_grant_outlasts_renewal_and_a_requested_name_does_not(ca):
    grant = Grant(("db.example", LONG, f"b.{LONG}"), 600, opens_xds=False)

    first = renew(ca, leaf_with(ca, grant.extensions()), metadata=asking("web.example"))
    second = renew(ca, first, validity_duration=999 * pki.DAY).certificate

    assert dns_names_of(first.certificate) == [*grant.dns_names, "web.example"]
    assert dns_names_of(second) == list(grant.dns_names)
    assert Grant.of(second) == grant
    for leaf in (first.certificate, second):
        assert expires_at(leaf) == pytest.approx(time.time() + 600, abs=30)


@pytest.mark.parametrize(
    "text", [b"", b'{"version":2,"grant":{}}', b'{"version":1,"grant":{"only_on_mondays":true}}']
)
def test_a_grant_that_cannot_be_read_whole_renews_nothing(ca, text):
    extension = x509.UnrecognizedExtension(GRANT_OID, bytes([12, len(text)]) + text)

    assert "cannot read" in refusal(renew, ca, leaf_with(ca, [extension]))


def test_an_istiod_that_knows_no_limits_reads_a_restricted_identity_as_revoked(istiod):
    def listed():
        return [SpiffeId.parse(name) for name in stored(istiod, "revocations.json")["revoked"]]

    holder = renew(istiod, leaf_with(istiod, Grant(max_lifetime=600).extensions()))

    assert [identity[1:] for identity in listed()] == [("shop", "web")]
    assert stored(istiod, "revocations.json")["version"] == 1
    for undo in ((), ("--undo",)):
        done = run(
            "meshpass", "ca", "revoke", "--identity", pki.WEB, *undo, "--state-dir", istiod.state
        )
        assert done.returncode == 0, done.stderr
        assert len(listed()) == (1 if undo else 2)
    assert renew(istiod, holder)
    assert istiod.metrics()["meshpass_ca_revoked_identities"] == 0


async def test_istiod_drops_a_restriction_once_its_certificates_have_expired(tmp_path, monkeypatch):
    monkeypatch.setattr(revocations, "_LAPSE_CHECK_SECONDS", 0.01)
    state, clock, identity = StateDirectory(tmp_path), FakeClock(), SpiffeId.parse(pki.WEB)
    documents = [FileDocument(state, name) for name in ("list.json", "backup.json")]
    ledger = Mock(sync=AsyncMock(), **{"known.revocations.identities": 0})
    follower = revocations.Revocations(*documents, ledger, SteadyClock(clock, clock.now))

    async def scenario():
        await follower.in_force.wait_for(bool)
        await follower.note_restricted(identity, 600)
        noted = await follower.in_force.wait_for(lambda listed: listed.restricted)
        await follower.note_restricted(identity, 900)
        assert documents[0].read_now() == noted.encode()
        assert noted.restricted_until(identity) > clock.now() + 900
        await clock.advance(2 * 3600)
        await follower.in_force.wait_for(lambda listed: not listed.restricted)

    await asyncio.wait_for(first_of(follower.run(), scenario()), PATIENCE)


def test_a_restriction_is_stored_until_it_lapses():
    listed = RevocationList.empty().restricting(identity := SpiffeId.parse(pki.WEB), 100)

    again = RevocationList.parse(listed.encode(), "the list")

    assert (again, again.accounts) == (listed, frozenset())
    assert again.without_lapsed(99).restricted_until(identity) == 100
    assert again.without_lapsed(100) == RevocationList.empty()


def test_an_agents_names_are_checked_at_each_renewal(world):
    istiod = istiod_with(world, granting("web.example"))
    agent = world.agent(
        istiod, MESHPASS_DNS_NAMES=" web.example, ", OUTPUT_CERTS="certs", SECRET_TTL="2s"
    )
    agent.start().ready()
    leaf, _ = pki.certificates_in((agent.folder / "certs/cert-chain.pem").read_bytes())

    istiod.set_mesh(granting("web.example", account="other"))

    assert dns_names_of(leaf) == ["web.example"]
    agent.wait_for_log("cannot get a certificate.*may not have web.example")


def test_an_agent_refuses_a_reply_without_the_names_that_it_asked_for(world, fake):
    agent = world.agent(fake, MESHPASS_DNS_NAMES="web.example").start()

    agent.unready("lacks web.example, which MESHPASS_DNS_NAMES asks for")


def test_an_agent_refuses_a_reply_that_drops_its_grant(ca):
    holder = leaf_with(ca, Grant(("db.example",)).extensions())
    kept, dropped = (
        pki.pem_of(leaf).decode() for leaf in (renew(ca, holder).certificate, sign(ca)[0])
    )

    verify_grant_kept(holder.certificate, [kept])
    with pytest.raises(MeshpassError, match="drops the certificate's DNS names"):
        verify_grant_kept(holder.certificate, [dropped])


def test_a_name_outside_the_issuers_constraints_is_refused(world):
    folder = issuer_with(MESH_NAMES, world.folder / "issuer")
    istiod = istiod_with(world, granting("web.example", "web.shop.svc"), ROOT_CA_DIR=folder)

    said = refusal(sign, istiod, metadata=asking("web.shop.svc", "web.example"))

    assert "name constraints do not permit web.example" in said


@pytest.mark.system
def test_a_pod_gets_the_names_of_the_services_that_select_it(world):
    cluster = Cluster(world)
    cluster.create_pod("shop", "web-0", "web", labels={"app": "web", "tier": "front"})
    cluster.create_namespace("bank")
    alias = service("alias", selector={"app": "web"}, type="ExternalName", externalName="a.example")
    cluster.apply(
        web := service("web"),
        service("web", "bank"),
        service("db"),
        service("bare", selector={}),
        alias,
    )
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    token = cluster.token("shop", "web", pod="web-0")
    names = ["web.shop.svc", "web.shop.svc.cluster.local"]
    others = [
        "web.bank.svc",
        "db.shop.svc",
        "bare.shop.svc",
        "alias.shop.svc",
        "*.shop.svc",
        "web",
        "web.shop",
        "web.shop.svc.example.com",
    ]

    assert dns_names_of(sign(istiod, token, metadata=asking(*names))[0]) == names
    assert f"may not have {', '.join(others)}:" in refusal(
        sign, istiod, token, metadata=asking(*others)
    )
    assert "may not have" in refusal(sign, istiod, istiod.token(), metadata=asking(*names))
    cluster.apply(web | {"spec": web["spec"] | {"selector": {"app": "db"}}})

    def is_refused():
        try:
            return not sign(istiod, token, metadata=asking(*names))
        except grpc.RpcError as error:
            return "may not have web.shop.svc" in error.details()

    istiod.until(is_refused, "the new selector to take the name away")
