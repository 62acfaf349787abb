"""A push goes ahead of other paced work, but keeps neither it nor the sockets waiting for long."""

import asyncio
import time
from itertools import groupby
from types import SimpleNamespace

import pytest

from meshpass._internal import pacing


@pytest.fixture
def run(monkeypatch):
    """Runs tasks that each use over a slice of CPU time, and gives their order and the gaps."""
    order, cpu = [], SimpleNamespace(used=0.0)
    clock = SimpleNamespace(monotonic=time.monotonic, thread_time=lambda: cpu.used)
    monkeypatch.setattr(pacing, "time", clock)

    async def work(name):
        await pacing.take_turn(is_push=name == "push")
        cpu.used += pacing.SLICE_SECONDS * 1.01
        order.append(name)

    async def run(*names):
        tasks = asyncio.gather(*map(work, names))
        while not tasks.done():
            order.append("sockets")
            await asyncio.sleep(0)
        return [(name, len([*alike])) for name, alike in groupby(order)]

    return run


async def test_a_push_goes_ahead_of_the_line(run):
    found = await run("answer", "join", "join", "push")

    assert found[1:3] == [("answer", 1), ("push", 1)]
    assert sum(count for name, count in found if name == "join") == 2


async def test_after_a_few_slices_pushes_wait_behind_others_and_the_sockets(run):
    found = await run("push", "first call", *["push"] * 20)

    assert [name for name, _ in found[:4]] == ["sockets", "push", "sockets", "first call"]
    assert found[1] == ("push", 5)
    assert sum(count for name, count in found if name == "push") == 21
