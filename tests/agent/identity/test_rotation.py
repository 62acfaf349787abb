"""The renewal rules, on a clock that the tests move."""

import asyncio
import itertools
import math
import random
from contextlib import asynccontextmanager
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer
from meshpass_agent.identity import schedule
from meshpass_agent.identity.rotation import CertificateRotation
from meshpass_agent.settings.identity import IdentitySettings
from tests.support import pki
from tests.support.clock import FakeClock

START = 1_800_000_000
ROOT = pki.Authority(start=START - 999 * pki.DAY, end=START + 999 * pki.DAY)


class Bench:
    """A rotation, and a CA whose `mood` says how it answers."""

    def __init__(self, lifetime, seed, authority):
        self.clock = FakeClock(START)
        self.mood = "well"
        self.asked = []
        self._lifetime, self._authority = lifetime, authority
        values = IdentitySettings(Layer("test", {"ECC_SIGNATURE_ALGORITHM": "ECDSA"}))
        self.rotation = CertificateRotation(self._sign, values, self.clock, random.Random(seed))

    @property
    def pair(self):
        issued = self.rotation.issued.value
        return issued and issued.credential.pair

    @property
    def is_valid(self):
        return bool(self.pair and self.pair.is_valid_at(self.clock.now()))

    async def _sign(self, csr):
        self.asked.append(self.clock.elapsed)
        mood = self.mood
        if mood in ("silent", "slow"):
            await self.clock.sleep(10 if mood == "silent" else 8)
        if mood in ("silent", "down"):
            raise MeshpassError("no answer")
        now = self.clock.now() + {"behind": -pki.DAY, "ahead": 3 + 120}.get(mood, 0)
        return self._authority.reply_to(csr, start=now - 120, end=math.ceil(now + self._lifetime))


@asynccontextmanager
async def running(lifetime, mood="well", seed=0, authority=ROOT):
    async def in_place(function, *arguments):  # a real thread would not keep to the fake clock
        return function(*arguments)

    bench = Bench(lifetime, seed, authority)
    bench.mood = mood
    with mock.patch("asyncio.to_thread", in_place):
        task = asyncio.create_task(bench.rotation.run())
        await bench.clock.advance(0)
        yield bench
        assert not task.done()
        task.cancel()
        await asyncio.wait([task])


def gaps(times):
    return [later - earlier for earlier, later in itertools.pairwise(times)]


@given(
    lifetime=st.floats(2, 90 * pki.DAY),
    ratio=st.floats(0, 1),
    jitter=st.floats(0, 1),
    rng=st.randoms(),
)
def test_renewal_falls_between_receipt_and_expiry(lifetime, ratio, jitter, rng):
    due = schedule.renew_at(START, START + lifetime, ratio, jitter, rng)

    assert START + schedule.SHORTEST_WAIT <= due <= START + lifetime
    if due > START + schedule.SHORTEST_WAIT:
        assert abs((START + lifetime - due) / lifetime - ratio) <= jitter + 1e-6


async def test_it_renews_halfway_from_receipt_with_jitter_and_a_new_key():
    async with running(1000) as bench:
        first = bench.pair
        await bench.clock.advance(2600)

    spread, *usual = gaps(bench.asked)[:5]
    assert 100 <= spread <= 501
    assert usual == pytest.approx([500] * 4, abs=11)
    assert len(set(usual)) == 4
    assert bench.pair.leaf.public_key() != first.leaf.public_key()


def first_renewals(age, **variables):
    """As shares of the lifetime, for a fleet that got its certificates at one moment."""
    values, clock = IdentitySettings(Layer("test", variables)), FakeClock(START + age * pki.DAY)
    rotation = CertificateRotation(None, values, clock, random.Random(0))
    times = (rotation._renewal_time(START, START + pki.DAY) for _ in range(10_000))
    return sorted((time - START) / pki.DAY for time in times)


@pytest.mark.parametrize("age", [0, 0.3, 0.5])
def test_a_fleet_that_starts_together_or_reloads_its_certificates_renews_apart(age):
    shares = first_renewals(age)

    assert min(later - share for share, later in zip(shares, shares[500:], strict=False)) > 0.01
    assert age <= shares[0] < shares[-1] <= (0.75 if age else 0.5)


@pytest.mark.parametrize(
    ("variables", "ends"),
    [
        ({"SECRET_GRACE_PERIOD_RATIO": "0.25"}, (0.74, 0.76)),
        ({"SECRET_GRACE_PERIOD_RATIO_JITTER": "0.2"}, (0.3, 0.7)),
    ],
)
def test_istios_variables_alone_say_when_to_renew(variables, ends):
    shares = first_renewals(0, **variables)

    assert (shares[0], shares[-1]) == pytest.approx(ends, abs=0.001)


async def test_a_renewal_on_request_is_followed_by_a_spread_one():
    async with running(1000) as bench:
        await bench.clock.advance(520)
        with mock.patch.object(schedule, "spread_renewal", wraps=schedule.spread_renewal) as spread:
            bench.rotation.renew_now()
            await bench.clock.advance(2)

    assert spread.call_count == 1


async def test_a_new_token_ends_the_back_off_once():
    async with running(pki.DAY) as bench:
        bench.mood = "down"
        await bench.clock.advance(pki.DAY / 2 + 3600)
        before = len(bench.asked)

        bench.rotation.retry_now()
        await bench.clock.advance(0)

    assert len(bench.asked) == before + 1


async def test_renewal_goes_by_the_earliest_expiry_in_the_chain():
    issuer = pki.Authority(ROOT, start=START - 1000, end=START + 400)
    async with running(pki.DAY, authority=issuer) as bench:
        await bench.clock.advance(210)

    assert 40 <= bench.asked[1] <= 201


@pytest.mark.parametrize("mood", ["down", "silent", "behind"])
async def test_with_no_certificate_it_asks_at_least_every_five_seconds_and_never_spins(mood):
    async with running(3600, mood) as bench:
        await bench.clock.advance(300)

    assert bench.pair is None
    assert max(gaps([*bench.asked, 300])) <= 5
    assert len([moment for moment in bench.asked if moment < 5]) <= 7
    assert len(bench.asked) <= 110


async def test_retries_back_off_while_there_is_time_and_hurry_near_expiry():
    async with running(3600) as bench:
        first, bench.mood = bench.pair, "down"
        await bench.clock.advance(3700)

    assert bench.pair is first
    assert 30 <= max(gaps(bench.asked[1:])) <= 60
    assert max(gaps([3240, *(moment for moment in bench.asked if moment > 3240), 3700])) <= 5


async def test_a_renewal_that_is_asked_for_during_a_call_is_not_lost():
    async with running(3600) as bench:
        bench.mood = "slow"
        for _ in range(2):
            bench.rotation.renew_now()
            await bench.clock.advance(2)
        await bench.clock.advance(20)

    assert len(bench.asked) == 3


async def test_a_slow_ca_is_waited_for():
    async with running(3600, "slow") as bench:
        await bench.clock.advance(8.1)

    assert bench.is_valid


async def test_a_certificate_that_starts_in_a_moment_is_held_until_it_does():
    async with running(3600, "ahead") as bench:
        assert bench.pair is None
        await bench.clock.advance(3.1)

    assert bench.is_valid


@pytest.mark.parametrize("step", [3601, 30 * pki.DAY, -121, -30 * pki.DAY])
async def test_a_valid_certificate_is_back_soon_after_a_suspend_or_a_step(step):
    async with running(3600) as bench:
        await bench.clock.advance(0.6)
        bench.clock.step(step)
        assert not bench.is_valid

        await bench.clock.advance(5)

    assert bench.is_valid


EVENTS = st.one_of(
    st.tuples(st.just("mood"), st.sampled_from(["well", "down", "silent", "behind", "slow"])),
    st.tuples(st.just("step"), st.integers(-2 * pki.DAY, 2 * pki.DAY)),
    st.tuples(st.just("wait"), st.integers(1, 40)),
    st.tuples(st.just("renew"), st.none()),
)


@settings(max_examples=60)
@given(st.sampled_from([2, 7, 100, 3600]), st.lists(EVENTS, max_size=8), st.integers(0, 99))
def test_after_any_history_nothing_is_dropped_and_a_well_ca_restores_it(lifetime, events, seed):
    async def play():
        async with running(lifetime, seed=seed) as bench:
            for kind, value in events:
                if kind == "mood":
                    bench.mood = value
                elif kind == "step":
                    bench.clock.step(value)
                elif kind == "renew":
                    bench.rotation.renew_now()
                else:
                    await bench.clock.advance(value)
                assert bench.pair is not None
            bench.mood = "well"
            await bench.clock.advance(5)
            for _ in range(10):
                assert bench.is_valid
                await bench.clock.advance(0.7)
            assert len(bench.asked) <= 8 + 2.5 * bench.clock.elapsed

    asyncio.run(play())
