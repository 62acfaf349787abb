"""`meshpass ca revoke`, with a state directory."""

from contextlib import closing

import grpc
import pytest

from meshpass._internal.xds import type_urls
from tests.istiod.access.lab import IDENTITIES, OPEN, TCP, Call, Lab, request_on
from tests.istiod.captured import CLOSED
from tests.istiod.rotation.commands import Operator
from tests.support import pki
from tests.support.observer import Observer
from tests.support.programs import save
from tests.support.proxyless import Callers, ProxylessPair
from tests.support.waiting import until


@pytest.fixture
def ca(world, istiod):
    return Operator(world, "--state-dir", istiod.state)


def test_a_sidecar_refuses_its_next_request_under_any_alias_until_that_is_undone(world):
    lab = Lab(world)
    ca = Operator(world, "--state-dir", lab.istiod.state)
    calls = (Call(), Call("old-web"), Call(port=TCP), Call("batch"), Call("batch", port=TCP))
    with closing(lab.open(Call())) as connection:
        assert request_on(connection, Call()).status == 200

        ca("revoke", "--identity", IDENTITIES["web"])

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
    agent.start().unready("has been revoked")
    assert Observer(istiod).refusal("web", "10.0.0.1").code() is grpc.StatusCode.PERMISSION_DENIED
    assert Observer(istiod).ask(type_urls.CLUSTER).nonce
    assert ca("revoke", "--list").startswith(f"{pki.WEB}  since 20")
    assert f"revoked  {pki.WEB}" in ca("status")
    assert istiod.metrics()["meshpass_ca_revoked_identities"] == 1
    ca("revoke", "--undo", "--identity", pki.WEB)
    agent.ready()


def test_damaged_revocations_let_nobody_back_in(world, istiod, ca):
    ca("revoke", "--identity", pki.WEB)
    (istiod.state / "revocations.json").unlink()
    istiod.wait_for_log("revocations.json is gone")
    ca("revoke", "--identity", "cluster.local/ns/shop/sa/other")
    assert pki.WEB in (istiod.state / "revocations.json").read_text()

    save(istiod.state / "revocations.json", "")

    istiod.wait_for_log("revocations.json is damaged")
    assert Observer(istiod).refusal("web", "10.0.0.1").code() is grpc.StatusCode.PERMISSION_DENIED
    assert "is damaged" in ca("revoke", "--undo", "--identity", pki.WEB, status=1)

    istiod.kill()
    istiod.start().until(lambda: "revocations.json is damaged" in istiod.readiness().text)
    world.agent(istiod).start().unready("has not read the revocations")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--identity", "web"], 2, "expected spiffe://"),
        (["--identity", "spiffe://cluster.local/ns/shop/sa/*"], 2, "expected a name"),
        (["--identity", "spiffe://cluster.locl/ns/a/sa/b"], 1, "not in this mesh's trust domain"),
        (["--identity", pki.WEB, "--undo"], 1, "is not revoked"),
        ([], 2, "--identity"),
    ],
)
def test_a_slip_is_refused(world, shared_istiod, arguments, status, message):
    ca = Operator(world, "--state-dir", shared_istiod.state)

    assert message in ca("revoke", *arguments, status=status)
