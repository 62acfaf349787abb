import asyncio
import gc
import socket
import ssl
import weakref

import pytest
import uvloop

from meshpass._internal.pipes import PipeEnd
from meshpass._internal.tls import load_key_pair
from tests.support import pki


@pytest.fixture
def _no_collector():
    gc.disable()
    yield
    gc.enable()


async def carry_a_word():
    """From a TLS caller to a plain backend. Returns weak references to the pipe's two ends."""
    authority, serving = pki.Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    leaf = authority.leaf("localhost")
    load_key_pair(serving, pki.pem_of(*leaf.chain), pki.key_pem(leaf.key))
    calling = ssl.create_default_context(cadata=pki.pem_of(authority.root).decode())
    (caller, front), (back, backend) = socket.socketpair(), socket.socketpair()
    (_, said), (heard, reply), *ends = await asyncio.gather(
        asyncio.open_connection(sock=caller, ssl=calling, server_hostname="localhost"),
        asyncio.open_connection(sock=backend),
        PipeEnd.accept(front, serving),
        PipeEnd.accept(back),
    )
    carrying = asyncio.create_task(PipeEnd.join(*ends))
    said.write(b"word")
    assert await heard.readexactly(4) == b"word"
    said.close()
    await carrying
    assert await heard.read() == b""
    reply.close()
    return [weakref.ref(end) for end in ends]


@pytest.mark.usefixtures("_no_collector")
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_closed_pipe_is_freed_with_no_garbage_collection(run):
    assert [end() for end in run(carry_a_word())] == [None, None]
