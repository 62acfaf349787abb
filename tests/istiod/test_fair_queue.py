import asyncio

import pytest

from meshpass_istiod.ca.fair_queue import FairQueue
from meshpass_istiod.ca.refusals import RefusalError
from meshpass_istiod.ca.turns import LONGEST_PAUSE_SECONDS, PAUSE_SECONDS, SLICE_SECONDS, Turns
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
def test_owners_take_turns_and_the_longest_line_gives_way(capacity, items, served, refused):
    queue, dropped = filled(capacity, items)

    assert (drained(queue), dropped) == (served, refused)


def test_an_item_that_leaves_frees_its_place_once():
    queue, _ = filled(3, "a1 b1 a2")
    queue.discard("b", "b1")
    queue.discard("b", "b1")

    assert queue.add("c", "c1") is None
    assert drained(queue) == "a1 c1 a2"


class Desk:
    """Each piece of work takes a little over half a slice."""

    def __init__(self, capacity=2000):
        self.clock, self.done = FakeClock(), []
        self.turns = Turns(capacity, self.clock, lambda: self.clock.elapsed)
        self.running = asyncio.create_task(self.turns.run())

    def ask(self, item):
        def work():
            self.clock.elapsed += SLICE_SECONDS * 0.6
            self.done.append(item)
            return item

        return asyncio.create_task(self.turns.in_turn(item[0], work))


async def test_a_flood_is_served_in_slices_and_a_quiet_caller_passes_it():
    desk = Desk()
    flood = [desk.ask(f"a{number}") for number in range(1000)]
    await settle()
    assert desk.done == ["a0", "a1"]  # and the loop is free for discovery

    desk.ask("b")
    await desk.clock.advance(10)

    assert desk.done.index("b") == 3
    assert [task.result() for task in flood] == [f"a{number}" for number in range(1000)]


async def test_arrivals_go_first_but_cannot_stop_the_work():
    desk = Desk()
    desk.ask("a")
    await settle()
    pauses = 0

    while desk.done == ["a"] and pauses < 100:
        desk.ask("b")
        await desk.clock.advance(PAUSE_SECONDS)
        pauses += 1

    assert pauses == pytest.approx(LONGEST_PAUSE_SECONDS / PAUSE_SECONDS, abs=1)


async def test_a_caller_who_has_left_costs_no_work_and_no_place():
    desk = Desk()
    *_, leaving, _ = [desk.ask(item) for item in "abcd"]
    await settle()

    leaving.cancel()
    await settle()
    assert len(desk.turns) == 1

    await desk.clock.advance(1)
    assert desk.done == ["a", "b", "d"]


async def test_the_caller_who_loses_its_place_is_told():
    desk = Desk(capacity=2)
    first, second, quiet = map(desk.ask, ["a1", "a2", "b"])

    with pytest.raises(RefusalError, match="queue is full"):
        await second
    assert (await first, await quiet) == ("a1", "b")


async def test_work_that_fails_fails_only_its_caller():
    desk = Desk()
    failing, other = asyncio.create_task(desk.turns.in_turn("a", lambda: 1 / 0)), desk.ask("b")

    with pytest.raises(ZeroDivisionError):
        await failing
    assert await other == "b"
