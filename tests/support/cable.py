"""A TCP relay on loopback that a test can unplug."""

import asyncio
import threading
from contextlib import suppress

from tests.support.balancer import copy
from tests.support.ports import free_port


class Cable:
    """While it is unplugged, it resets every connection."""

    def __init__(self, target_port):
        self.port, self._target_port = free_port(), target_port
        self._is_plugged, self._writers = True, set()
        self._closed, listening = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listening)])
        self._thread.start()
        assert listening.wait(20)

    def plug(self):
        self._is_plugged = True

    def unplug(self):
        self._is_plugged = False
        self._loop.call_soon_threadsafe(lambda: [item.transport.abort() for item in self._writers])

    def close(self):
        self._closed.set()
        self._thread.join()

    async def _serve(self, listening):
        self._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(self._carry, "127.0.0.1", self.port)
        listening.set()
        await asyncio.to_thread(self._closed.wait)
        server.close()

    async def _carry(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError, asyncio.CancelledError):
            if self._is_plugged:
                replies, requests = await asyncio.open_connection("127.0.0.1", self._target_port)
                await asyncio.gather(copy(reader, requests), copy(replies, writer))
        self._writers.remove(writer)
        writer.close()
