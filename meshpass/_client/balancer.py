"""Spreads a channel over the addresses of a name.

grpcio cannot be told of new Unix sockets, so the channel has a fixed number of them, called slots,
and grpcio balances over those that connect. When grpcio dials a spare slot, the slot takes an
address that no other has, or else closes the connection. Those retries keep the addresses current.
"""

import asyncio
import random
import socket
import ssl
import time
from contextlib import closing

from meshpass._client.tunnel import Tunnel
from meshpass._internal.addresses import Address
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.pipes import PipeEnd

MAX_ADDRESSES = 32
SLOTS = MAX_ADDRESSES + 1  # with none spare, nothing would look the name up again
REFRESH_SECONDS = 5

_FRAME_HEADER_BYTES = 9
_HEADER_FRAMES, _END_HEADERS = (0x1, 0x9), 0x4
# With no error and the highest stream id, so that every call that has started may finish.
_GOAWAY = bytes.fromhex("000008 07 00 00000000 7fffffff 00000000")


def balancing_options() -> dict[str, object]:
    return {
        "grpc.lb_policy_name": "round_robin",
        "grpc.max_reconnect_backoff_ms": round(REFRESH_SECONDS * 1000),
    }


class Balancer:
    def __init__(self, name: Address, context: ssl.SSLContext) -> None:
        self._name, self._context = name, context
        self._backends: dict[int, _Backend] = {}
        self._unassigned: list[str] = []
        self._resolving = asyncio.Lock()
        self._next_lookup = 0.0
        self._outage = Outage(
            get_logger("client"), f"cannot resolve {name.host}", f"resolved {name.host}"
        )

    async def carry(self, slot: int, connection: socket.socket) -> None:
        with closing(await DrainableEnd.accept(connection)) as channel:
            async with self._resolving:
                if time.monotonic() >= self._next_lookup:
                    await self._resolve()
            has_room = len(self._backends) < MAX_ADDRESSES
            if slot not in self._backends and self._unassigned and has_room:
                address = Address(self._unassigned.pop(), self._name.port)
                self._backends[slot] = _Backend(address, self._context)
            if backend := self._backends.get(slot):
                await backend.serve(channel)

    async def _resolve(self) -> None:
        """A lookup that fails leaves the last addresses in use."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                *self._name, type=socket.SOCK_STREAM
            )
        except (OSError, UnicodeError) as error:
            self._outage.report(error)
        else:
            self._outage.clear()
            self._update({str(entry[4][0]) for entry in found})
        self._next_lookup = time.monotonic() + REFRESH_SECONDS

    def _update(self, hosts: set[str]) -> None:
        departed = [slot for slot, backend in self._backends.items() if backend.host not in hosts]
        if not any(item.is_settled for item in self._backends.values() if item.host in hosts):
            # One stays until a successor takes calls, or those made meanwhile would fail.
            last = next((slot for slot in departed if self._backends[slot].has_answered), None)
            departed = [slot for slot in departed if slot != last]
        for slot in departed:
            self._backends.pop(slot).drain()
        self._unassigned = list(hosts - {backend.host for backend in self._backends.values()})
        random.shuffle(self._unassigned)  # if there are too many, each client takes different ones


class _Backend:
    def __init__(self, address: Address, context: ssl.SSLContext) -> None:
        self.host = address.host
        self._tunnel = Tunnel(address, context)
        self._channels: set[DrainableEnd] = set()

    @property
    def has_answered(self) -> bool:
        return any(channel.answered_at is not None for channel in self._channels)

    @property
    def is_settled(self) -> bool:
        """Whether grpcio has had time to start using one of its connections."""
        since = time.monotonic() - REFRESH_SECONDS / 2
        return any(end.answered_at and end.answered_at <= since for end in self._channels)

    async def serve(self, channel: "DrainableEnd") -> None:
        self._channels.add(channel)
        try:
            await self._tunnel.serve(channel)
        finally:
            self._channels.discard(channel)

    def drain(self) -> None:
        for channel in self._channels:
            channel.drain()


class DrainableEnd(PipeEnd):
    """grpcio's end of a tunnel. It follows the server's HTTP/2 frames, so it can add a GOAWAY."""

    def __init__(self) -> None:
        super().__init__()
        self.answered_at: float | None = None
        self._header = b""
        self._payload_left = 0
        self._may_interrupt = False  # not before the first frame, nor within a block of headers
        self._owes_goaway = False

    def drain(self) -> None:
        """Has grpcio finish its calls here, start no more, and then close the connection."""
        self._owes_goaway = True
        self.send(b"")

    def send(self, data: bytes) -> None:
        if data and self.answered_at is None:
            self.answered_at = time.monotonic()
        position = 0
        while True:
            is_between_frames = not (self._header or self._payload_left)
            if self._owes_goaway and self._may_interrupt and is_between_frames:
                data = data[:position] + _GOAWAY + data[position:]
                self._owes_goaway = False
            if position == len(data):
                return super().send(data)
            position += self._pass_over(data, position)

    def _pass_over(self, data: bytes, start: int) -> int:
        """Follows the data to the end of a frame's header or payload, and returns how far."""
        if self._payload_left:
            count = min(self._payload_left, len(data) - start)
            self._payload_left -= count
            return count
        part = data[start : start + _FRAME_HEADER_BYTES - len(self._header)]
        self._header += part
        if len(self._header) == _FRAME_HEADER_BYTES:
            kind, flags = self._header[3:5]
            self._may_interrupt = kind not in _HEADER_FRAMES or bool(flags & _END_HEADERS)
            self._payload_left, self._header = int.from_bytes(self._header[:3]), b""
        return len(part)
