"""When a certificate is near its end, and how often that is said."""

import asyncio

import pytest

from meshpass._internal.expiry import ExpiryMonitor, expiries_of
from tests.support import pki
from tests.support.clock import FakeClock
from tests.support.pki import DAY

CA, NOW, HOUR = pki.Authority(), FakeClock().now(), 3600


def certificate(life, left):
    return CA.leaf("a.example", start=NOW + left - life, end=NOW + left).certificate


@pytest.mark.parametrize(
    ("life", "left", "is_near"),
    [
        (HOUR, HOUR / 5, False),
        (HOUR, 300, True),
        (6 * DAY, 2 * DAY, False),
        (90 * DAY, 10 * DAY, False),
        (90 * DAY, 8 * DAY, True),
        (3650 * DAY, 31 * DAY, False),
        (3650 * DAY, 29 * DAY, True),
        (60, 0, True),
    ],
)
def test_near_is_the_last_tenth_of_a_life_and_at_most_30_days(life, left, is_near):
    (expiry,) = expiries_of("gateway", (certificate(life, left),), "in it")

    assert expiry.is_near(NOW) == is_near


def test_only_the_same_name_and_key_make_a_renewal():
    old, key = {"start": NOW - 99 * DAY, "end": NOW}, pki.new_key()
    ended, renewed = (CA.leaf(key=key, **x).certificate for x in (old, old | {"end": NOW + DAY}))

    def ends(*certificates):
        return {item.end for item in expiries_of("root", certificates, "")}

    assert ends(renewed, ended) == {NOW + DAY}
    assert ends(renewed, CA.leaf(**old).certificate) == {NOW, NOW + DAY}


def test_the_warning_comes_each_hour_and_at_the_end(caplog):
    async def scenario():
        clock, chain = FakeClock(), (certificate(90 * DAY, 2.5 * HOUR),)
        monitor = ExpiryMonitor(clock, lambda: expiries_of("gateway", chain, "in it"))
        task = asyncio.create_task(monitor.run())
        await clock.advance(3.75 * HOUR)
        task.cancel()

    asyncio.run(scenario())

    assert ["expired" in line for line in caplog.messages] == [False] * 3 + [True] * 2
