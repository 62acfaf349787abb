"""Programs that fork with an identity open. Each is run as a process of its own.

python -m tests.library.client.forking SCENE socket|files PLACE [PORT]
"""

import logging
import os
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

from meshpass import Identity
from tests.library.client import kinds
from tests.library.client.kinds import API, HOST, WEB
from tests.support.waiting import PATIENCE, until


def in_child(work):
    if not (child := os.fork()):
        work()
        sys.exit()  # with every finalizer, as a worker of gunicorn ends
    assert os.waitpid(child, 0)[1] == 0


def answers(identity):
    """Says how many threads there are, and then prints the expiry for each line of input."""

    def answer():
        print(threading.active_count(), flush=True)
        for _ in sys.stdin:
            print(identity.expiry.timestamp(), flush=True)

    in_child(answer)


def calls(identity, port):
    """A channel from before the fork works in two children, and then in the parent."""
    who = identity.channel(f"{HOST}:{port}", expect=API).unary_unary(kinds.WHO)

    def call():
        print(who(b"", timeout=PATIENCE).decode(), kinds.grpc_call(identity, port, API), flush=True)

    def call_and_close():
        call()
        identity.close()

    in_child(call)
    in_child(call_and_close)
    call()


def calls_first(identity, port):
    """The parent has started grpcio, and still has a connection, when it forks."""
    channel = identity.channel(f"{HOST}:{port}", expect=API)
    channel.unary_unary(kinds.WHO)(b"", timeout=PATIENCE)
    calls(identity, port)


def lingers(identity):
    """A child that does nothing holds none of the identity's sockets open."""

    def sockets():
        """Those that listen or are connected. An event loop's own pair has no name."""
        found = []
        for entry in Path("/proc/self/fd").iterdir():
            with suppress(OSError), socket.fromfd(int(entry.name), socket.AF_UNIX, 0) as copy:
                found += filter(None, [copy.getsockname() or copy.getpeername()])
        return found

    identity.channel(f"{HOST}:1", expect=WEB)
    until(sockets)
    in_child(lambda: print(len(sockets()), flush=True))
    (path,) = Path(os.environ["TMPDIR"]).glob("mp-*/0")
    with socket.socket(socket.AF_UNIX) as tunnel:
        tunnel.settimeout(PATIENCE)
        tunnel.connect(str(path))
        print(tunnel.recv(1))  # the parent still serves it, and finds that port closed


if __name__ == "__main__":
    scene, source, place, *rest = sys.argv[1:]
    logging.basicConfig(format="%(message)s")
    globals()[scene](getattr(Identity, f"from_{source}")(place), *rest)
