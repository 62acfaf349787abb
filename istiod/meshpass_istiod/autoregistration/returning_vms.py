"""Waits for the VMs that were registered before this istiod started.

With no cluster their entries were only in memory. A proxy that reconnected first would be told
that their services have no endpoints, and its calls would fail until the VMs reconnected too.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn, Self

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import forever
from meshpass_istiod.ca.ledger import MANY, Ledger, WorkloadInstance
from meshpass_istiod.sources.registry import Registry

log = get_logger("registration")

# An agent retries within 2 s. A VM that has left stays in the ledger until its certificate expires.
_LONGEST_WAIT_SECONDS = 10
_POLL_SECONDS = 0.05


class Vm(NamedTuple):
    """What both the ledger and a stream tell of a VM."""

    namespace: str
    service_account: str
    address: str

    @classmethod
    def of(cls, workload: WorkloadInstance) -> Self:
        """The ledger has a node ID, whose second part is the address, or else the address."""
        parts = workload.instance.split("~")
        return cls(*workload.account, parts[1] if len(parts) > 1 else parts[0])


class ReturningVms:
    """Expects each workload in the ledger that a WorkloadGroup would admit."""

    def __init__(self, ledger: Ledger, registry: Registry, known: Callable[[], set[Vm]]) -> None:
        """`known` gives the VMs that have connected, and whose entries are as they have said."""
        self._ledger, self._registry, self._known = ledger, registry, known
        self.are_back = asyncio.Event()

    async def run(self) -> NoReturn:
        if not self._registry.cluster:
            await self._registry.version.wait_for(bool)  # until then it has no groups
            await self._wait()
        self.are_back.set()
        await forever()

    async def _wait(self) -> None:
        missing: set[Vm] = set()
        try:
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                missing = await self._expected()
                while missing := missing - self._known():
                    await asyncio.sleep(_POLL_SECONDS)
        except TimeoutError:
            log.info("no longer waiting for VMs to reconnect: %d have not", len(missing))

    async def _expected(self) -> set[Vm]:
        if not self._registry.groups:
            return set()
        with suppress(MeshpassError):  # which the ledger's own task reports
            await self._ledger.sync()
        admitted = {
            (key.namespace, group.spec.template.service_account)
            for key, group in self._registry.groups.items()
        }
        return {
            Vm.of(workload)
            for workload, leaf in self._ledger.known.leaves.items()
            if workload.instance != MANY and self._ledger.is_live(workload, leaf)
            if not admitted.isdisjoint([workload.account, (workload.account[0], "")])
        }
