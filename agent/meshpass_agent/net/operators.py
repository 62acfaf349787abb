"""Who may control a sidecar outside a pod: root and the agent's own user.

Loopback is open to every user of the machine, so the kernel is asked who owns the caller's socket.
"""

import asyncio
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from meshpass._internal.addresses import Address

REFUSAL = b"only root and the agent's user are allowed\n"

# The layouts and numbers of sock_diag(7).
_SOCK_DIAG = 4
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBxxI2s2s16s16sIq")
_REPLY = struct.Struct("=xB62xII")
_BY_FAMILY, _IS_REQUEST, _ANY_STATE, _NO_COOKIE, _LISTENING = 20, 1, 0xFFFFFFFF, -1, 10


class Ends(NamedTuple):
    """The two addresses of a TCP connection that the agent has accepted."""

    caller: Address
    server: Address

    @classmethod
    def of(cls, writer: asyncio.StreamWriter) -> Self:
        names = (writer.get_extra_info(end) or ("", 0) for end in ("peername", "sockname"))
        return cls(*(Address(name[0].removeprefix("::ffff:"), name[1]) for name in names))


class _Socket(NamedTuple):
    user: int
    inode: int


class Operators:
    """Admits a loopback caller only if it is root or the agent's user, and is not Envoy."""

    def __init__(self, envoy_pid: int | None = None) -> None:
        self._envoy_pid = envoy_pid

    async def admit(self, ends: Ends) -> bool:
        """A caller whose owner cannot be told is refused."""
        caller = _callers_socket(ends)
        if caller is None or caller.user not in (0, os.geteuid()):
            return False
        if self._envoy_pid is None or caller.user != os.geteuid():
            return True
        # Envoy has the agent's user, but makes its calls for anyone whom a route lets through.
        try:
            if _holds(os.getpid(), caller):
                return True
            is_envoys = await asyncio.to_thread(_holds, self._envoy_pid, caller)
        except OSError:
            return False
        # If it was closed during the search, it may have been Envoy's.
        return not is_envoys and _callers_socket(ends) == caller


def _callers_socket(ends: Ends) -> _Socket | None:
    """Returns the caller's socket, or None unless a local process has it open."""
    family = socket.AF_INET6 if ":" in ends.caller.host else socket.AF_INET
    try:
        ports = (end.port.to_bytes(2) for end in ends)
        hosts = (socket.inet_pton(family, end.host) for end in ends)
        body = _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY_STATE, *ports, *hosts, 0, _NO_COOKIE)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
            kernel.send(
                _HEADER.pack(_HEADER.size + len(body), _BY_FAMILY, _IS_REQUEST, 0, 0) + body
            )
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _BY_FAMILY:
        return None
    state, user, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A closed socket has no inode, and passes for root's. For one that is gone, the kernel gives
    # whichever listens on its port.
    return _Socket(user, inode) if inode and state != _LISTENING else None


def _holds(pid: int, wanted: _Socket) -> bool:
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if descriptor.readlink() == Path(f"socket:[{wanted.inode}]"):
                return True
    return False
