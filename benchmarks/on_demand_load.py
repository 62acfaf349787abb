"""A fleet whose sidecars load on demand, and the figures that only such a fleet has."""

import asyncio
import statistics

from benchmarks.load import ADDITIONS, MOVES, PATIENCE_SECONDS, REST_SECONDS, Fleet, Times
from benchmarks.mesh import address
from benchmarks.on_demand_sidecars import OnDemandSidecar
from benchmarks.sidecars import Sidecar
from meshpass._internal.xds.type_urls import ENDPOINTS, VIRTUAL_HOST

_LOOK_SECONDS = 0.25


class OnDemandFleet(Fleet):
    """A sidecar has joined once it is ready, holds its copy, and has loaded all that it calls."""

    _sidecars: list[OnDemandSidecar]
    ready_seconds = 0.0
    disturbed = 0  # the sidecars that were sent a change to a service that they do not call

    def _sidecar(self, own: int, token: str) -> Sidecar:
        mesh = self._mesh
        hosts = list(map(mesh.host, mesh.callees(own)))
        return OnDemandSidecar(mesh.node(own), token, self._finished.release, hosts)

    async def join(self) -> float:
        await asyncio.sleep(REST_SECONDS)
        for own, sidecar in enumerate(self._sidecars):
            sidecar.await_responses({VIRTUAL_HOST: self._cluster(self._mesh.callees(own)[-1])})
        seconds = await self._time_to_finish(self._connect, len(self._sidecars))
        self.ready_seconds = max(sidecar.ready_at for sidecar in self._sidecars) - self._began_at
        for own, sidecar in enumerate(self._sidecars):
            assert sidecar.holds(ENDPOINTS) == len(self._mesh.callees(own))
        return seconds

    async def move_endpoints(self) -> Times:
        await asyncio.sleep(REST_SECONDS)
        callers = {sidecar for service in range(MOVES) for sidecar in self._callers_of(service)}
        others = {it: it.responses for it in self._sidecars if it not in callers}
        times = await super().move_endpoints()
        self.disturbed += sum(it.responses != before for it, before in others.items())
        return times

    async def add_services(self) -> Times:
        added = range(self._mesh.size, self._mesh.size + ADDITIONS)
        for sidecar in self._sidecars:
            sidecar.await_in_copy(self._cluster(added[-1]))
        callers = {sidecar for service in added for sidecar in self._callers_of(service)}
        others = {it: it.responses for it in self._sidecars if it not in callers}
        times = await super().add_services()
        self.disturbed += sum(it.responses != before for it, before in others.items())
        return times

    async def copies_are_current(self) -> float:
        """Returns the seconds from the last addition until every copy has that service."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not all(sidecar.copied_at for sidecar in self._sidecars):
                await asyncio.sleep(_LOOK_SECONDS)
        return max(sidecar.copied_at for sidecar in self._sidecars) - self._began_at

    @property
    def copy_kilobytes(self) -> float:
        """Returns what each sidecar has been sent for its copy so far."""
        return statistics.mean(sidecar.copy_bytes for sidecar in self._sidecars) / 1000

    async def _add(self, service: int) -> Times:
        """Its callers ask for it at once, so perhaps before istiod has heard of it."""
        mesh, callers = self._mesh, self._callers_of(service)
        self._undo.callback(mesh.remove_service, service)

        def add_and_call() -> None:
            mesh.add_service(service)
            self._tasks += (asyncio.create_task(it.call(mesh.host(service))) for it in callers)

        awaited = {ENDPOINTS: address(service, 0).encode(), VIRTUAL_HOST: self._cluster(service)}
        return self._times(service, await self._time(add_and_call, callers, awaited))

    def _holders(self, service: int) -> list[Sidecar]:
        return self._callers_of(service)

    def _cluster(self, service: int) -> bytes:
        return f"outbound|80||{self._mesh.host(service)}".encode()
