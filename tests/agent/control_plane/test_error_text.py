"""Pins the words of grpcio that the agent goes by, with real failures on loopback."""

import socket

import grpc
import pytest

from meshpass_agent.control_plane import error_text
from tests.support import pki

LIMIT = "grpc.max_receive_message_length"


@pytest.fixture
async def server():
    """Gives the address of a server for `istiod.example` that echoes twice, and its root."""

    async def echo(request, _):
        return request * 2

    files = pki.Authority().leaf("istiod.example").files
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(echo)}
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("test", methods)], options=[(LIMIT, 100)]
    )
    credentials = grpc.ssl_server_credentials([(files["key.pem"], files["cert-chain.pem"])])
    port = server.add_secure_port("127.0.0.1:0", credentials)
    await server.start()
    yield f"127.0.0.1:{port}", files["root-cert.pem"]
    await server.stop(None)


async def failure(address, root, name="istiod.example", request=b""):
    options = [("grpc.ssl_target_name_override", name), ("grpc.enable_http_proxy", 0), (LIMIT, 100)]
    credentials = grpc.ssl_channel_credentials(root)
    async with grpc.aio.secure_channel(address, credentials, options) as channel:
        with pytest.raises(grpc.aio.AioRpcError) as caught:
            await channel.unary_unary("/test/Echo")(request)
    return caught.value.details()


def matches(details):
    names = ("is_untrusted", "is_for_another_name", "is_before_authentication")
    names += ("may_be_one_replicas_fault", "is_unanswered_ping")
    return {name for name in names if getattr(error_text, name)(details)}


async def test_a_closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        root = pki.pem_of(pki.Authority().root)
        details = await failure(f"127.0.0.1:{closed.getsockname()[1]}", root)

    assert matches(details) == {"is_before_authentication", "may_be_one_replicas_fault"}


async def test_a_certificate_from_another_root(server):
    details = await failure(server[0], pki.pem_of(pki.Authority().root))

    assert matches(details) == {
        "is_untrusted",
        "is_before_authentication",
        "may_be_one_replicas_fault",
    }


async def test_a_certificate_for_another_name(server):
    details = await failure(*server, name="other.example")

    assert matches(details) == {"is_for_another_name", "is_before_authentication"}


@pytest.mark.parametrize(("sent", "found"), [(150, (150, 100, False)), (60, (120, 100, True))])
async def test_a_message_over_the_limit(server, sent, found):
    assert error_text.oversize(await failure(*server, request=bytes(sent))) == found
