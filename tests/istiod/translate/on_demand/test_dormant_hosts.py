"""A real Envoy routes the request that wakes a dormant host as it routes any other."""

import asyncio

from meshpass._internal.xds.type_urls import VIRTUAL_HOST
from meshpass._internal.xds.variants import DELTA
from meshpass_istiod.xds.server.push_stream import Stream
from tests.istiod.translate.on_demand.envoy_model import node_of
from tests.istiod.translate.test_captured_listeners import external
from tests.support import manifests
from tests.support.ports import free_port
from tests.support.simulation import Replica, idle, items_of, writer_to
from tests.support.web import fetch


async def serve(world, objects):
    """Returns an agent, and the queue of its requests, to which the test may add its own."""
    publisher, requests = Replica(objects).publisher, asyncio.Queue()
    await idle()
    agent = world.agent(fake := world.fake(), envoy=True, MESHPASS_ON_DEMAND="false").start()
    served = await asyncio.to_thread(fake.stream)
    stream = Stream(node_of(captured=False), DELTA, publisher, print, print)

    async def write(payload):
        served.responses.put(payload)

    async def carry():
        while True:
            while not served.requests.empty():
                requests.put_nowait(served.requests.get())
            await asyncio.sleep(0.002)

    running = asyncio.gather(stream.run(items_of(requests), writer_to(write)), carry())
    await asyncio.to_thread(agent.ready)
    return agent, requests, running


async def test_a_host_is_woken_time_and_again(world):
    port, site, shadow = free_port(), world.application("site"), world.application("shadow")
    to = {"route": [{"destination": {"host": "site.shop.mesh"}}]}
    routes = [{"match": [{"uri": {"prefix": "/a"}}], "mirror": {"host": "shadow.shop.mesh"}, **to}]
    objects = [
        external("site", port, "HTTP", "127.0.0.1", site.port),
        external("shadow", port, "HTTP", "127.0.0.1", shadow.port),
        manifests.manifest("VirtualService", "site", hosts=["site.shop.mesh"], http=routes),
    ]
    agent, requests, running = await serve(world, objects)
    dropping = {"type_url": VIRTUAL_HOST, "resource_names_unsubscribe": [f"{port}/site.shop.mesh"]}

    for path, status in (("/a1", 200), ("/a2", 200), ("/b", 404), ("/a3", 200)):
        reply = await asyncio.to_thread(fetch, port, path, headers={"host": "site.shop.mesh"})
        assert reply.status == status
        requests.put_nowait(DELTA.request(**dropping))
        await asyncio.to_thread(
            agent.until, lambda: "outbound|" not in agent.admin("/clusters").text
        )

    await asyncio.to_thread(agent.until, lambda: len(shadow.requests) == 3, "the mirrors")
    running.cancel()
