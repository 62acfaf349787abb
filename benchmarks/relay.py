"""The agent's memory while it relays large messages, and while either side stalls in a flood."""

import time

from benchmarks.report import Row
from benchmarks.usage import resident_mb
from meshpass._internal.files import MIB
from meshpass._internal.xds.type_urls import CLUSTER
from tests.support.world import World

STALL_SECONDS, SETTLE_SECONDS = 60, 3
FLOOD = 400  # messages of 1 MiB, each way


def measure(world: World) -> list[Row]:
    fake = world.fake()
    agent = world.agent(fake).start().ready()
    client = agent.ads()
    client.subscribe(CLUSTER)
    server = fake.stream()
    server.receive()
    time.sleep(SETTLE_SECONDS)
    idle = resident_mb(agent.pid)

    started = time.monotonic()
    client.send(type_url=CLUSTER, response_nonce="x" * (63 * MIB))
    server.receive()
    server.respond(CLUSTER, {"large": bytes(63 * MIB)})
    client.receive()
    seconds, peak = time.monotonic() - started, resident_mb(agent.pid, "VmHWM")
    time.sleep(SETTLE_SECONDS)
    after_large = resident_mb(agent.pid)

    client = agent.ads(reading=False)
    client.subscribe(CLUSTER)
    server = fake.stream()
    server.respond(CLUSTER)
    server.reading.clear()
    for _ in range(FLOOD):
        server.respond(CLUSTER, {"flood": bytes(MIB)})
        client.send(type_url=CLUSTER, response_nonce="x" * MIB)
    time.sleep(STALL_SECONDS)
    stalled = resident_mb(agent.pid)
    server.reading.set()
    client.start_reading()
    for _ in range(FLOOD + 1):
        server.receive()
        client.receive(ack=False)
    time.sleep(SETTLE_SECONDS)

    return [
        Row("63 MiB up and 63 MiB down", "s", seconds),
        Row("growth at their peak", "MB", peak - idle),
        Row("growth 3 s later", "MB", after_large - idle, most=5),
        Row("growth with both sides stalled for 60 s", "MB", stalled - idle, most=20),
        Row("growth once the flood has passed", "MB", resident_mb(agent.pid) - idle, most=5),
    ]
