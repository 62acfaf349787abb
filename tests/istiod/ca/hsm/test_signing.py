"""istiod signs with a key on SoftHSM, and outlasts the token's faults."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest

from tests.istiod.ca.hsm.softhsm import PIN, SoftHsm, workers_of
from tests.istiod.ca.keys.cluster_mesh import until_unready
from tests.istiod.ca.rotation.commands import Operator
from tests.support import pki
from tests.support.calls import refusal, sign, stored
from tests.support.programs import save

pytestmark = pytest.mark.system


def until_signed_by(istiod, issuer):
    def attempt():
        with suppress(grpc.RpcError):
            return (leaf := sign(istiod)[0]).issuer == issuer.subject and leaf

    istiod.until(attempt, "a certificate").verify_directly_issued_by(issuer)


def test_a_new_mesh_has_its_root_on_the_token_and_outlasts_its_faults(world):
    hsm = SoftHsm(world.folder / "hsm", "mesh")
    istiod = world.istiod(
        "--log_output_level=default:debug",
        **hsm.variables,
        MESHPASS_PKCS11_TOKEN="pkcs11:token=mesh",
        MESHPASS_PKCS11_TIMEOUT="4s",
    )
    ca = Operator(world, "--state-dir", istiod.state)
    hsm.unplug("mesh")
    assert "the token is not present" in istiod.refusal()
    assert not (istiod.state / "ca.json").exists()
    hsm.plug_in("mesh")

    # Only the worker knows not to try a wrong PIN again, so neither it nor istiod may end.
    save(hsm.pins / "mesh", f"{PIN}-mistyped")
    until_unready(istiod.start(), "the token refused the PIN")
    [worker] = workers_of(istiod)
    save(hsm.pins / "mesh", f"{PIN}-mesh")
    [root] = pki.certificates_in(istiod.ready().root_pem)
    assert workers_of(istiod) == [worker]
    sign(istiod)[0].verify_directly_issued_by(root)
    [(label, has_stayed_inside)] = hsm.keys("mesh").items()
    uri = f"pkcs11:token=mesh;object={label}"
    assert has_stayed_inside
    assert stored(istiod, "ca.json")["signer"]["key"] == uri
    assert uri in ca("status")

    hsm.unplug("mesh")
    assert refusal(sign, istiod) == f"UNAVAILABLE: cannot sign with {uri}: the token is not present"
    assert "the token is not present" in " ".join(ca("status", status=3).split())
    assert istiod.readiness().status == 200
    hsm.plug_in("mesh")
    until_signed_by(istiod, root)

    [worker] = workers_of(istiod)
    os.kill(worker, signal.SIGKILL)
    sign(istiod)[0].verify_directly_issued_by(root)

    [worker] = workers_of(istiod)
    os.kill(worker, signal.SIGSTOP)
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(refusal, sign, istiod) for _ in range(3)]
        istiod.until(lambda: istiod.metrics()["meshpass_ca_waiting_requests"] >= 2, "a queue")
        assert "UNAUTHENTICATED" in refusal(sign, istiod, "not a token")
        assert not any(call.done() for call in calls)
        assert {call.result() for call in calls} == {
            f"UNAVAILABLE: cannot sign with {uri}: the token did not answer in 4s"
        }
    until_signed_by(istiod, root)

    istiod.stop()
    save(hsm.pins / "mesh", f"{PIN}-mistyped")
    until_unready(istiod.start(), "the token refused the PIN")
    save(hsm.pins / "mesh", f"{PIN}-mesh")
    sign(istiod.ready())[0].verify_directly_issued_by(root)
    assert PIN not in istiod.log


def test_a_mounted_issuer_may_name_its_key_by_uri(world):
    hsm, folder = SoftHsm(world.folder / "hsm", "mesh"), world.folder / "cacerts"
    root = pki.Authority()
    second = hsm.put_issuer(world.folder / "next", "mesh", pki.Authority(root), "second")
    first = hsm.put_issuer(folder, "mesh", pki.Authority(root, key=pki.new_rsa_key()))
    hsm.unplug("mesh")
    istiod = world.istiod(**hsm.variables, ROOT_CA_DIR=folder).start()
    until_unready(istiod, "the token is not present")
    hsm.plug_in("mesh")
    sign(istiod.ready())[0].verify_directly_issued_by(first.certificate)

    save(folder / "ca-key.pem", "pkcs11:token=mesh;object=absent")
    istiod.wait_for_log("the token has no private keys that match")
    hsm.put_issuer(world.folder / "third", "mesh", pki.Authority(root), "third")
    save(folder / "ca-key.pem", "pkcs11:token=mesh;object=third")
    save(folder / "ca-cert.pem", pki.pem_of(second.certificate))
    istiod.wait_for_log("does not match the issuer's certificate")
    sign(istiod)[0].verify_directly_issued_by(first.certificate)

    save(folder / "ca-key.pem", "pkcs11:token=mesh;id=second")
    until_signed_by(istiod, second.certificate)
