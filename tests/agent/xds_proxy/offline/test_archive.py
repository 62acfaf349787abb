"""The age of the stored configuration, on the injected clock."""

import asyncio
from types import SimpleNamespace

from meshpass._internal.tasks import first_of
from meshpass._internal.xds.type_urls import CLUSTER, LISTENER
from meshpass._internal.xds.variants import DELTA
from meshpass_agent.runtime.heap_trimmer import HeapTrimmer
from meshpass_agent.runtime.store import Store
from meshpass_agent.settings.connection import ConnectionSettings
from meshpass_agent.settings.identity import IdentitySettings
from meshpass_agent.settings.proxy import ProxySettings
from meshpass_agent.xds_proxy.offline.archive import Archive
from tests.support.pki import DAY
from tests.support.waiting import until


def acknowledge(recording, type_url):
    recording.request(DELTA.request(type_url=type_url))
    recording.response(type_url, "1", DELTA.response(type_url=type_url).SerializeToString())
    recording.request(DELTA.request(type_url=type_url, response_nonce="1"))


async def test_a_stream_that_slept_through_a_suspend_does_not_make_the_store_fresh(tmp_path):
    config = SimpleNamespace(
        proxy=ProxySettings(), connection=ConnectionSettings(), identity=IdentitySettings()
    )
    plan = SimpleNamespace(config=config, node=SimpleNamespace(id="web", metadata={}))
    clock = SimpleNamespace(now=lambda: 0)
    archive = Archive(plan, Store(tmp_path / "store"), clock, HeapTrimmer())

    async def scenario():
        with archive.recording() as recording:
            acknowledge(recording, CLUSTER)
            await asyncio.to_thread(until, archive.fresh)
            clock.now = lambda: 2 * DAY
        with archive.recording() as recording:
            acknowledge(recording, LISTENER)
        return await asyncio.to_thread(until, archive.fresh)

    assert await first_of(scenario(), archive.run()) == {LISTENER: 2 * DAY}
