"""A good sidecar's join, and istiod's memory, beside clients that never read or never stay."""

import asyncio
import multiprocessing
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address
from multiprocessing.synchronize import Event
from types import SimpleNamespace
from typing import Any, NamedTuple

import grpc
import uvloop

from benchmarks.pod import idle_services
from benchmarks.report import Row
from benchmarks.sidecars import Sidecar
from benchmarks.usage import resident_mb
from tests.support import load_clients, xds
from tests.support.programs import Istiod
from tests.support.world import World

SERVICES, JOINS = 600, 8
MOST_JOIN_SECONDS, MOST_GROWTH_MB = 2, 150
_FIRST_ADDRESS = IPv4Address("127.1.0.1")
_REST_SECONDS, _PATIENCE_SECONDS = 1, 10


class Load(NamedTuple):
    title: str
    client: Callable[..., Coroutine[Any, Any, None]]
    connections: int
    identities: int = 1  # the first is the good sidecar's own
    is_refused: bool = False
    shares_address: bool = False  # with the good sidecar, as behind one NAT


LOADS = (
    Load("1,000 never read", load_clients.never_reading, 1000),
    Load("2,000 never read", load_clients.never_reading, 2000),
    Load("2,000 never read, each its own identity", load_clients.never_reading, 2000, 2000),
    Load(
        "2,000 never read, on 20 connections", partial(load_clients.never_reading, streams=100), 20
    ),
    Load("2,000 leave their sockets unread", load_clients.frozen, 2000),
    Load("300 reconnect at each answer", load_clients.reconnecting, 300),
    Load("300 reconnect without waiting", partial(load_clients.reconnecting, waits=False), 300),
    Load("300 reconnect at each refusal", load_clients.reconnecting, 300, is_refused=True),
    Load(
        "300 reconnect at each answer, from its address",
        load_clients.reconnecting,
        300,
        shares_address=True,
    ),
)


def measure(world: World) -> list[Row]:
    return [row for load in LOADS for row in _rows(world, load)]


def _rows(world: World, load: Load) -> list[Row]:
    istiod = world.istiod()
    istiod.apply(*idle_services()[:SERVICES])
    istiod.start().ready()
    asyncio.run(_join(istiod, "first"))
    before = resident_mb(istiod.pid)
    tokens = [istiod.token(account=f"web{number or ''}") for number in range(load.identities)]
    server = SimpleNamespace(port=istiod.port, root_pem=istiod.root_pem)
    spawn = multiprocessing.get_context("spawn")  # so that the load cannot delay the good sidecar
    opened = spawn.Event()
    clients = spawn.Process(target=_run_clients, args=(load, server, tokens, opened))
    clients.start()
    try:
        assert opened.wait(120), "the clients did not all connect"
        joins = [asyncio.run(_join(istiod, f"good-{number}")) for number in range(JOINS)]
        growth = resident_mb(istiod.pid, "VmHWM") - before
    finally:
        clients.kill()
        clients.join()
    istiod.stop()
    return [
        Row(load.title, "log lines", len(istiod.log.splitlines())),
        Row(f"  the slowest of {JOINS} joins", "s", max(joins), most=MOST_JOIN_SECONDS),
        Row("  istiod's growth, at its peak", "MB", growth, most=MOST_GROWTH_MB),
    ]


async def _join(istiod: Istiod, name: str) -> float:
    await asyncio.sleep(_REST_SECONDS)
    joined = asyncio.Event()
    sidecar = Sidecar(_node(name), istiod.token(), joined.set, has_slots=True)
    sidecar.await_responses()
    started = time.monotonic()
    credentials = grpc.ssl_channel_credentials(istiod.root_pem)
    running = asyncio.create_task(sidecar.run(istiod.address, credentials))
    with suppress(TimeoutError):
        await asyncio.wait_for(joined.wait(), _PATIENCE_SECONDS)
    seconds = time.monotonic() - started
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    return seconds


def _run_clients(load: Load, server: object, tokens: list[str], opened: Event) -> None:
    target, open_clients = load_clients.Target.of(server), set()

    def note_open(number: int) -> None:
        open_clients.add(number)
        if len(open_clients) == load.connections:
            opened.set()

    async def client(number: int) -> None:
        """One that istiod cuts off comes back, so the load never lessens."""
        token = "refused" if load.is_refused else tokens[number % len(tokens)]
        node, on_open = _node(f"load-{number}"), partial(note_open, number)
        own = target._replace(source=str(_FIRST_ADDRESS + number))
        while True:
            await load.client(target if load.shares_address else own, token, node, on_open=on_open)

    async def run_all() -> None:
        await asyncio.gather(*map(client, range(load.connections)))

    uvloop.run(run_all())


def _node(name: str) -> dict[str, object]:
    return dict(xds.node(f"sidecar~10.1.0.1~{name}.shop~shop.svc.cluster.local"))
