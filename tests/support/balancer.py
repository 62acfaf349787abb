"""Does what a Service does: each new connection goes to a ready replica, picked at random."""

import asyncio
import random
import threading
from contextlib import suppress

from tests.support.ports import free_port


class Balancer:
    """It learns of readiness by probes, so a dead replica gets connections for up to `period`.

    To an agent it looks like one istiod.
    """

    def __init__(self, replicas, period=0.3):
        self.replicas, self.ready, self.port = replicas, [], free_port()
        self.address, self.root_pem = f"127.0.0.1:{self.port}", replicas[0].root_pem
        self.token = replicas[0].token
        self.is_probing = True  # while it is not, `ready` stays as it is
        self.pick = random.choice
        self._period = period
        self._closed, listening = threading.Event(), threading.Event()
        self._probe()
        self._threads = [
            threading.Thread(target=self._keep_probing),
            threading.Thread(target=asyncio.run, args=[self._serve(listening)]),
        ]
        for thread in self._threads:
            thread.start()
        assert listening.wait(20)

    def close(self):
        self._closed.set()
        for thread in self._threads:
            thread.join()

    def _probe(self):
        ready = [item for item in self.replicas if item.readiness().status == 200]
        if self.is_probing:
            self.ready = ready

    def _keep_probing(self):
        while not self._closed.wait(self._period):
            self._probe()

    async def _serve(self, listening):
        server = await asyncio.start_server(self._carry, "127.0.0.1", self.port, backlog=2048)
        listening.set()
        await asyncio.to_thread(self._closed.wait)
        server.close()

    async def _carry(self, reader, writer):
        with suppress(OSError, IndexError, asyncio.CancelledError):
            replica = self.pick(self.ready)
            replies, requests = await asyncio.open_connection("127.0.0.1", replica.port)
            await asyncio.gather(copy(reader, requests), copy(replies, writer))
        writer.close()


async def copy(reader, writer):
    try:
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
    finally:
        writer.close()
