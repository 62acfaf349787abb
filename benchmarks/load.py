"""Simulated sidecars under one istiod, and how long each kind of change takes to reach them."""

import asyncio
import gc
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

import grpc

from benchmarks.mesh import ENDPOINTS_EACH, Mesh, address
from benchmarks.sidecars import AckDelay, Sidecar
from meshpass._internal.xds.type_urls import ENDPOINTS, FILTERS, LISTENER, ROUTES
from tests.support.cluster import ClusterIstiod
from tests.support.manifests import manifest
from tests.support.upstream_cluster import UpstreamClusterIstiod

MOVES, ADDITIONS = 7, 3
REST_SECONDS, PATIENCE_SECONDS = 1.5, 600
_MOST_UNPACED, _DIALS_EACH_SECOND = 1000, 50
_ROUTES_HEAD_START = 0.2  # longer than Istio's debounce, which would merge the two changes


class Times(NamedTuple):
    """The seconds until a change to a service has reached the last of two sets of sidecars."""

    callers: float
    everyone: float  # that it is sent to


def _medians(runs: Sequence[Times]) -> Times:
    return Times(*map(statistics.median, zip(*runs, strict=True)))


@asynccontextmanager
async def fleet_under(
    istiod: ClusterIstiod, mesh: Mesh, count: int, kind: "type[Fleet] | None" = None
) -> AsyncIterator["Fleet"]:
    """The first `count` services have a sidecar each. Afterwards the mesh is as it was."""
    for service in range(MOVES):
        mesh.create_pods(service, ENDPOINTS_EACH + 1)
    for service in range(mesh.size, mesh.size + ADDITIONS):
        mesh.create_pods(service)
    async with AsyncExitStack() as undo:
        gc.disable()  # the load must not pause
        undo.callback(gc.enable)
        istiod.start().until(lambda: istiod.readiness().status == 200, within=PATIENCE_SECONDS)
        fleet = (kind or Fleet)(istiod, mesh, count, undo)
        try:
            yield fleet
        finally:
            await fleet.leave()
            istiod.stop()


class Fleet:
    """Sidecars that load everything.

    Each time is in seconds, until the last sidecar that the change concerns has it.
    """

    def __init__(self, istiod: ClusterIstiod, mesh: Mesh, count: int, undo: AsyncExitStack) -> None:
        self.istiod = istiod
        self._credentials = grpc.ssl_channel_credentials(istiod.root_pem)
        self._mesh, self._undo = mesh, undo
        self._finished = asyncio.Semaphore(0)
        self._is_ours = not isinstance(istiod, UpstreamClusterIstiod)
        self._sidecars = [self._sidecar(*pair) for pair in enumerate(mesh.tokens(count))]
        self._callers: dict[int, list[Sidecar]] = defaultdict(list)
        for own, sidecar in enumerate(self._sidecars):
            for service in mesh.callees(own):
                self._callers[service].append(sidecar)
        self._tasks: list[asyncio.Task[None]] = []
        self._began_at = self._next_dial_at = 0.0
        self._failure: Exception | None = None

    def _sidecar(self, own: int, token: str) -> Sidecar:
        return Sidecar(self._mesh.node(own), token, self._finished.release, has_slots=self._is_ours)

    async def join(self) -> float:
        seconds = await self._time(self._connect, self._sidecars)
        seen = sum(self._mesh.sees(0, service) for service in range(self._mesh.size))
        assert all(sidecar.holds(ENDPOINTS) >= seen for sidecar in self._sidecars)
        return seconds

    def _connect(self) -> None:
        self._tasks += (asyncio.create_task(self._run(sidecar)) for sidecar in self._sidecars)

    async def _run(self, sidecar: Sidecar) -> None:
        """A sidecar that fails ends the wait, which would otherwise last for minutes."""
        try:
            await sidecar.run(self.istiod.address, self._credentials, self._pace_dial)
        except Exception as error:
            self._failure = error
            self._finished.release()

    async def _pace_dial(self) -> None:
        """With thousands of dials at once, this process would miss its own deadlines."""
        if len(self._sidecars) > _MOST_UNPACED:
            now = time.monotonic()
            self._next_dial_at = max(self._next_dial_at + 1 / _DIALS_EACH_SECOND, now)
            await asyncio.sleep(self._next_dial_at - now)

    async def leave(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def move_endpoints(self) -> Times:
        return _medians([await self._move(service) for service in range(MOVES)])

    async def add_services(self) -> Times:
        first = self._mesh.size
        return _medians([await self._add(n) for n in range(first, first + ADDITIONS)])

    async def change_routes(self) -> float:
        """Needs the mesh's rules."""
        return statistics.median([await self._reroute(service) for service in range(ADDITIONS)])

    def ack_after(self, delay: AckDelay) -> None:
        for sidecar in self._sidecars:
            sidecar.ack_delay = delay

    @property
    def reconnects(self) -> int:
        return sum(sidecar.streams - 1 for sidecar in self._sidecars)

    async def add_route(self, service: int) -> float:
        routes = self._mesh.routes(service, f"/new-{service}")
        self._undo.callback(self._mesh.cluster.delete, routes)
        awaited = {ROUTES: f"/new-{service}".encode()}
        return await self._time(lambda: self._mesh.create(routes), self._sidecars, awaited)

    async def move_behind_a_route(self, service: int, routed: int) -> float:
        """The endpoint moves just after a route of another service has begun to go out."""
        await asyncio.sleep(REST_SECONDS)
        self._mesh.create(routes := self._mesh.routes(routed))
        self._undo.callback(self._mesh.cluster.delete, routes)
        return (await self._move(service, rest=_ROUTES_HEAD_START)).everyone

    async def add_policy(self) -> float:
        rules = [{"to": [{"operation": {"ports": ["1"]}}]}]
        policy = manifest("AuthorizationPolicy", "lockdown", action="DENY", rules=rules)
        self._undo.callback(self._mesh.cluster.delete, policy)
        awaited = {FILTERS if self._is_ours else LISTENER: b"lockdown"}
        concerned = self._whose(self._mesh.are_neighbours, 0)
        return await self._time(lambda: self._mesh.create(policy), concerned, awaited)

    async def restart(self, *, forgetting: bool = False) -> float:
        """Sidecars that forget what they hold must be sent all of it again."""

        def begin() -> None:
            self.istiod.kill()
            for sidecar in self._sidecars if forgetting else ():
                sidecar.forget()
            self.istiod.start()

        return await self._time(begin, self._sidecars)

    async def kilobytes_for_each(self) -> float:
        """That the last change cost."""
        await asyncio.sleep(REST_SECONDS)
        return statistics.mean(sidecar.bytes_received for sidecar in self._sidecars) / 1000

    async def _move(self, service: int, rest: float = REST_SECONDS) -> Times:
        mesh, moved = self._mesh, (*range(ENDPOINTS_EACH - 1), ENDPOINTS_EACH)
        self._undo.callback(mesh.set_endpoints, service, range(ENDPOINTS_EACH))
        awaited = {ENDPOINTS: address(service, ENDPOINTS_EACH).encode()}
        seconds = await self._time(
            lambda: mesh.set_endpoints(service, moved), self._holders(service), awaited, rest
        )
        return self._times(service, seconds)

    async def _add(self, service: int) -> Times:
        mesh = self._mesh
        self._undo.callback(mesh.remove_service, service)
        awaited = {ENDPOINTS: address(service, 0).encode(), ROUTES: mesh.host(service).encode()}
        seconds = await self._time(
            lambda: mesh.add_service(service), self._holders(service), awaited
        )
        return self._times(service, seconds)

    def _holders(self, service: int) -> list[Sidecar]:
        return self._whose(self._mesh.sees, service)

    def _callers_of(self, service: int) -> list[Sidecar]:
        """An added service is called by the callers of one of the first."""
        return self._callers[service % self._mesh.size]

    def _times(self, service: int, seconds: float) -> Times:
        """A fleet that is smaller than its mesh may have no caller of a service."""
        ends = (sidecar.done_at - self._began_at for sidecar in self._callers_of(service))
        return Times(max(ends, default=seconds), seconds)

    async def _reroute(self, service: int) -> float:
        mesh, changed = self._mesh, self._mesh.routes(service, "/changed")
        self._undo.callback(mesh.cluster.apply, mesh.routes(service))
        concerned = self._whose(mesh.sees, service)
        return await self._time(
            lambda: mesh.cluster.apply(changed), concerned, {ROUTES: b"/changed"}
        )

    def _whose(self, relates: Callable[[int, int], bool], service: int) -> list[Sidecar]:
        return [item for own, item in enumerate(self._sidecars) if relates(own, service)]

    async def _time(
        self,
        begin: Callable[[], object],
        concerned: list[Sidecar],
        awaited: dict[str, bytes] | None = None,
        rest: float = REST_SECONDS,
    ) -> float:
        await asyncio.sleep(rest)
        for sidecar in concerned:
            sidecar.await_responses(awaited)
        return await self._time_to_finish(begin, len(concerned))

    async def _time_to_finish(self, begin: Callable[[], object], count: int) -> float:
        self._began_at = time.monotonic()
        begin()
        async with asyncio.timeout(PATIENCE_SECONDS):
            for _ in range(count):
                await self._finished.acquire()
                if self._failure:
                    raise self._failure
        return time.monotonic() - self._began_at
