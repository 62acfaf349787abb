"""`meshpass ca revoke`, with a state directory."""

import json
from contextlib import closing

import grpc
import pytest

from meshpass._internal.xds import type_urls
from tests.istiod.ca.rotation.commands import Operator
from tests.istiod.translate.authz.lab import IDENTITIES, OPEN, TCP, Call, Lab, request_on
from tests.support import manifests, pki
from tests.support.captured import CLOSED
from tests.support.observer import Observer
from tests.support.programs import save
from tests.support.proxyless import Callers, ProxylessPair
from tests.support.waiting import until

pytestmark = pytest.mark.system  # too slow for `make test`


@pytest.fixture
def ca(world, istiod):
    return Operator(world, "--state-dir", istiod.state)


def test_a_sidecar_refuses_its_next_request_under_any_alias_until_that_is_undone(world):
    lab = Lab(world)
    ca = Operator(world, "--state-dir", lab.istiod.state)
    calls = (Call(), Call("old-web"), Call(port=TCP), Call("batch"), Call("batch", port=TCP))
    with closing(lab.open(Call())) as connection:
        assert request_on(connection, Call()).status == 200

        ca("revoke", "--force", "--identity", IDENTITIES["web"])  # the lab made its certificate

        until(lambda: request_on(connection, Call()).status == 403, within=5)
        assert [*map(lab.outcome, calls)] == [403, 403, CLOSED, 200, OPEN]
        ca("revoke", "--undo", "--identity", f"spiffe://{IDENTITIES['old-web']}")
        until(lambda: request_on(connection, Call()).status == 200)


def test_a_proxyless_server_refuses_it(world, istiod, ca):
    pair = ProxylessPair(world, istiod).start()
    callers, target = world.keep(Callers(pair.client)), f"api.shop.mesh:{pair.port}"
    until(lambda: callers.call(target)[0] == pki.WEB)

    ca("revoke", "--identity", pki.WEB)

    until(lambda: callers.call(target)[0] == "PERMISSION_DENIED", within=5)


def test_istiod_neither_serves_nor_signs_for_it_through_a_restart_and_a_rotation(world, istiod, ca):
    agent = world.agent(istiod).start().ready()
    with closing(Observer(istiod).join("web", "10.0.0.1")) as stream:
        ca("revoke", "--identity", pki.WEB)
        assert stream.ending().code() is grpc.StatusCode.PERMISSION_DENIED

    ca("rotate", "--wait")  # it holds nothing up
    istiod.kill()
    istiod.start().ready()

    agent.stop()
    save(agent.token_file, istiod.token())  # the rotation has voided its first
    agent.start().unready("has been revoked")
    assert Observer(istiod).refusal("web", "10.0.0.1").code() is grpc.StatusCode.PERMISSION_DENIED
    assert Observer(istiod).ask(type_urls.CLUSTER).nonce
    assert ca("revoke", "--list").startswith(f"{pki.WEB}  since 20")
    assert f"revoked  {pki.WEB}" in ca("status")
    assert istiod.metrics()["meshpass_ca_revoked_identities"] == 1
    ca("revoke", "--undo", "--identity", pki.WEB)
    agent.ready()


def test_damaged_revocations_let_nobody_back_in(world, istiod, ca):
    ca("revoke", "--force", "--identity", pki.WEB)

    save(istiod.state / "revocations.json", "")

    istiod.wait_for_log("revocations.json is damaged")
    assert Observer(istiod).refusal("web", "10.0.0.1").code() is grpc.StatusCode.PERMISSION_DENIED
    assert "is damaged" in ca("revoke", "--undo", "--identity", pki.WEB, status=1)

    istiod.kill()
    istiod.start().until(lambda: "revocations.json is damaged" in istiod.readiness().text)
    world.agent(istiod).start().unready("has not read the revocations")
    (istiod.state / "revocations.json").unlink()
    assert is_refused(istiod.ready(), "web")


def is_refused(istiod, account):
    return Observer(istiod).refusal(account, "10.0.0.1").code() is grpc.StatusCode.PERMISSION_DENIED


def test_a_deleted_list_is_restored_or_keeps_istiod_unready(world, istiod, ca):
    listed, backup = istiod.state / "revocations.json", istiod.state / "backup-of-revocations.json"
    ca("revoke", "--force", "--identity", pki.WEB)
    content = listed.read_bytes()
    for path in (listed, backup):
        path.unlink()
        until(path.exists)
        assert path.read_bytes() == content

    istiod.stop()  # which saves the ledger
    listed.unlink()
    assert is_refused(istiod.start().ready(), "web")
    until(listed.exists)

    istiod.kill()
    listed.unlink()
    save(backup, "{")
    istiod.start().until(lambda: f"{backup} is damaged" in istiod.readiness().text)
    assert "is missing" in ca("revoke", "--force", "--identity", f"{pki.WEB}2", status=1)
    backup.unlink()
    istiod.until(lambda: "the ledger counts 1 revoked" in istiod.readiness().text)
    world.agent(istiod).start().unready("has not read the revocations")
    save(listed, '{"version": 1, "revoked": {}}')
    istiod.ready()
    assert ca("revoke", "--list") == ""


def test_a_list_with_no_serial_is_backed_up_and_given_a_higher_one(world):
    istiod = world.istiod()
    listed, backup = istiod.state / "revocations.json", istiod.state / "backup-of-revocations.json"
    first = {"version": 1, "revoked": {pki.WEB: "2026-01-01T00:00:00Z"}}
    save(listed, json.dumps(first))
    assert is_refused(istiod.start().ready(), "web")
    until(backup.exists)
    serial = json.loads(backup.read_text())["serial"]
    assert json.loads(listed.read_text()) == first | {"serial": serial}

    save(listed, json.dumps(first | {"revoked": {}}))

    until(lambda: json.loads(backup.read_text())["revoked"] == {})
    assert json.loads(listed.read_text())["serial"] > serial


def test_an_identity_that_only_the_ledger_or_a_workload_entry_knows_needs_no_force(
    world, istiod, ca
):
    istiod.apply(manifests.workload("api", 80))
    world.agent(istiod).start().ready().stop()

    assert "SDS or the Workload API" in ca("revoke", "--identity", pki.WEB)
    ca("revoke", "--identity", "cluster.local/ns/shop/sa/api")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--identity", "web"], 2, "expected spiffe://"),
        (["--identity", "spiffe://cluster.local/ns/shop/sa/*"], 2, "expected a name"),
        (["--identity", "spiffe://cluster.locl/ns/a/sa/b"], 1, "not in this mesh's trust domain"),
        (["--identity", pki.WEB, "--undo"], 1, "is not revoked"),
        (["--identity", "spiffe://cluster.local/ns/shop/sa/wbe"], 1, "give --force"),
        ([], 2, "--identity"),
    ],
)
def test_a_slip_is_refused(world, shared_istiod, arguments, status, message):
    ca = Operator(world, "--state-dir", shared_istiod.state)

    assert message in ca("revoke", *arguments, status=status)
    assert not (shared_istiod.state / "revocations.json").exists()
