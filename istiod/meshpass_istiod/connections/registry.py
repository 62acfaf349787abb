"""Lists this replica's ADS connections, and ends some so that their clients reconnect."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, NoReturn, Protocol, TypeVar

from meshpass._internal.tls_front import FrontConnection
from meshpass._internal.xds.consumer_report import ConsumerReport
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.type_urls import CONSUMER_REPORT
from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.ledger import Ledger, WorkloadInstance
from meshpass_istiod.serving.metrics import Count

PACE_SECONDS = 0.05  # between two moves, where there is time

_JITTER = 0.1  # as gRPC's own
_CLOSE_SECONDS = 1

MOVES = Count("meshpass_xds_moved_streams", "Streams ended so that they reconnect.", ["reason"])


class EndableStream(Protocol):
    """All that the registry needs of the xDS server's stream."""

    def end(self) -> None: ...


S_co = TypeVar("S_co", bound=EndableStream, covariant=True)


@dataclass(eq=False)
class Connection(Generic[S_co]):
    """One open ADS stream: who holds it, since when, and which trust bundle it has applied."""

    stream: S_co
    kind: str  # "proxy", or "root" for an agent's trust bundle stream, which costs little
    # The keys under which the ledger may have its certificate: see `instances_of`.
    instances: tuple[WorkloadInstance, ...]
    # It is the trust bundle stream of our agent, whose ACK speaks for all its consumers.
    acks_for_consumers: bool = False
    transport: FrontConnection | None = None
    acked_roots: MeshRoots | None = None  # set only if `acks_for_consumers`
    consumers: ConsumerReport = field(default_factory=ConsumerReport)  # likewise
    is_moving: bool = False  # it has been told to end, so it no longer counts as load
    connected_at: float = field(default_factory=time.time)
    opened: float = field(default_factory=time.monotonic)
    age_factor: float = field(default_factory=lambda: random.uniform(1 - _JITTER, 1 + _JITTER))

    @property
    def instance(self) -> WorkloadInstance:
        """The workload behind it. Only an authenticated connection has one."""
        return self.instances[0]

    def acknowledge(self, roots: MeshRoots, ledger: Ledger) -> None:
        """Takes the client's ACK of a trust bundle, and tells the other replicas by the ledger."""
        if self.acks_for_consumers and self.instances and self.acked_roots != roots:
            self.acked_roots = roots
            if roots.wants_compliance:
                ledger.note_answer(self.instance, roots.generation)

    def taking_reports(self, requests: AsyncIterator[Request]) -> AsyncIterator[Request]:
        """Keeps an agent's latest report on its consumers, and passes its other requests on."""

        async def others() -> AsyncIterator[Request]:
            async for request in requests:
                if request.type_url == CONSUMER_REPORT:
                    self.consumers = ConsumerReport.in_request(request)
                else:
                    yield request

        return others() if self.acks_for_consumers else requests


def instances_of(caller: Caller | None, node_id: str) -> tuple[WorkloadInstance, ...]:
    """The caller by its node id, and then by its address, as Istio's agent's CSR has no node id.

    A caller on the plain-text port is not authenticated, and has neither.
    """
    return (caller.instance(node_id), caller.instance()) if caller else ()


class ConnectionRegistry(Generic[S_co]):
    """Every ADS connection that is open at this replica, the oldest first.

    To move a connection is to end its stream gracefully. Its client then reconnects at once, to
    whichever replica the load balancer picks.
    """

    def __init__(self) -> None:
        self._open: dict[Connection[S_co], None] = {}

    def __iter__(self) -> Iterator[Connection[S_co]]:
        return iter(self._open)

    @contextmanager
    def registered(self, connection: Connection[S_co]) -> Iterator[None]:
        self._open[connection] = None
        try:
            yield
        finally:
            del self._open[connection]

    def authenticated(self) -> list[Connection[S_co]]:
        return [item for item in self._open if item.instances]

    def movable(self, kind: str | None = None) -> list[Connection[S_co]]:
        """Those that have not been told to end, the oldest first."""
        return [item for item in self._open if not item.is_moving and kind in (None, item.kind)]

    def counts(self) -> dict[str, int]:
        """This replica's load: how many connections of each kind are staying."""
        return dict(Counter(item.kind for item in self._open if not item.is_moving))

    async def move(
        self, connections: Sequence[Connection[S_co]], reason: str, within: float
    ) -> None:
        """Ends them one by one, in at most `within` seconds."""
        started, pace = time.monotonic(), min(PACE_SECONDS, within / max(len(connections), 1))
        for number, item in enumerate(connections):
            await asyncio.sleep(started + number * pace - time.monotonic())
            if item in self._open and not item.is_moving:
                item.is_moving = True
                MOVES.add(reason)
                item.stream.end()
                if item.transport:  # or a client that keeps it would come back to this replica
                    asyncio.get_running_loop().call_later(_CLOSE_SECONDS, item.transport.close)

    async def move_the_old(self, age: float, may_move: Callable[[], bool]) -> NoReturn:
        """Moves each connection once it is about `age` seconds old."""
        while True:
            await asyncio.sleep(min(age * _JITTER / 2, 1))
            now = time.monotonic()
            due = [item for item in self.movable() if now > item.opened + age * item.age_factor]
            if may_move():
                await self.move(due, "age", within=age * _JITTER)
