"""ADS clients that read slowly, never read or reconnect in a loop, at both replicas."""

import asyncio
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from tests.soak.configuration import LOAD_NAMESPACE
from tests.support import load_clients, xds

KINDS = {  # each with its number at each replica
    "never read": (load_clients.never_reading, 25),
    "read slowly": (partial(load_clients.reading_slowly, bytes_a_second=20_000), 25),
    "freeze": (load_clients.frozen, 25),
    "reconnect in a loop": (load_clients.reconnecting, 3),
}


@contextmanager
def bad_clients(mesh, kind):
    client, count = KINDS[kind]
    token = mesh.cluster.token(LOAD_NAMESPACE, "load")
    tls = ssl.create_default_context(cadata=mesh.published_roots())
    tls.set_alpn_protocols(["h2"])
    targets = [load_clients.Target(replica.port, tls) for replica in mesh.replicas.values()]
    ended = threading.Event()

    def note_open():
        mesh.bad_connections += 1

    async def keep_calling(target, number):
        name = f"sidecar~10.3.0.{number + 1}~load-{number}.{LOAD_NAMESPACE}~-"
        node = xds.node(name, NAMESPACE=LOAD_NAMESPACE)
        while True:
            await client(target, token, node, on_open=note_open)
            await asyncio.sleep(1)

    async def call_until_ended():
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(keep_calling(it, n)) for it in targets for n in range(count)]
            await asyncio.to_thread(ended.wait)
            for task in tasks:
                task.cancel()

    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(mesh.hub.call, lambda: asyncio.run(call_until_ended()))
        try:
            yield None
        finally:
            ended.set()
        job.result()
