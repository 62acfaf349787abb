"""The root's Secret, on a real API server."""

import time

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from meshpass_istiod.kube import kinds
from tests.docs.pages import blocks
from tests.istiod.ca.keys.cluster_mesh import Mesh, files_of, serials, until_unready
from tests.support import pki
from tests.support.calls import refusal, sign
from tests.support.cluster import Cluster
from tests.support.joining import Certs, create_command

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster(shared_world):
    return Cluster(shared_world)


@pytest.fixture
def mesh(world, cluster):
    return Mesh(world, cluster)


def renewed(authority):
    old = authority.certificate
    end = old.not_valid_after_utc.replace(year=old.not_valid_after_utc.year + 4)
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        7,
        old.not_valid_before_utc,
        end,
        [*old.extensions],
    )
    return pki.pem_of(builder.sign(authority.key, hashes.SHA256()))


def test_replicas_that_start_together_agree_on_one_root_in_istios_layout(mesh):
    replicas = [mesh.istiod().start() for _ in range(3)]

    roots = [mesh.roots_of(replica.ready()) for replica in replicas]

    files = mesh.files()
    assert roots == [serials(files["ca-cert.pem"])] * 3
    assert sum(replica.log.count("made a new root") for replica in replicas) == 1
    assert mesh.secret()["type"] == "istio.io/ca-root"
    assert {name for name in files if not files[name]} == {"cert-chain.pem", "key.pem"}
    assert {name for name in files if files[name]} == {"ca-cert.pem", "ca-key.pem", "root-cert.pem"}
    mesh.until_published(files["root-cert.pem"])


def test_a_kill_as_soon_as_the_secret_exists_loses_nothing(mesh):
    istiod = mesh.istiod().start()
    made = istiod.until(mesh.secret)
    istiod.kill()

    istiod.start().ready()

    mesh.until_published(mesh.files()["ca-cert.pem"])
    assert mesh.secret() == made


def test_a_secret_that_cannot_be_read_is_left_alone_until_it_is_fixed(mesh):
    good, other = files_of(pki.Authority()), files_of(pki.Authority())
    expired = files_of(pki.Authority(start=time.time() - 99, end=time.time() - 9))
    mesh.put_secret({})
    istiod = mesh.istiod().start()

    for files, annotations, reason in [
        ({}, None, "has no ca-cert.pem and no ca-key.pem"),
        (good | {"ca-cert.pem": good["ca-cert.pem"][:200]}, None, "has no END line"),
        (good | {"ca-key.pem": other["ca-key.pem"]}, None, "does not match"),
        (expired, None, "is not valid now"),
        (good, {"meshpass.io/format-version": "2"}, "has format version 2"),
    ]:
        written = mesh.put_secret(files, annotations=annotations)
        until_unready(istiod, reason)
        assert mesh.secret() == written
    assert mesh.config_map() is None
    assert mesh.leader() is None

    mesh.put_secret(good)
    istiod.ready()
    mesh.until_published(good["ca-cert.pem"])


def test_a_renewed_root_is_followed_and_the_last_good_one_wins(mesh):
    authority = pki.Authority(key=pki.new_rsa_key())
    files, later = files_of(authority), renewed(authority)
    mesh.put_secret(files)
    istiod = mesh.istiod().start().ready()
    mesh.until_published(files["ca-cert.pem"])

    mesh.put_secret(files | {"ca-cert.pem": later})  # Istio leaves root-cert.pem as it was
    mesh.until_published(later)

    mesh.put_secret(files | {"ca-key.pem": b"damaged"})
    mesh.until_problem(istiod, "holds no PEM private key")
    assert istiod.readiness().status == 200
    assert mesh.roots_of(istiod) == serials(later)


def test_a_deleted_secret_never_leads_to_a_second_root(mesh):
    files = files_of(pki.Authority()) | {"note": b"the operator's"}
    secret = mesh.put_secret(files)
    istiod = mesh.istiod().start().ready()
    mesh.until_published(files["ca-cert.pem"])

    mesh.cluster.delete(secret)
    istiod.wait_for_log("was deleted, and has been put back")
    assert mesh.files() == files

    istiod.kill()
    mesh.cluster.delete(secret)
    newcomer = mesh.istiod().start()
    until_unready(newcomer, "shows that a mesh exists")
    assert mesh.secret() is None

    mesh.cluster.call("DELETE", kinds.CONFIG_MAPS.path(mesh.namespace, mesh.roots_map))
    assert mesh.roots_of(newcomer.ready()) != serials(files["ca-cert.pem"])


def test_a_root_can_be_made_in_cacerts_and_is_kept_without_the_variable(mesh):
    first = mesh.istiod(USE_CACERTS_FOR_SELF_SIGNED_CA="true").start().ready()
    second = mesh.istiod().start().ready()

    files = mesh.files("cacerts")
    assert files["istio-generated"] == b""
    assert mesh.roots_of(first) == mesh.roots_of(second) == serials(files["ca-cert.pem"])
    assert mesh.report(second)["source"] == f"the Secret {mesh.namespace}/cacerts"
    assert mesh.secret() is None


def test_cacerts_that_is_not_mounted_is_never_ignored_in_silence(mesh):
    plugged_in, own = files_of(pki.Authority()), files_of(pki.Authority())
    cacerts = mesh.put_secret(plugged_in, "cacerts")
    istiod = mesh.istiod().start()
    until_unready(istiod, "Mount it at ROOT_CA_DIR")
    assert mesh.secret() is None

    istiod.stop()
    mesh.put_secret(own)  # a leftover, as no ConfigMap has its root
    until_unready(istiod.start(), "Mount it at ROOT_CA_DIR")

    mesh.cluster.delete(cacerts)
    mesh.until_published(own["ca-cert.pem"])

    istiod.stop()
    mesh.put_secret(plugged_in, "cacerts")
    mesh.until_problem(istiod.start().ready(), "Mount it at ROOT_CA_DIR")


def test_istiod_waits_for_an_api_server_that_is_down(mesh):
    files = files_of(pki.Authority())
    mesh.put_secret(files)
    istiod = mesh.istiod()
    mesh.cluster.istiod_token(istiod.variables)  # while it can still be had
    mesh.cluster.server.kill()
    istiod.start()
    try:
        until_unready(istiod, "the API server at")
    finally:
        mesh.cluster.start()

    assert mesh.roots_of(istiod.ready()) == serials(files["ca-cert.pem"])


def test_a_join_token_needs_the_documented_role_and_works_once_in_a_cluster(world, mesh, cluster):
    replicas = [mesh.istiod().start() for _ in range(2)]
    for replica in replicas:
        replica.ready().until(lambda replica=replica: mesh.report(replica).get("issuer"))
    (role,) = blocks("reference/join-tokens.md", "In a cluster", "yaml")
    rules = yaml.safe_load(role)["rules"]

    def create(account, rules):
        cluster.create_account(mesh.namespace, account)
        mesh.grant(account, rules)
        where = f"--kubeconfig={mesh.kubeconfig_of(account)}", f"--istio-namespace={mesh.namespace}"
        return create_command(f"--join={replicas[0].address}", "--dns=db.shop.example", *where)

    assert "meshpass-join-tokens" in create("reader", rules[1:2]).stderr
    assert not mesh.secret("meshpass-join-tokens")
    token = create("operator", rules).stdout.strip()

    assert "shop/db does not exist" in refusal(sign, replicas[1], token)
    cluster.create_account("shop", "db")
    certs = Certs(world, token)
    assert certs.once().returncode == 0
    assert certs.leaf.subject.rfc4514_string() == "CN=db.shop.example"
    assert "is spent" in refusal(sign, replicas[1], token)
