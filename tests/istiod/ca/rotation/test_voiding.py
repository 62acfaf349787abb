"""A rotation that the operator orders voids the mesh tokens, and says who needs a new one."""

import json
import time

import pytest

from meshpass._internal.xds.secret_names import ROOTS
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.ledger import Leaf, Ledger, WorkloadInstance
from meshpass_istiod.ca.rotation.orders import Order
from meshpass_istiod.ca.rotation.token_needs import Need, token_needs
from tests.istiod.ca.rotation.commands import Operator, replica_of, roots_in_envoy
from tests.istiod.ca.rotation.thief import copy_of, token_from
from tests.support import pki
from tests.support.calls import refusal, sign, stored
from tests.support.programs import save
from tests.support.web import traffic
from tests.support.world import Pair

VOID = "UNAUTHENTICATED: a rotation of the root has voided the token"


@pytest.mark.system
def test_tokens_are_void_at_every_replica_and_agents_carry_on_by_certificate(world, istiod):
    ca, second = Operator(world, "--state-dir", istiod.state), replica_of(world, istiod)
    pair = Pair(world, istiod, "TCP")
    pair.server.variables["MESHPASS_KEEP_CREDENTIAL"] = "true"
    pair.start()
    copy, in_use = copy_of(istiod), pair.client.token_file.read_text()
    stream = pair.client.sds(ROOTS)
    stream.receive()  # and never acknowledged

    with traffic(lambda: pair.call().status) as results:
        shown = ca("rotate")
        for server in (istiod, second):
            assert VOID in refusal(sign, server, in_use)
            assert VOID in refusal(sign, server, token_from(copy))
        stream.close()
        ca("rotate", "--wait")
        istiod.kill()
        istiod.start().ready()
        ca("rotate", "--wait")  # which both must reconnect and renew for

    assert set(results) == {200}
    assert roots_in_envoy(pair.client) == pki.certificates_in(istiod.root_pem)
    assert "Earlier mesh tokens are void" in shown
    assert "sa/web (web.shop at 127.0.0.2) renews by its certificate, and needs" in shown
    assert "sa/api" not in shown
    for server in (istiod, second):
        assert "UNAUTHENTICATED" in refusal(sign, server, token_from(copy))
        assert sign(server, token_from(istiod.state))


@pytest.mark.system
def test_an_agent_that_renews_only_by_token_is_named_and_lasts_the_rotation(world, istiod):
    ca, in_use, unused = (
        Operator(world, "--state-dir", istiod.state),
        istiod.token(),
        istiod.token(),
    )
    sign(istiod, in_use)  # as Istio's agent does

    shown = ca("rotate")

    named = "sa/web (127.0.0.1) needs a new token before it next renews"
    assert named in shown
    assert sign(istiod, in_use)
    assert VOID in refusal(sign, istiod, unused)
    handed_out = istiod.token()
    assert "sa/web (127.0.0.1) needs a new token" in ca("rotate", "--wait", "--force")
    assert VOID in refusal(sign, istiod, in_use)
    assert "needs a new token" in " ".join(ca("status").split())
    assert sign(istiod, handed_out)  # the second command followed the same rotation
    assert "needs a new token" not in " ".join(ca("status").split())


@pytest.mark.system
def test_a_crash_before_the_key_is_replaced_or_a_full_disk_brings_no_token_back(world, istiod):
    ca, token = Operator(world, "--state-dir", istiod.state), istiod.token()
    before = (istiod.state / "token-key.json").read_bytes()
    ca("rotate", "--wait")
    istiod.kill()
    save(istiod.state / "token-key.json", before)
    (obstacle := istiod.state / ".token-key.json.draft").mkdir()  # so that the write fails

    istiod.start().ready()

    assert VOID in refusal(sign, istiod, token)
    assert "cannot write" in ca("status", status=3)
    obstacle.rmdir()
    istiod.wait_for_log("the token key is new", 2)
    assert stored(istiod, "token-key.json")["key"] != json.loads(before)["key"]
    assert VOID in refusal(sign, istiod, token)
    assert sign(istiod)


@pytest.mark.system
def test_neither_an_abort_nor_the_next_rotation_brings_a_token_back(world, istiod):
    ca, in_use = Operator(world, "--state-dir", istiod.state), istiod.token()
    sign(istiod, in_use)
    ca("rotate")

    shown = ca("rotate", "--abort", "--force", "--wait")

    assert "Earlier mesh tokens are void" in shown
    assert "sa/web (127.0.0.1) needs a new token" in shown
    assert VOID in refusal(sign, istiod, in_use)
    (istiod.state / ".token-key.json.draft").mkdir()  # so that the next rotation keeps the key
    ca.start("rotate")
    ca.until_held_up("spreading", "sa/web")
    assert VOID in refusal(sign, istiod, in_use)


def test_an_agent_that_a_forced_abort_left_under_the_new_root_is_named():
    now = time.time()
    old, new = (Issuer.self_signed("cluster.local", now, pki.DAY) for _ in range(2))
    renewing = Keyring(old).begin(new, now).advance(now).advance(now).advance(now)
    ledger, instance = Ledger(None, lambda *_: True), WorkloadInstance(pki.WEB, "", "127.0.0.1")
    ledger.note_leaf(instance, Leaf.of(renewing.issuer, renewing.generation, now, 3600, True))

    withdrawn = renewing.abort(now).advance(now).advance(now)

    assert token_needs(renewing, ledger, has_mesh_tokens=True) == {}
    assert token_needs(withdrawn, ledger, has_mesh_tokens=True) == {instance: Need.REJOIN}


def test_only_an_order_voids_tokens_even_one_that_joins_an_automatic_rotation():
    now = time.time()
    old, new = (Issuer.self_signed("cluster.local", now, pki.DAY) for _ in range(2))
    automatic = Keyring(old).begin(new, now)

    def after(keyring, **wishes):
        return Order.new(1, None, **wishes).carried_out(keyring, lambda: None, now)

    assert automatic.token_epoch == after(automatic, abort=True).token_epoch == 0
    joined = after(automatic)
    assert (joined.token_epoch, joined.other) == (automatic.rotation.id, automatic.other)
    assert after(joined.advance(now), force=True).token_epoch == joined.token_epoch
    assert after(joined, abort=True).token_epoch == joined.token_epoch
