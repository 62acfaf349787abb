"""`meshpass ca rotate` moves the key onto a token, along it and off it."""

import pytest

from meshpass._internal.xds.secret_names import ROOTS
from tests.istiod.ca.hsm.softhsm import PIN, SoftHsm, workers_of
from tests.istiod.ca.keys.cluster_mesh import Mesh
from tests.istiod.ca.rotation.commands import Operator, roots_in_envoy
from tests.support import pki
from tests.support.calls import sign, stored
from tests.support.cluster import Cluster
from tests.support.programs import save
from tests.support.waiting import until
from tests.support.web import traffic
from tests.support.world import Pair

pytestmark = pytest.mark.system

ON_A, ON_B = "pkcs11:token=a", "pkcs11:token=b"


def key_of(istiod):
    return stored(istiod, "ca.json")["signer"]["key"]


def test_two_replicas_move_to_a_token_and_to_its_next_key_with_no_failed_call(world):
    hsm = SoftHsm(world.folder / "hsm", "a")
    first = world.istiod(**hsm.variables).start().ready()
    pin = world.folder / "late-pin"
    variables = hsm.variables | {"MESHPASS_PKCS11_PIN_FILE": pin}
    second = world.istiod(f"--state-dir={first.state}", **variables)
    second.state = first.state
    ca, pair = Operator(world, "--state-dir", first.state), Pair(world, first, "TCP").start()
    late = world.agent(second, account="late")  # it will start with the first root alone
    reader = world.agent(first, account="reader").start().ready()
    (stream := reader.sds(ROOTS)).receive()  # not acknowledged, which holds the rotation up

    with traffic(lambda: pair.call().status) as results:
        ca("rotate", "--key", ON_A)
        ca.until_held_up("spreading", "sa/reader .* has not acknowledged")
        second.start().ready()
        stream.close()
        until(lambda: not any(x["progress"]["waiting"] for x in ca.facts()["servers"]))
        second.wait_for_log("the rotation waits: .*cannot read the PIN")
        assert "cannot read the PIN" in ca("rotate", "--wait", "--timeout", "2s", status=3)
        assert ca.progress()["rotation"]["step"] == "spreading"
        save(pin, f"{PIN}-a")
        ca("rotate", "--wait")
        earlier = key_of(first)
        ca("rotate", "--wait")

    assert set(results) == {200}
    assert {f"{ON_A};object={label}" for label in hsm.keys("a")} == {earlier, key_of(first)}
    assert earlier != key_of(first)
    assert "PRIVATE KEY" not in (first.state / "ca.json").read_text()
    [root] = pki.certificates_in(first.root_pem)
    assert roots_in_envoy(pair.client) == roots_in_envoy(pair.server) == [root]
    sign(second)[0].verify_directly_issued_by(root)
    save(late.token_file, second.token("shop", "late"))
    late.start().ready()  # through both cross-signed roots, one of them signed on the token


def test_a_mesh_can_leave_a_lost_token_and_take_a_supplied_issuer_on_another(world):
    hsm = SoftHsm(world.folder / "hsm", "a", "b")
    istiod = world.istiod(**hsm.variables, MESHPASS_PKCS11_TOKEN=ON_A).start().ready()
    ca = Operator(world, "--state-dir", istiod.state)
    assert "not present" in ca("rotate", "--key", "pkcs11:token=c", status=1)
    assert "s3cret" not in ca("rotate", "--key", f"{ON_B}?pin-value=s3cret", status=1)

    hsm.unplug("a")
    assert "must cross-sign" in ca("rotate", "--key", ON_B, status=1)
    assert hsm.keys("b") == {}
    ca("rotate", "--key", ON_B, "--force", "--wait")
    stolen = key_of(istiod)
    ca("rotate", "--compromised")
    assert stolen != key_of(istiod)
    assert key_of(istiod).startswith(ON_B)

    issuer = hsm.put_issuer(world.folder / "next", "b", pki.Authority(pki.Authority()))
    ca("rotate", "--issuer", world.folder / "next", "--wait")
    assert pki.certificates_in(istiod.root_pem) == [issuer.root]
    assert key_of(istiod) == f"{ON_B};object=issuer"

    assert "--self-signed" in ca("rotate", "--key", "software", status=1)
    ca("rotate", "--self-signed", "--key", "software", "--wait")
    assert stored(istiod, "ca.json")["version"] == 2
    assert "the issuer's key is not in an HSM" in ca("status", status=3)
    istiod.until(lambda: not workers_of(istiod), "the sessions to be closed")


def test_no_rotation_to_a_token_begins_while_a_replica_has_no_module(world, istiod):
    shown = Operator(world, "--state-dir", istiod.state)("rotate", "--key", ON_A, status=1)

    assert "cannot use an HSM" in shown


def test_a_root_on_a_token_is_renewed_there_by_itself(world):
    hsm = SoftHsm(world.folder / "hsm", "a")
    istiod = world.istiod(**hsm.variables, MESHPASS_PKCS11_TOKEN=ON_A)
    istiod.variables["CITADEL_SELF_SIGNED_CA_CERT_TTL"] = "30s"
    istiod.start().ready().stop()
    earlier = key_of(istiod)
    istiod.variables = hsm.variables | {"CITADEL_SELF_SIGNED_ROOT_CERT_GRACE_PERIOD_PERCENTILE": 90}

    istiod.start().wait_for_log("the root's rotation is done")

    assert earlier != key_of(istiod)
    assert key_of(istiod).startswith(ON_A)
    assert len(hsm.keys("a")) == 2


def test_replicas_in_a_cluster_share_a_root_on_a_token_and_rotate_it(world):
    hsm, mesh = SoftHsm(world.folder / "hsm", "a"), Mesh(world, Cluster(world))
    replicas = [mesh.istiod(**hsm.variables, MESHPASS_PKCS11_TOKEN=ON_A) for _ in range(2)]
    for replica in replicas:
        replica.start().ready()
    earlier = mesh.files()["ca-key.pem"].decode()
    ca = Operator(world, "--kubeconfig", mesh.cluster.kubeconfig, "-n", mesh.namespace)
    until(lambda: all(map(mesh.report, replicas)), "both to report")

    ca("rotate", "--wait")

    files = mesh.files()
    uris = {f"{ON_A};object={label}" for label in hsm.keys("a")}
    assert len(uris) == 2
    assert uris == {earlier, files["ca-key.pem"].decode()}
    assert not any(b"PRIVATE KEY" in content for content in files.values())
    [root] = pki.certificates_in(files["root-cert.pem"])
    mesh.until_published(files["root-cert.pem"])
    for replica in replicas:
        sign(replica)[0].verify_directly_issued_by(root)
