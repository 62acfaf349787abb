"""ADS clients that read slowly, never read, or reconnect in a loop, for an istiod of our own.

They speak HTTP/2 themselves, because gRPC's client would read on their behalf. Each is a coroutine
that returns when istiod ends its connection, and leaves when it is cancelled.
"""

import asyncio
import socket
import ssl
import struct
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest
from h2 import events
from h2.connection import H2Connection
from h2.settings import SettingCodes

from meshpass._internal.xds.type_urls import CLUSTER
from meshpass._internal.xds.variants import ADS_SERVICE, DELTA

_LARGEST_WINDOW = 2**30


class Target(NamedTuple):
    port: int  # on 127.0.0.1
    tls: ssl.SSLContext | None
    source: str = "127.0.0.1"

    @classmethod
    def of(cls, istiod):
        tls = ssl.create_default_context(cadata=istiod.root_pem.decode())
        tls.set_alpn_protocols(["h2"])
        return cls(istiod.port, tls)


async def never_reading(target, token, node, *, streams=1, on_open=lambda: None):
    """Asks for clusters and answers pings, but never opens its flow-control window again."""
    await reading_slowly(target, token, node, 0, streams=streams, on_open=on_open)


async def reading_slowly(target, token, node, bytes_a_second, *, streams=1, on_open=lambda: None):
    """Asks for clusters and takes them at that rate. It never ACKs."""
    with suppress(OSError):
        async with _asking(target, token, node, streams) as (reader, writer, http):
            on_open()
            while data := await reader.read(2**16):
                for event in http.receive_data(data):
                    if bytes_a_second and isinstance(event, events.DataReceived):
                        await asyncio.sleep(len(event.data) / bytes_a_second)
                        http.acknowledge_received_data(len(event.data), event.stream_id)
                writer.write(http.data_to_send())


async def frozen(target, token, node, *, on_open=lambda: None):
    """Offers a large window, asks for clusters, and then leaves its socket alone."""
    with suppress(OSError):
        async with _asking(target, token, node, 1, _LARGEST_WINDOW, 4096) as (_, writer, _):
            writer.transport.pause_reading()
            on_open()
            connection = writer.get_extra_info("socket")
            while not connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                await asyncio.sleep(1)


async def reconnecting(target, token, node, *, on_open=lambda: None, waits=True):
    """Hangs up at the first bytes of an answer, or without waiting for them, and calls again."""
    while True:
        with suppress(OSError):
            async with _asking(target, token, node, 1, _LARGEST_WINDOW) as (reader, _, http):
                on_open()
                while (data := await reader.read(2**16)) and waits:
                    if any(isinstance(it, _ANSWERS) for it in http.receive_data(data)):
                        break
        await asyncio.sleep(0)


_ANSWERS = (events.DataReceived, events.StreamEnded, events.StreamReset)


@asynccontextmanager
async def _asking(target, token, node, streams, window=None, receive_buffer=None):
    connection = socket.socket()
    try:
        connection.setblocking(False)
        connection.bind((target.source, 0))
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", target.port))
    except BaseException:
        connection.close()
        raise
    reader, writer = await asyncio.open_connection(
        sock=connection, ssl=target.tls, server_hostname=target.tls and "localhost"
    )
    try:
        http = H2Connection()
        http.initiate_connection()
        if window:
            http.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window})
            http.increment_flow_control_window(window)
        request = DeltaDiscoveryRequest(node=node, type_url=CLUSTER).SerializeToString()
        for _ in range(streams):
            http.send_headers(stream := http.get_next_available_stream_id(), _headers(token))
            http.send_data(stream, struct.pack("!BI", 0, len(request)) + request)
        writer.write(http.data_to_send())
        yield reader, writer, http
    finally:
        writer.transport.abort()


def _headers(token):
    return [
        (":method", "POST"),
        (":scheme", "https"),
        (":authority", "localhost"),
        (":path", f"/{ADS_SERVICE}/{DELTA.ads_method}"),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
        ("authorization", f"Bearer {token}"),
    ]
