"""One request, for the commands that cannot afford to import asyncio. It never uses a proxy."""

import http.client
import signal
from typing import NamedTuple, NoReturn

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError


class BlockingReply(NamedTuple):
    status: int
    body: bytes

    def __str__(self) -> str:
        lines = self.body[:4096].decode(errors="replace").strip().splitlines()
        return f"{self.status}: {'; '.join(lines)}" if lines else str(self.status)


def call(
    address: Address,
    method: str,
    target: str,
    seconds: float,
    *,
    body: bytes | None = None,
    https: bool = False,
) -> BlockingReply:
    def give_up(*_: object) -> NoReturn:
        raise MeshpassError(f"{address} did not answer in {seconds:.3g} s")

    kind = http.client.HTTPSConnection if https else http.client.HTTPConnection
    # A socket's timeout starts again at each byte, and leaves out the name lookup.
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        connection = kind(*address)
        connection.request(method, target, body, {"Connection": "close"})
        with connection.getresponse() as reply:
            return BlockingReply(reply.status, reply.read())
    except OSError as error:
        raise MeshpassError(f"{address}: {error.strerror or error}") from error
    except (http.client.HTTPException, UnicodeError) as error:
        raise MeshpassError(f"{address}: {error!r}") from error
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
