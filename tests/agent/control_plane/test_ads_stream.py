"""A stream that has failed leaves nothing that goes on dialling, or that holds a connection."""

import asyncio
import gc
import socket
import weakref
from contextlib import asynccontextmanager

import grpc
import pytest

from meshpass._internal.addresses import Address
from meshpass._internal.errors import UnreachableError
from meshpass._internal.xds.variants import DELTA
from meshpass_agent.control_plane import ads_stream
from meshpass_agent.control_plane.dialer import UpstreamAddress, UpstreamConnection
from tests.support.waiting import PATIENCE

EMPTY_SETTINGS = b"\0\0\0\x04\0\0\0\0\0"  # with this frame, a gRPC client counts as connected


class PlainDialer:
    def __init__(self, port):
        self.upstream = UpstreamAddress(Address("127.0.0.1", port), None)
        self.calls = weakref.WeakSet()

    @asynccontextmanager
    async def connect(self):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        async with grpc.aio.insecure_channel(str(self.upstream.address), options) as self._channel:
            yield UpstreamConnection(self.upstream, self, ())

    def __getattr__(self, name):
        return getattr(self._channel, name)

    def stream_stream(self, method):
        def start(**options):
            self.calls.add(call := self._channel.stream_stream(method)(**options))
            return call

        return start

    async def explain(self, *_):
        return UnreachableError("no server")

    def note_failure(self, *_, **__):
        pass

    give_up_on, without_token = note_failure, str


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("fault", ["no server", "has not connected", "has not answered"])
async def test_an_error_that_is_kept_does_not_keep_the_call(monkeypatch, no_collections, fault):
    async def serve(reader, writer):
        writer.write(EMPTY_SETTINGS * (fault == "has not answered"))
        try:
            await reader.read()
        finally:
            writer.close()

    if fault == "has not connected":
        monkeypatch.setattr(ads_stream, "CONNECT_SECONDS", 0.05)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        dialer = PlainDialer(listener.getsockname()[1])
        async with await asyncio.start_server(
            serve, sock=listener, start_serving=fault != "no server"
        ):
            with pytest.raises(ads_stream.StreamError, match=fault) as kept:
                async with ads_stream.open_ads(dialer, DELTA, 0.05) as stream:
                    await stream.receive()

            async with asyncio.timeout(PATIENCE):
                while dialer.calls:
                    await asyncio.sleep(0.01)

    assert kept.value.is_outage
