"""A real Envoy loses the virtual host that is dropped, and asks for it again."""

import asyncio

from meshpass._internal.xds.on_demand import names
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


def drop(requests, port, host):
    """As the agent does."""
    unused = [names.loaded_host(port, host)]
    requests.put_nowait(DELTA.request(type_url=VIRTUAL_HOST, resource_names_unsubscribe=unused))


async def test_a_host_is_dropped_and_loaded_time_and_again(world):
    port, site, shadow = free_port(), world.application("site"), world.application("shadow")
    to = {"route": [{"destination": {"host": "site.shop.mesh"}}]}
    routes = [{"match": [{"uri": {"prefix": "/a"}}], "mirror": {"host": "shadow.shop.mesh"}, **to}]
    objects = [
        external("site", port, "HTTP", "127.0.0.1", site.port),
        external("shadow", port, "HTTP", "127.0.0.1", shadow.port),
        manifests.manifest("VirtualService", "site", hosts=["site.shop.mesh"], http=routes),
    ]
    agent, requests, running = await serve(world, objects)

    async def status_of(path):
        return (
            await asyncio.to_thread(fetch, port, path, headers={"host": "site.shop.mesh"})
        ).status

    def is_gone():
        pages = "/clusters", "/config_dump?resource=dynamic_route_configs"
        return not any("shop.mesh" in agent.admin(page).text for page in pages)

    for paths in (["/a1"], ["/b", "/b", "/a2"], ["/a3", "/b"]):
        assert [await status_of(x) for x in paths] == [404 if x == "/b" else 200 for x in paths]
        drop(requests, port, "site.shop.mesh")
        await asyncio.to_thread(agent.until, is_gone)

    await asyncio.to_thread(agent.until, lambda: len(shadow.requests) == 3, "the mirrors")
    running.cancel()


async def test_no_request_fails_while_hosts_are_being_dropped(world):
    port, site = free_port(), world.application("site")
    services = [external(f"s{n}", port, "HTTP", "127.0.0.1", site.port) for n in range(4)]
    _, requests, running = await serve(world, services)

    async def call_and_drop(host):
        for _ in range(40):
            assert (await asyncio.to_thread(fetch, port, headers={"host": host})).status == 200
            drop(requests, port, host)

    await asyncio.gather(*(call_and_drop(f"s{n}.shop.mesh") for n in range(4)))
    running.cancel()
