import socket

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_agent.net.reserved_ports import reserve
from tests.support.ports import free_port

pytestmark = pytest.mark.loopback


def test_nobody_can_listen_on_a_reserved_port_or_call_it():
    with reserve(port := free_port()):
        for host in ("", "127.0.0.1"):
            with pytest.raises(OSError, match="already in use"):
                socket.create_server((host, port), reuse_port=True)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def test_a_port_that_is_taken_is_an_error():
    with (
        socket.create_server(("127.0.0.1", port := free_port())),
        pytest.raises(MeshpassError, match=f"cannot hold port {port}"),
    ):
        reserve(port)
