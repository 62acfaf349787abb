"""The folder `released` is a state directory as the first release left it after one rotation.

Its keys were made for this test, and guard nothing.
"""

import shutil
from pathlib import Path

import msgspec
import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_cli.ca.rotating import verify_all_can_void
from meshpass_istiod.admin.mesh_status import MeshStatus
from meshpass_istiod.ca.rotation.orders import Order
from tests.istiod.ca.rotation.commands import Operator
from tests.support.calls import refusal, sign, stored

RELEASED = Path(__file__).with_name("released")


def released(name):
    return msgspec.json.decode((RELEASED / name).read_bytes())


def test_its_state_opens_whole_and_stays_readable_to_it(world):
    istiod, token = world.istiod(), (RELEASED / "token").read_text().strip()
    shutil.copytree(RELEASED, istiod.state)
    ca = Operator(world, "--state-dir", istiod.start().ready().state)

    assert istiod.root_pem.decode() == released("ca.json")["signer"]["roots"]
    assert sign(istiod, token)
    assert stored(istiod, "token-key.json") == released("token-key.json")
    # Its ledger does not say how a workload renews, so each may depend on a token.
    assert "sa/vm (10.0.0.7) needs a new token before it next renews" in ca("rotate")
    ca("rotate", "--compromised")
    assert "voided" in refusal(sign, istiod, token)

    # That release ignores a field that it does not know, but no other change.
    for name in ("ca.json", "token-key.json", "ledger.json", "order.json"):
        before, after = released(name), stored(istiod, name)
        assert after["version"] == before["version"]
        assert after.keys() >= before.keys()
    rows = [*released("ledger.json")["leaves"], *stored(istiod, "ledger.json")["leaves"]]
    assert {(len(instance), len(leaf)) for instance, leaf in rows} == {(3, 6)}
    assert Order.new(1, None, compromised=True).version != released("order.json")["version"]

    facts = ca.facts()
    facts["servers"][0]["reported_at"] = 0
    verify_all_can_void(msgspec.convert(facts, MeshStatus))
    del facts["servers"][0]["progress"]["token_epoch"]  # as a replica of that release reports
    with pytest.raises(MeshpassError, match="is of an earlier release"):
        verify_all_can_void(msgspec.convert(facts, MeshStatus))
