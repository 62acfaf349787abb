"""The longest that one input keeps istiod's event loop from its sockets, and what a change costs.

Discovery runs in this process, on an API server in memory. Times are CPU time, so a busy machine
changes them little.
"""

import asyncio
import gc
import json
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import uvloop

from benchmarks.report import Row
from meshpass._internal.log_output import LogOutput
from meshpass_istiod.admin.status.detail import detail_of
from meshpass_istiod.app.server import _GC_THRESHOLDS
from meshpass_istiod.inject.admission import reviewing
from meshpass_istiod.inject.validator import validate
from tests.support import costly, manifests
from tests.support.listed_mesh import ListedMesh, MemoryApi, address, endpoints, pod, service
from tests.support.programs import save
from tests.support.world import World

SERVICES, NAMESPACES, PODS_EACH = 5000, 50, 3
_MOST_MS = 1000
_CHANGES = 20
# Each kind of input just within its budget, and far over it.
_INPUTS: dict[str, list[Callable[[], Any]]] = {
    "costly regexes": [
        partial(costly.regexes, 60),
        partial(costly.regexes, 60, "a{0,1000}" * 6),
        partial(costly.regexes, 1, "(?i)" + r"[\pL\pN]" * 1000),
        partial(costly.regexes, 2000, "/[a-z]+"),
    ],
    "CEL expressions": [partial(costly.expressions, 700)],
    "inline JWKS": [partial(costly.key_sets, 20), partial(costly.key_sets, 200)],
    "path templates": [partial(costly.templates, 12_000)],
    "namespace patterns": [partial(costly.namespaces, 1250), partial(costly.namespaces, 49_000)],
    "IP blocks": [partial(costly.blocks, 12_000), partial(costly.blocks, 49_000)],
    "routes": [
        partial(costly.routes, 5000, 20),
        partial(costly.routes, 5000, 5000),
        partial(costly.routes, 7000, 60_000),
    ],
    "subsets": [partial(costly.subsets, 1000), partial(costly.subsets, 12_000)],
    "a ServiceEntry": [
        partial(costly.entry, 10_000),
        partial(costly.entry, 10, 1000),
        partial(costly.entry, 1, 1, 20_000),
        partial(costly.entry, 1000, 1000),
        partial(costly.entry, 1000, 1000, location="MESH_INTERNAL"),
        partial(costly.entry, 60_000, location="MESH_INTERNAL"),
    ],
    "unknown fields": [partial(costly.unknown_fields, 45_000)],
    "a 3 MB object": [partial(costly.empty_lists, 1_000_000)],
}


def measure(world: World) -> list[Row]:
    reader, writer = os.pipe()  # which nobody reads
    logging.basicConfig(handlers=[LogOutput(writer)], force=True)
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        return uvloop.run(_of_inputs(world.new_folder("config"))) + uvloop.run(_at_scale())
    finally:
        gc.set_threshold(*thresholds)
        logging.basicConfig(force=True)
        os.close(reader)


async def _stall(what: str, work: Awaitable[object]) -> Row:
    """The process's time counts, because another thread may hold the interpreter's lock."""
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        before = time.process_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.process_time() - before)
    task.result()
    return Row(f"stall: {what}", "ms", longest * 1000, most=_MOST_MS)


def _objects(services: int, namespaces: list[str]) -> Iterator[Any]:
    for number in range(services):
        name, namespace = f"s{number}", namespaces[number % len(namespaces)]
        pods = {address(number * PODS_EACH + n): f"{name}-{n}" for n in range(PODS_EACH)}
        yield service(name, namespace, address(1_000_000 + number))
        yield endpoints(name, namespace, pods)
        yield from (pod(item, namespace, ip, name, app=name) for ip, item in pods.items())


async def _of_inputs(folder: Path) -> list[Row]:
    mesh = await ListedMesh(MemoryApi(_objects(10, ["shop"])), folder).start()
    mesh.connect("s0-0", "shop", address(0), "s0")
    await mesh.settle()
    rows = []
    for what, makers in _INPUTS.items():
        found = []
        for item in (make() for make in makers):
            found.append(await _stall(what, _review(item)))
            found.append(await _stall(what, mesh.apply(item)))
            found.append(await _stall(what, mesh.apply(item, event="DELETED")))
        rows.append(max(found))
    save(folder / "large.json", json.dumps(costly.empty_lists(250_000)))
    rows.append(await _stall("a dense 1 MB file", _until(lambda: mesh.registry.diagnostics())))
    rows.append(await _stall("a log pipe that nobody reads", _log(100_000)))
    return rows


def _review(item: Any) -> Awaitable[object]:
    """An update, as the webhook then reads an invalid object twice."""
    request = {"uid": "1", "object": item, "oldObject": item}
    body = json.dumps({"apiVersion": "admission.k8s.io/v1", "request": request}).encode()

    async def chunks() -> AsyncIterator[bytes]:
        yield body

    content = SimpleNamespace(iter_any=chunks)
    call: Any = SimpleNamespace(content_type="application/json", content=content)
    return reviewing(validate)(call)


async def _until(holds: Callable[[], object]) -> None:
    while not holds():
        await asyncio.sleep(0.05)


async def _log(lines: int) -> None:
    for number in range(lines):
        logging.getLogger("benchmark").warning("line %d of many that fill the pipe", number)
        if number % 100 == 0:
            await asyncio.sleep(0)


async def _at_scale() -> list[Row]:
    namespaces = [f"shop{number}" for number in range(NAMESPACES)]
    mesh = ListedMesh(MemoryApi(_objects(SERVICES, namespaces)))
    rows = [await _stall(f"the first list of {SERVICES:,} services", mesh.start())]
    members = {address(2_000_000 + n): f"db-{n}" for n in range(_CHANGES + PODS_EACH)}
    await mesh.apply(
        service("db", "shop0", protocol="tcp", port=5432),
        *(pod(name, "shop0", ip, "db", app="db") for ip, name in members.items()),
    )
    for number, namespace in enumerate(namespaces):
        mesh.connect(f"s{number}-0", namespace, address(number * PODS_EACH), f"s{number}")
    rows.append(await _stall(f"the first views of {NAMESPACES} namespaces", mesh.settle()))
    added = service("new", "shop0", address(3_000_000))
    rows.append(await _stall("a new Service, for all those views", mesh.apply(added)))
    strict = manifests.mtls("STRICT", namespace="istio-system")
    rows.append(await _stall("a mesh-wide PeerAuthentication", mesh.apply(strict)))
    mesh.revoked.set(mesh.revoked.value.followed_by({"spiffe://cluster.local/ns/a/sa/b": ""}, 0))
    rows.append(await _stall("a revocation", mesh.settle()))
    rows.append(await _stall("one proxy's detailed status", _status(mesh)))
    rows.append(await _stall("a full garbage collection", _collect()))

    listed = list(members.items())
    moves = [
        endpoints("db", "shop0", dict(listed[n : n + PODS_EACH]), "tcp", 5432)
        for n in range(_CHANGES + 1)
    ]
    await mesh.apply(moves.pop(0))
    rows += await _cost("a headless Service's move", mesh, moves, most_wakes=NAMESPACES)
    jobs = [pod(f"job{n}", "shop0", address(4_000_000 + n), sidecar=False) for n in range(_CHANGES)]
    return rows + await _cost("a pod outside the mesh", mesh, jobs, most_wakes=0)


async def _status(mesh: ListedMesh) -> None:
    assert mesh.publisher.snapshot
    detail_of(mesh.sidecars[0].stream.served, mesh.registry.catalog)
    _ = mesh.publisher.snapshot.losses


async def _collect() -> None:
    gc.collect()


async def _cost(what: str, mesh: ListedMesh, changes: list[Any], most_wakes: int) -> list[Row]:
    wakes, started = sum(item.wakes for item in mesh.sidecars), time.thread_time()
    for item in changes:
        await mesh.apply(item)
    used = time.thread_time() - started
    wakes = sum(item.wakes for item in mesh.sidecars) - wakes
    return [
        Row(f"{what}: CPU", "ms", used * 1000 / len(changes)),
        Row(f"{what}: woken", "streams", wakes / len(changes), most=most_wakes),
    ]
