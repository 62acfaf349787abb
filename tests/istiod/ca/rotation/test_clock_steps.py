"""A wrong clock starts no rotation and destroys nothing, and a root that really ends is renewed."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.app.issuer_source import root_maker
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.keys.keyring_format import encode_keyring
from meshpass_istiod.ca.keys.plugged_in import PluggedIn
from meshpass_istiod.ca.ledger import Leaf, Ledger, WorkloadInstance
from meshpass_istiod.ca.revocation.revocation_list import RevocationList
from meshpass_istiod.ca.revocation.revocations import Revocations
from meshpass_istiod.ca.rotation.driver import Driver
from meshpass_istiod.ca.rotation.orders import Order
from meshpass_istiod.ca.rotation.progress import Progress, advanced
from meshpass_istiod.ca.steady_clock import SteadyClock
from tests.agent.doctor.rig import beside
from tests.istiod.ca.rotation.commands import Operator
from tests.support import pki
from tests.support.calls import sign
from tests.support.clock import FakeClock
from tests.support.programs import run, save
from tests.support.stepped_clock import SteppedClock
from tests.support.waiting import PATIENCE

YEAR = 365 * pki.DAY
WEB, API = (WorkloadInstance(pki.WEB, "", name) for name in ("web", "api"))


class Ca:
    """A driver and a ledger, whose stored state outlasts `start`."""

    origin = "the test"

    def __init__(self):
        self.clock, self.stored = FakeClock(), None
        self.keyring = Keyring(Issuer.self_signed("cluster.local", self.clock.now(), 10 * YEAR))

    async def update(self, change):
        self.stored = change(self.stored) or self.stored

    async def change(self, change):
        self.keyring = change(self.keyring)

    async def start(self):
        async def first_time():
            return self.clock.now()

        async def reports():
            return [None]

        steady = SteadyClock(self.clock, lambda: self.clock.elapsed)
        parts = SimpleNamespace(steady_clock=steady, settings=SimpleNamespace(root_ttl=10 * YEAR))
        self.new_root = root_maker(parts, "cluster.local")
        self.driver = Driver(self, None, reports, self.new_root, 0.2, steady)
        self.ledger = Ledger(
            self, lambda _, leaf: leaf.may_be_valid(steady.read()), steady, first_time
        )
        await self.ledger.sync()
        return self

    async def run(self, seconds):
        """Returns whether a rotation has begun."""
        for _ in range(20):
            await self.driver._move(self.keyring)
            await self.ledger.sync()
            await self.clock.advance(seconds / 20)
        return self.keyring.step is not Step.DONE

    def sign(self, workload):
        leaf = Leaf.of(self.keyring.signer, 1, self.clock.now(), pki.DAY, None)
        self.ledger.note_leaf(workload, leaf)
        return leaf


@pytest.mark.parametrize("restarts", [0, 1, 2])
async def test_a_clock_that_is_years_ahead_for_a_day_starts_no_rotation(restarts):
    ca = await Ca().start()
    await ca.run(60)

    ca.clock.step(9 * YEAR)
    for _ in range(restarts):
        await ca.start()
        assert not await ca.run(60)

    assert not await ca.run(pki.DAY)
    assert "a clock that has jumped ahead" in ca.driver.why_waiting(ca.keyring)
    ca.clock.step(-9 * YEAR)
    assert not await ca.run(pki.DAY)
    assert ca.driver.why_waiting(ca.keyring) is None


@pytest.mark.parametrize("is_restored", [False, True])
async def test_generations_and_serials_keep_to_the_true_time(is_restored):
    """A restored ledger sets steady time back, and a jump sets the wall clock ahead."""
    ca = await Ca().start()
    await ca.run(60)
    true_time = ca.clock.now() + YEAR * is_restored
    ca.clock.step(YEAR)
    if is_restored:
        await ca.start()
    ca.driver.orders, ca.driver._order = Ca(), Order.new(1, None, compromised=True).encode()
    revocations = Revocations(listed := Ca(), Ca(), ca.ledger, ca.driver.clock)
    revocations.in_force.set(RevocationList.empty())

    await ca.driver._carry_out_order()
    await revocations.set(SpiffeId.parse(pki.WEB), True)

    keyring = ca.keyring
    numbers = (keyring.generation, keyring.rotation.id, keyring.token_epoch, keyring.compromised_at)
    assert len(set(numbers)) == 1
    assert keyring.generation == pytest.approx(true_time * 1000, abs=60_000)
    assert json.loads(listed.stored)["serial"] == pytest.approx(true_time * 1000, abs=60_000)


async def test_a_root_is_renewed_on_time_though_the_clock_was_once_wrong():
    ca = await Ca().start()
    for step in (9 * YEAR, -20 * YEAR, 11 * YEAR):
        ca.clock.step(step)
        await ca.run(60)

    assert not await ca.run(8 * YEAR - pki.DAY)
    assert await ca.run(2 * pki.DAY)


async def test_a_root_is_renewed_before_its_end_after_a_stop_of_years():
    ca = await Ca().start()
    ca.clock.step(10 * YEAR - 30 * pki.DAY)
    await ca.start()

    assert await ca.run(4 * pki.DAY)


@pytest.mark.parametrize("step", [9 * YEAR, -20 * YEAR])
async def test_a_root_that_is_ordered_under_a_wrong_clock_is_valid_under_the_right_one(step):
    ca = await Ca().start()
    now = ca.clock.now()
    ca.clock.step(step)

    new = ca.keyring.begin(ca.new_root(), ca.clock.now()).target

    assert new.why_untimely(now) is None
    assert all(item.not_valid_before_utc.timestamp() <= now for item in new.bridge)


@pytest.mark.parametrize("step", [9 * YEAR, -9 * YEAR, 2 * pki.DAY])
async def test_the_ledger_keeps_its_entries_and_none_from_a_wrong_clock(step):
    ca = await Ca().start()
    away = ca.sign(WEB)
    await ca.run(60)

    ca.clock.step(step)
    await ca.start()
    ca.sign(API)
    await ca.run(60)
    ca.clock.step(-step)
    renewed = ca.sign(API)
    await ca.run(60)

    assert ca.ledger.known.leaves == {WEB: away, API: renewed}
    await ca.run(2 * pki.DAY)
    assert not ca.ledger.known.leaves


@pytest.mark.parametrize("steps", range(4))
def test_no_step_moves_to_a_root_that_is_not_valid_now(steps):
    now = time.time()
    later = now + 9 * YEAR
    old, new = (Issuer.self_signed("cluster.local", start, 10 * YEAR) for start in (now, later))
    with pytest.raises(MeshpassError, match="is not valid yet"):
        Keyring(old).begin(new, now)
    with pytest.raises(MeshpassError, match="is not valid yet"):
        Keyring(old).begin_compromised(new, now)
    keyring = Keyring(old).begin(new, later).forced()
    for _ in range(steps):
        keyring = keyring.advance(later)
    reports = [Progress.of(keyring, {}, is_settled=True)]

    assert advanced(keyring, reports, now) is keyring
    assert "is not valid yet" in keyring.why_held(now)
    assert keyring.abort(now).why_held(now) is None
    assert advanced(keyring, reports, later) is not keyring


async def test_mounted_files_are_loaded_again_when_they_become_valid_and_not_before(tmp_path):
    clock, root, loads = FakeClock(time.time()), pki.Authority(), []

    def mount(issuer):
        save(tmp_path / "ca-cert.pem", pki.pem_of(issuer.certificate))
        save(tmp_path / "ca-key.pem", pki.key_pem(issuer.key))
        save(tmp_path / "root-cert.pem", pki.pem_of(root.root))
        return issuer.certificate

    first = mount(pki.Authority(root))
    source = PluggedIn(
        tmp_path, "cluster.local", clock, roots_may_change=False, verify=loads.append
    )
    early = mount(pki.Authority(root, start=clock.now() + 100))
    save(tmp_path / "ca-crl.pem", "damaged, so that a problem remains")
    task = asyncio.create_task(source.run())
    async with asyncio.timeout(PATIENCE):
        while not source.problem:
            await asyncio.sleep(0.01)
    assert ("not valid yet" in source.problem, source.latest.value.certificate) == (True, first)

    await clock.advance(200)
    task.cancel()

    assert [item.certificate for item in loads] == [first, early]
    assert source.latest.value.certificate == early
    assert "ca-crl.pem" in source.problem


@pytest.mark.system
def test_istiod_keeps_its_key_through_a_step_and_a_start_under_a_wrong_clock(world):
    clock = SteppedClock(world.folder)
    istiod = world.istiod(**clock.variables).start().ready()
    ca, keys = Operator(world, "--state-dir", istiod.state), istiod.state / "ca.json"
    before = keys.read_bytes()

    clock.set(9 * YEAR)
    istiod.wait_for_log("the clock stepped from")
    assert "has jumped ahead" in str(ca.facts())
    istiod.stop()
    istiod.start().ready()
    assert "has jumped ahead" in str(ca.facts())
    clock.set(0)

    assert sign(istiod)
    ca("status")
    assert keys.read_bytes() == before


@pytest.mark.system
def test_a_kept_certificate_outlasts_a_start_under_a_wrong_clock(world):
    clock, istiod = SteppedClock(world.folder), world.istiod().start().ready()
    agent = world.agent(istiod, MESHPASS_KEEP_CREDENTIAL="true").start().ready()
    agent.stop()
    agent.token_file.unlink()
    agent.variables |= clock.variables
    clock.set(YEAR)
    agent.start().unready("clock skew")

    clock.set(0)

    agent.ready()


def test_a_root_that_is_not_valid_yet_is_reported_as_that(world):
    istiod = world.istiod()
    early = Issuer.self_signed("cluster.local", time.time() + 9 * YEAR, 10 * YEAR)
    save(istiod.state / "ca.json", encode_keyring(Keyring(early)))
    istiod.start().ready()
    agent, fault = world.agent(istiod).start(), "is not valid yet: it starts at"

    agent.unready(f"the root .* {fault}")
    doctor = " ".join(beside(agent, "doctor").stdout.split())
    assert fault in doctor
    assert "does not chain" not in doctor
    for command in (["status"], ["ca", "status"]):
        shown = run("meshpass", *command, "--state-dir", istiod.state)
        assert (shown.returncode, fault in " ".join(shown.stdout.split())) == (3, True)
    istiod.wait_for_log(fault)

    Operator(world, "--state-dir", istiod.state)("rotate", "--force", "--wait")
    save(agent.root_file, istiod.root_pem)
    save(agent.token_file, istiod.token())
    agent.ready()
