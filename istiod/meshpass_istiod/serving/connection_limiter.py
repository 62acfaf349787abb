"""Bounds the connections of one port.

No address has a limit of its own, because many VMs may share one behind a NAT. A connection is
anonymous until a call on it is authenticated. When the port is full, the address with the most
anonymous connections loses its oldest, so that idle callers cannot keep a new one out.

A connection that still waits for its turn costs little, and counts only towards the port's total.
Were it closed sooner, its client would come straight back, and accepting would take all the time.
"""

import asyncio
import socket
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from meshpass._internal.addresses import ip_of
from meshpass._internal.pipes import Carry
from meshpass_istiod.serving import limits
from meshpass_istiod.serving.handshake_scheduler import HandshakeScheduler
from meshpass_istiod.serving.limits import Limits, report_hit

# The kernel closes a connection whose peer takes none of what is written to it for this long.
UNREAD_SECONDS = 60


@dataclass(eq=False, slots=True)
class _Held:
    connection: socket.socket
    address: str
    task: asyncio.Task[None]
    deadline: asyncio.TimerHandle | None = None
    identity: object = None


class _Pool:
    """Connections by address, the oldest first."""

    def __init__(self) -> None:
        self.count = 0
        self._by_address: dict[str, dict[_Held, None]] = {}

    def __contains__(self, held: _Held) -> bool:
        return held in self._by_address.get(held.address, ())

    def add(self, held: _Held) -> None:
        self._by_address.setdefault(held.address, {})[held] = None
        self.count += 1

    def remove(self, held: _Held) -> None:
        del self._by_address[held.address][held]
        if not self._by_address[held.address]:
            del self._by_address[held.address]
        self.count -= 1

    def of_busiest_address(self) -> Collection[_Held]:
        return max(self._by_address.values(), key=len, default={})


class ConnectionLimiter:
    """Counts a port's connections in all, by identity and while they are anonymous."""

    def __init__(self, most: Limits, *, expects_authentication: bool) -> None:
        self.most = most
        self._expects_authentication = expects_authentication
        self._held: dict[socket.socket, _Held] = {}
        self._waiting, self._anonymous = _Pool(), _Pool()
        self.handshakes = HandshakeScheduler()
        self._identities: Counter[object] = Counter()

    def limiting(self, carry: Carry) -> Carry:
        return partial(self._carry, carry)

    def authenticate(self, connection: socket.socket, identity: object) -> str | None:
        """Counts it as that identity's, or returns why not. The plain-text port has no identity."""
        if (held := self._held.get(connection)) and held in self._anonymous:
            if identity and self._identities[identity] >= self.most.per_identity:
                reason = (
                    f"{identity} has {self.most.per_identity} connections, which is the limit: "
                    "see MESHPASS_MAX_CONNECTIONS_PER_IDENTITY"
                )
                report_hit("identity_connections", held.address, reason)
                return reason
            self._anonymous.remove(held)
            if held.deadline:
                held.deadline.cancel()
                held.deadline = None
            held.identity = identity
            self._identities[identity] += 1
        return None

    async def _carry(self, carry: Carry, connection: socket.socket) -> None:
        address = _prepare(connection)
        if not self._make_room(address):
            connection.close()
            return
        task = asyncio.current_task()
        assert task
        self._held[connection] = held = _Held(connection, address, task)
        self._waiting.add(held)
        if self._expects_authentication:
            seconds = limits.UNAUTHENTICATED_SECONDS
            late = f"no call on its connection was authenticated in {seconds} s"
            held.deadline = task.get_loop().call_later(
                seconds, self._drop, held, "unauthenticated_time", late
            )
        try:
            with ExitStack() as unless_started:
                unless_started.callback(connection.close)
                if not await self.handshakes.until_turn(connection, address):
                    return
                unless_started.pop_all()
            self._start(held)
            await carry(connection)
        finally:
            self._forget(held)

    def _make_room(self, newcomer: str) -> bool:
        if len(self._held) < self.most.in_all:
            return True
        reason = f"the port has {len(self._held)} connections, which is the limit"
        pools = (self._anonymous, self._waiting)
        if not (busiest := max((pool.of_busiest_address() for pool in pools), key=len)):
            report_hit("connections", newcomer, f"{reason}: see MESHPASS_MAX_CONNECTIONS")
            return False
        self._drop(next(iter(busiest)), "connections", reason)
        return True

    def _start(self, held: _Held) -> None:
        if (count := self._anonymous.count) >= limits.UNAUTHENTICATED_CONNECTIONS:
            oldest = next(iter(self._anonymous.of_busiest_address()))
            reason = f"the port has {count} unauthenticated connections, which is the limit"
            self._drop(oldest, "unauthenticated_connections", reason)
        self._waiting.remove(held)
        self._anonymous.add(held)

    def _drop(self, held: _Held, limit: str, reason: str) -> None:
        report_hit(limit, held.address, reason)
        self._forget(held)
        with suppress(OSError):  # or closing would wait for the peer's goodbye
            held.connection.shutdown(socket.SHUT_RDWR)
        held.task.cancel()

    def _forget(self, held: _Held) -> None:
        if not self._held.pop(held.connection, None):
            return
        if held.deadline:
            held.deadline.cancel()
        if held in self._waiting:
            self._waiting.remove(held)  # its client has done nothing wrong
        elif held in self._anonymous:
            self._anonymous.remove(held)
            if self._expects_authentication:
                self.handshakes.note_failure(held.address)
        else:
            self._identities[held.identity] -= 1
            if not self._identities[held.identity]:
                del self._identities[held.identity]


def _prepare(connection: socket.socket) -> str:
    """Gives a TCP connection its write deadline, and returns its peer's address."""
    if connection.family == socket.AF_UNIX:
        return "a local caller"
    try:
        milliseconds = round(UNREAD_SECONDS * 1000)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        return str(ip_of(connection.getpeername()[0]))
    except (OSError, ValueError):
        return "unknown"  # it has gone already, which its first read will show
