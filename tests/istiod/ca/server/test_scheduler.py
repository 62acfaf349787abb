import asyncio

import pytest

from meshpass_istiod.ca.server.fair_queue import FairQueue
from meshpass_istiod.ca.server.refusals import RefusalError
from meshpass_istiod.ca.server.signing_scheduler import (
    LONGEST_PAUSE_SECONDS,
    PAUSE_SECONDS,
    SLICE_SECONDS,
    SigningScheduler,
)
from tests.support.clock import FakeClock, settle


def filled(capacity, items):
    """An item's owner is its first letter."""
    queue = FairQueue(capacity)
    dropped = [queue.add(item[0], item) for item in items.split()]
    return queue, " ".join(filter(None, dropped))


def drained(queue):
    return " ".join(queue.take() for _ in range(len(queue)))


@pytest.mark.parametrize(
    ("capacity", "items", "served", "refused"),
    [
        (9, "a1 a2 a3 b1 c1 b2", "a1 b1 c1 a2 b2 a3", ""),
        (3, "a1 a2 a3", "a1 a2 a3", ""),
        (3, "a1 a2 a3 a4", "a1 a2 a3", "a4"),
        (3, "a1 a2 a3 b1 c1", "a1 b1 c1", "a3 a2"),
        (3, "a1 a2 b1 b2", "a1 b1 a2", "b2"),
        (2, "a1 b1 c1", "a1 b1", "c1"),
    ],
)
def test_owners_alternate_and_the_longest_queue_gives_way(capacity, items, served, refused):
    queue, dropped = filled(capacity, items)

    assert (drained(queue), dropped) == (served, refused)


def test_an_item_that_leaves_frees_its_place_once():
    queue, _ = filled(3, "a1 b1 a2")
    queue.discard("b", "b1")
    queue.discard("b", "b1")

    assert queue.add("c", "c1") is None
    assert drained(queue) == "a1 c1 a2"


class Bench:
    """Each piece of work takes `cost` of a slice, and the process is `busy` of the time."""

    def __init__(self, capacity=2000, cost=0.6, busy=1):
        clock = self.clock = FakeClock()
        self.cost, self.done = cost, []
        self.scheduler = SigningScheduler(
            capacity, clock, lambda: clock.elapsed, lambda: clock.elapsed * busy
        )
        self.running = asyncio.create_task(self.scheduler.run())

    def ask(self, item):
        def work():
            self.clock.elapsed += SLICE_SECONDS * self.cost
            self.done.append(item)
            return item

        return asyncio.create_task(self.scheduler.submit(item[0], work))

    async def first_slice(self):
        while not self.done:
            await self.clock.advance(PAUSE_SECONDS)


async def test_a_flood_is_served_in_slices_and_a_quiet_caller_passes_it():
    bench = Bench()
    flood = [bench.ask(f"a{number}") for number in range(1000)]
    await bench.first_slice()
    assert bench.done == ["a0", "a1"]  # and the loop is free for discovery

    bench.ask("b")
    await bench.clock.advance(10)

    assert bench.done.index("b") == 3
    assert [task.result() for task in flood] == [f"a{number}" for number in range(1000)]


@pytest.mark.parametrize(("busy", "share"), [(1, 0.5), (0.3, 1)])
async def test_endless_arrivals_slow_the_work_only_when_there_is_no_time_to_spare(busy, share):
    bench = Bench(cost=0, busy=busy)
    bench.ask("a")
    await settle()
    asked = 0

    while not bench.done and asked < 100:
        bench.ask("a")
        asked += 1
        await bench.clock.advance(PAUSE_SECONDS)

    assert asked == pytest.approx(LONGEST_PAUSE_SECONDS / PAUSE_SECONDS, abs=1)
    assert len(bench.done) == pytest.approx(asked * share, abs=1)


async def test_a_caller_who_has_left_costs_no_work_and_no_place():
    bench = Bench()
    *_, leaving, _ = [bench.ask(item) for item in "abcd"]
    await bench.first_slice()

    leaving.cancel()
    await settle()
    assert len(bench.scheduler) == 1

    await bench.clock.advance(1)
    assert bench.done == ["a", "b", "d"]


async def test_the_caller_who_loses_its_place_is_told():
    bench = Bench(capacity=2)
    first, second, quiet = map(bench.ask, ["a1", "a2", "b"])
    await bench.first_slice()

    with pytest.raises(RefusalError, match="queue is full"):
        await second
    assert (await first, await quiet) == ("a1", "b")


async def test_work_that_fails_fails_only_its_caller():
    bench = Bench()
    failing, other = asyncio.create_task(bench.scheduler.submit("a", lambda: 1 / 0)), bench.ask("b")
    await bench.first_slice()

    with pytest.raises(ZeroDivisionError):
        await failing
    assert await other == "b"
