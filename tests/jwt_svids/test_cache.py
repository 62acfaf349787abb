"""The agent's cache of JWT-SVIDs."""

import asyncio

import pytest

from meshpass._internal.errors import UnreachableError
from meshpass._internal.jwt_svid import JwtSvid
from meshpass_agent.control_plane.refusal_backoff import RefusedError
from meshpass_agent.identity.jwt_cache import MOST_CACHED, MOST_PENDING, BusyError, JwtCache
from tests.support import pki
from tests.support.clock import FakeClock, settle


class Signer:
    def __init__(self):
        self.clock, self.calls, self.fault, self.answers = FakeClock(), 0, None, asyncio.Event()
        self.cache = JwtCache(self._sign, lambda _: True, self.clock)
        self.answers.set()

    async def _sign(self, spiffe_id, audiences):
        self.calls += 1
        await self.answers.wait()
        if self.fault:
            raise self.fault
        return JwtSvid(str(self.calls), "", "", spiffe_id, audiences, self.clock.now() + 300, {})

    async def get(self, audience="a"):
        return (await self.cache.get(pki.WEB, (str(audience),))).text


async def test_callers_share_a_token_for_half_of_its_life():
    signer = Signer()

    assert await asyncio.gather(*(signer.get() for _ in range(5))) == ["1"] * 5
    signer.clock.step(149)
    assert await signer.get() == "1"
    signer.clock.step(1)
    assert await signer.get() == "2"


async def test_an_outage_leaves_a_token_until_it_expires():
    signer = Signer()
    await signer.get()
    signer.fault = UnreachableError("down")

    signer.clock.step(299.5)
    assert [await signer.get(), await signer.get(), signer.calls] == ["1", "1", 2]
    signer.clock.step(0.5)
    with pytest.raises(UnreachableError):
        await signer.get()


async def test_a_silent_istiod_delays_a_valid_token_only_once():
    signer = Signer()
    await signer.get()
    signer.answers.clear()
    signer.clock.step(200)

    first = asyncio.create_task(signer.get())
    await signer.clock.advance(0.5)

    assert [first.result(), await signer.get()] == ["1", "1"]
    signer.answers.set()
    await settle()
    assert await signer.get() == "2"


async def test_a_refusal_drops_every_token():
    signer = Signer()
    await signer.get("a")
    signer.fault = RefusedError("revoked")

    for audience in ("b", "a"):
        with pytest.raises(RefusedError):
            await signer.get(audience)


async def test_the_least_recently_used_token_goes_first():
    signer = Signer()
    for audience in (*range(MOST_CACHED), 0, "one more"):
        await signer.get(audience)

    assert [await signer.get(0), await signer.get(1)] == ["1", str(MOST_CACHED + 2)]


async def test_calls_in_flight_are_limited():
    signer = Signer()
    signer.answers.clear()
    waiting = asyncio.gather(*map(signer.get, range(MOST_PENDING)))
    await settle()

    with pytest.raises(BusyError):
        await signer.get()
    signer.answers.set()
    await waiting
