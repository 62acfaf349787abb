"""istiod builds a scope's copy once, and sends an agent only the shards that it lacks."""

import asyncio
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from meshpass._internal.tasks import first_of
from meshpass._internal.xds import scope_copy
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS
from meshpass_istiod.translate.layers import Entry
from meshpass_istiod.xds.server import scope_copies
from tests.support.waiting import PATIENCE


class Layer:
    def __init__(self, key, count):
        self.key, self.readings = key, 0
        self.bodies = {
            (url, f"{key}{n}"): b"" for n in range(count) for url in (CLUSTER, ENDPOINTS)
        }

    def entries(self):
        self.readings += 1
        for (url, name), body in self.bodies.items():
            yield Entry(name, url, (name,), Resource(name, body, url))


class Agent:
    def __init__(self, mesh, *layers, held=None):
        self._mesh = mesh  # or its streams would be closed
        self.held, self._wake = held or scope_copy.HeldCopy(), asyncio.Event()
        digests = scope_copy.listed_in(self.held.metadata())
        self._subscription = scope_copies.CopySubscription(digests, lambda: layers, self._wake.set)
        mesh.streams.enter_context(mesh.copies.subscribed(self._subscription))

    async def receive(self):
        await asyncio.wait_for(self._wake.wait(), PATIENCE)
        self._wake.clear()
        return [self.held.take(b"".join(parts)) for parts in self._subscription.responses()]


class Mesh:
    def __init__(self):
        self.streams = ExitStack()
        self.copies = scope_copies.ScopeCopies(lambda: asyncio.sleep(0))


@pytest.fixture
def mesh(monkeypatch):
    monkeypatch.setattr(scope_copies, "DELAY_SECONDS", 0)
    return Mesh()


def shards_in(responses):
    return [shard for response in responses for shard in response.shards]


async def test_namespaces_share_one_build_and_a_move_sends_only_itself(mesh):
    shared = Layer("shared", 1000)

    async def scenario():
        agents = [Agent(mesh, Layer(f"own{n}-", 2), shared) for n in range(5)]
        for agent in agents:
            assert len(shards_in(await agent.receive())) == 2 + 8
        assert shared.readings == 1

        shared.bodies[ENDPOINTS, "shared7"] = b"moved"
        mesh.copies.note_change()

        for agent in agents:
            (shard,) = shards_in(await agent.receive())
            assert [entry.body for entry in scope_copy.unpack(shard.entries)] == [b"moved"]
        assert shared.readings == 2

        del shared.bodies[ENDPOINTS, "shared7"]
        mesh.copies.note_change()

        (shard,) = shards_in(await agents[0].receive())
        assert "shared7" not in {entry.name for entry in scope_copy.unpack(shard.entries)}
        assert len(agents[0].held.metadata()[scope_copy.METADATA].split(",")) == 2 + 8

    await first_of(scenario(), mesh.copies.run())


async def test_another_replica_sends_only_the_manifest(mesh):
    first = Agent(mesh, Layer("a", 300))
    await first.receive()
    version = first.held.version

    responses = await Agent(Mesh(), Layer("a", 300), held=first.held).receive()

    assert (shards_in(responses), responses[-1].nonce) == ([], version)


async def test_a_large_copy_comes_in_parts_and_is_whole_only_with_the_last(mesh, monkeypatch):
    monkeypatch.setattr(scope_copies, "RESPONSE_BYTES", 1)

    responses = await Agent(mesh, Layer("a", 300)).receive()

    assert [item.HasField("manifest") for item in responses] == [False, False, False, True]


async def test_a_new_stream_never_gets_a_copy_from_before_a_quiet_change(mesh):
    layer = Layer("a", 2)
    await Agent(mesh, layer).receive()
    del layer.bodies[CLUSTER, "a0"], layer.bodies[ENDPOINTS, "a0"]
    mesh.copies.note_change()

    shards = shards_in(await Agent(mesh, layer).receive())

    assert {entry.name for shard in shards for entry in scope_copy.unpack(shard.entries)} == {"a1"}


@pytest.mark.parametrize(("later", "readings"), [(5, 1), (20, 2)])
async def test_a_new_stream_waits_for_a_large_layer_only_if_that_has_missed_an_old_change(
    mesh, monkeypatch, later, readings
):
    clock = SimpleNamespace(monotonic=lambda: now, perf_counter=time.perf_counter)
    monkeypatch.setattr(scope_copies, "time", clock)
    monkeypatch.setattr(scope_copies, "LARGE_LAYER_ENTRIES", 20)
    layer, now = Layer("a", 10), 0
    await Agent(mesh, layer).receive()
    now = 3600
    layer.bodies[ENDPOINTS, "a0"] = b"moved"
    mesh.copies.note_change()
    now += later
    mesh.copies.note_change()

    await (agent := Agent(mesh, layer)).receive()

    assert (layer.readings, agent.held.is_complete) == (readings, True)
    if readings == 1:
        (shard,) = shards_in(await first_of(agent.receive(), mesh.copies.run()))
        assert [entry.body for entry in scope_copy.unpack(shard.entries)] == [b"moved"]
