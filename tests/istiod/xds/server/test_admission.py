import asyncio

import pytest

from meshpass_istiod.xds.server.stream_admission import BURST, LONGEST_WAIT_SECONDS, StreamAdmission
from tests.support.waiting import PATIENCE


class Machine:
    """Its clock moves only as streams arrive, a hundred to the second."""

    def __init__(self, load):
        self.now = 0
        self.admission = StreamAdmission(lambda: self.now, lambda: self.now * load, self._sleep)
        self.streams = []

    async def _sleep(self, _):
        for _ in range(3):  # long enough for a stream to arrive
            await asyncio.sleep(0)

    async def arrive(self):
        self.now += 0.01
        self.streams.append(asyncio.create_task(self.admission.enter()))
        await asyncio.sleep(0)

    async def crowd_until_one_is_in(self):
        """The seconds for which the first stream of the crowd has waited."""
        while len(self.streams) < BURST or not self.streams[BURST - 1].done():
            await self.arrive()
        await asyncio.wait_for(asyncio.gather(*self.streams), PATIENCE)
        return self.now - BURST * 0.01


async def test_a_few_streams_go_straight_in():
    machine = Machine(load=1)

    for _ in range(BURST - 1):
        await machine.arrive()

    assert all(stream.done() for stream in machine.streams)


async def test_a_crowd_waits_until_the_last_of_it_has_arrived():
    machine = Machine(load=1)

    for _ in range(100):
        await machine.arrive()

    assert sum(stream.done() for stream in machine.streams) == BURST - 1
    await asyncio.wait_for(asyncio.gather(*machine.streams), PATIENCE)


async def test_a_crowd_that_never_ends_holds_nobody_for_long():
    waited = await Machine(load=1).crowd_until_one_is_in()

    assert waited == pytest.approx(LONGEST_WAIT_SECONDS, abs=1)


async def test_clients_that_leave_as_fast_as_they_come_are_no_crowd():
    machine = Machine(load=1)
    for _ in range(50):
        await machine.arrive()

    for _ in range(50):
        machine.streams[-1].cancel()
        await asyncio.sleep(0)
        await machine.arrive()

    assert all(stream.done() for stream in machine.streams[:25])
    await asyncio.wait(machine.streams)


async def test_a_crowd_is_not_held_while_there_is_time_to_spare():
    assert await Machine(load=0.2).crowd_until_one_is_in() < 1
