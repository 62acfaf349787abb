import asyncio

import pytest

from meshpass_istiod.xds.server import push_budget, reconnect_pacer
from meshpass_istiod.xds.server.push_budget import FEWEST_AT_ONCE, WRITE_SECONDS, PushBudget
from meshpass_istiod.xds.server.push_writer import LARGE_BYTES, PushBudgets, PushWriter
from tests.support.clock import FakeClock, settle

SIZE = 4 * LARGE_BYTES
ROOM = FEWEST_AT_ONCE + 2  # responses of that size


class Peer:
    """A proxy whose host receives only what the test says. It never ACKs."""

    def __init__(self, budgets, size=SIZE, *, has_answered=False, is_newcomer=True):
        self.received, self.was_sent, self.was_reset = 0, False, False
        writer = PushWriter(self._write, self, budgets, "peer", is_newcomer=is_newcomer)
        writer.has_answered = has_answered
        self.task = asyncio.create_task(writer.write([bytes(size)]))

    async def _write(self, _):
        self.was_sent = True

    def delivered(self):
        return None if self.was_reset else self.received

    def reset(self):
        self.was_reset = True


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def budgets(clock):
    return PushBudgets(PushBudget(ROOM * SIZE, clock), PushBudget(ROOM * SIZE, clock))


async def test_a_response_makes_room_when_it_is_received_and_needs_no_ack(clock, budgets):
    *first, last = (Peer(budgets) for _ in range(ROOM + 1))
    await clock.advance(0.5)
    assert all(peer.was_sent for peer in first)
    assert not last.was_sent

    first[0].received = SIZE
    await clock.advance(0.1)

    assert last.was_sent


async def test_small_responses_and_proven_streams_do_not_wait_for_new_ones(budgets):
    crowd = [Peer(budgets) for _ in range(ROOM + 1)]
    others = [Peer(budgets, LARGE_BYTES - 1), Peer(budgets, has_answered=True)]
    await settle()

    assert not crowd[-1].was_sent
    assert all(peer.was_sent for peer in others)


async def test_a_newcomer_passes_streams_that_never_read_and_those_that_return(clock, budgets):
    deaf = [Peer(budgets) for _ in range(100)]
    good = Peer(budgets)
    returned = [Peer(budgets, is_newcomer=False) for _ in range(100)]

    await clock.advance(1.2)

    assert good.was_sent
    assert [peer.was_reset for peer in deaf[: ROOM + 1]] == [True] * ROOM + [False]
    assert deaf[ROOM].was_sent  # the oldest does not starve
    assert sum(peer.was_sent and not peer.was_reset for peer in [*deaf, good, *returned]) == ROOM


async def test_slow_readers_are_kept_and_one_that_stalls_has_its_full_time(clock, budgets):
    stalled, *slow = (Peer(budgets, 100 * SIZE) for _ in range(FEWEST_AT_ONCE + 1))

    for second in range(WRITE_SECONDS + 1):
        assert not stalled.was_reset or second == WRITE_SECONDS
        for peer in slow[:-1]:
            peer.received += LARGE_BYTES // 2
        await clock.advance(0.5)
        for peer in slow[:-1]:
            peer.received += LARGE_BYTES * 3 // 2
        await clock.advance(0.25)
        for peer in slow[:-1]:
            peer.received += LARGE_BYTES
        await clock.advance(0.25)

    assert stalled.was_reset
    assert not any(peer.was_reset for peer in slow)


async def test_a_small_write_has_a_deadline_too(budgets, monkeypatch):
    monkeypatch.setattr(push_budget, "WRITE_SECONDS", 0.01)
    closed, peer = asyncio.Event(), Peer(budgets, 1)
    peer.reset = closed.set

    await PushWriter(lambda _: closed.wait(), peer, budgets, "peer").write([b"small"])

    assert closed.is_set()


def test_only_clients_whose_stream_has_just_ended_are_delayed_and_not_for_good():
    now = [0]
    pacer = reconnect_pacer.ReconnectPacer(lambda: now[0])
    for client in range(300):
        pacer.endings.add(client)

    delays = [pacer.delay_for(client) for client in range(300)]

    assert delays[20] == pytest.approx(1)
    assert max(delays) <= 5
    assert sum(delay > 4.9 for delay in delays) < 50
    assert pacer.delay_for("new") == 0
    now[0] = 2 * reconnect_pacer.WINDOW_SECONDS
    assert pacer.endings[0] == 0


def test_clients_in_a_loop_do_not_delay_one_that_lost_a_single_stream():
    pacer = reconnect_pacer.ReconnectPacer(lambda: 0)
    for client in (*range(300), *range(300), "moved"):
        pacer.endings.add(client)

    assert max(map(pacer.delay_for, range(300))) == pytest.approx(299 / 20)
    assert pacer.delay_for("moved") == 0
