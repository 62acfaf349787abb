"""Bounds the connections of one port.

No address has a limit of its own, because many VMs may share one behind a NAT. A connection is
anonymous until a call on it is authenticated. When the port is full, the address with the most
anonymous connections loses its oldest, so that idle callers cannot keep a new one out.
"""

import asyncio
import socket
from collections import Counter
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
    has_started: bool = False
    is_anonymous: bool = True
    identity: object = None


class ConnectionLimiter:
    """Counts a port's connections in all, by identity and while they are anonymous."""

    def __init__(self, most: Limits, *, expects_authentication: bool) -> None:
        self.most = most
        self._expects_authentication = expects_authentication
        self._held: dict[socket.socket, _Held] = {}
        self._anonymous: dict[str, dict[_Held, None]] = {}  # by address, the oldest first
        self._anonymous_count = 0
        self.handshakes = HandshakeScheduler()
        self._identities: Counter[object] = Counter()

    def limiting(self, carry: Carry) -> Carry:
        return partial(self._carry, carry)

    def authenticate(self, connection: socket.socket, identity: object) -> str | None:
        """Counts it as that identity's, or returns why not. The plain-text port has no identity."""
        if (held := self._held.get(connection)) and held.is_anonymous:
            if identity and self._identities[identity] >= self.most.per_identity:
                reason = (
                    f"{identity} has {self.most.per_identity} connections, which is the limit: "
                    "see MESHPASS_MAX_CONNECTIONS_PER_IDENTITY"
                )
                report_hit("identity_connections", held.address, reason)
                return reason
            self._end_anonymity(held)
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
        self._anonymous.setdefault(address, {})[held] = None
        self._anonymous_count += 1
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
            held.has_started = True
            await carry(connection)
        finally:
            self._forget(held)

    def _make_room(self, newcomer: str) -> bool:
        if len(self._held) >= self.most.in_all:
            limit, reason = "connections", f"the port has {len(self._held)} connections"
        elif self._anonymous_count >= limits.UNAUTHENTICATED_CONNECTIONS:
            limit = "unauthenticated_connections"
            reason = f"the port has {self._anonymous_count} unauthenticated connections"
        else:
            return True
        reason += ", which is the limit"
        if not self._anonymous:
            report_hit(limit, newcomer, f"{reason}: see MESHPASS_MAX_CONNECTIONS")
            return False
        busiest = max(self._anonymous.values(), key=len)
        self._drop(next(iter(busiest)), limit, reason)
        return True

    def _drop(self, held: _Held, limit: str, reason: str) -> None:
        report_hit(limit, held.address, reason)
        self._forget(held)
        with suppress(OSError):  # or closing would wait for the peer's goodbye
            held.connection.shutdown(socket.SHUT_RDWR)
        held.task.cancel()

    def _forget(self, held: _Held) -> None:
        if not self._held.pop(held.connection, None):
            return
        if held.is_anonymous:
            # A client that never got its turn has done nothing wrong.
            if self._expects_authentication and held.has_started:
                self.handshakes.note_failure(held.address)
            self._end_anonymity(held)
            return
        self._identities[held.identity] -= 1
        if not self._identities[held.identity]:
            del self._identities[held.identity]

    def _end_anonymity(self, held: _Held) -> None:
        held.is_anonymous = False
        if held.deadline:
            held.deadline.cancel()
            held.deadline = None
        self._anonymous_count -= 1
        del self._anonymous[held.address][held]
        if not self._anonymous[held.address]:
            del self._anonymous[held.address]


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
