"""Run as a process of its own, where every thread and descriptor can be accounted for."""

import gc
import os
import socket
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc

from meshpass import Identity, MeshpassError
from tests.library.client import kinds
from tests.library.client.kinds import HOST, WEB
from tests.support.waiting import until


def held():
    links = []
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            links.append(str(entry.readlink()))
    # gRPC keeps its own epoll and event descriptors.
    sockets = {link for link in links if not link.startswith("anon_inode:")}
    return sockets, set(threading.enumerate()), set(Path(tempfile.gettempdir()).iterdir())


def use_and_close(identity):
    with ExitStack() as peers, ThreadPoolExecutor() as pool:
        server = grpc.server(pool, kinds.grpc_service(lambda *_: b"here"))
        port = identity.add_port(server, f"{HOST}:0", allow=WEB)
        server.start()
        peers.callback(lambda: server.stop(None).wait())
        # Still open at the close: a channel by name, a silent client, and half a handshake.
        channel = peers.enter_context(identity.channel(f"localhost:{port}", expect=WEB))
        peers.enter_context(socket.create_connection((HOST, port)))
        silent = peers.enter_context(kinds.connect(identity.client_context(expect=WEB), port))
        assert silent.recv(1)
        assert channel.unary_unary(kinds.WHO)(b"", wait_for_ready=True) == b"here"
        identity.close()
        identity.close()


gc.disable()  # it would hide what is left to it
before = held()
use_and_close(Identity.from_socket(sys.argv[1]))
use_and_close(Identity.from_files(sys.argv[2]))
for start in (Identity.from_socket, Identity.from_files):
    with suppress(MeshpassError):
        start(os.devnull, timeout=0.05)
with suppress(AssertionError):
    until(lambda: held() == before, within=5)
assert held() == before, (held(), before)
print("nothing is left")
