"""When the driver takes a replica for dead."""

from types import SimpleNamespace

from meshpass_istiod.admin import replicas


async def test_silence_counts_only_while_the_api_server_answers(monkeypatch):
    async def read():
        return {"istiod-0": "a report that never changes"}

    async def alive_at(now):
        monkeypatch.setattr(replicas, "time", SimpleNamespace(monotonic=lambda: now))
        return len(await reports())

    reports = replicas.InStatusStore(SimpleNamespace(read=read))

    assert await alive_at(100) == 1
    assert await alive_at(200) == 1  # after an outage
    assert [await alive_at(now) for now in range(201, 215)] == [1] * 12 + [0] * 2
