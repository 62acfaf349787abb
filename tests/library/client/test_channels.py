"""A channel's balancing and call credentials."""

import socket
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc
import pytest

from meshpass._client import balancer, grpc_bridge
from tests.library.client import kinds
from tests.library.client.kinds import API, HOST, WEB
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE, until

NAME = "localhost"  # a lookup that comes after the patch is undone then reaches no name server
A, B, C = (f"127.0.0.{number}" for number in (2, 3, 4))


def serve(world, identity, address, who):
    server = grpc.server(ThreadPoolExecutor(), kinds.grpc_service(who))
    port = identity.add_port(server, address, allow=WEB)
    server.start()
    world.cleanup.callback(server.stop, None)
    return port


@pytest.fixture
def records(monkeypatch):
    """The addresses that NAME resolves to. With none, the lookup fails."""
    hosts, resolve = [], socket.getaddrinfo

    def getaddrinfo(host, *rest):
        if host != NAME:
            return resolve(host, *rest)
        if not (found := [entry for item in list(hosts) for entry in resolve(item, *rest)]):
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return found

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(balancer, "REFRESH_SECONDS", 0.2)
    return hosts


def serve_at(world, identities):
    """Starts a server at each host, on one port. Each answers with its host."""
    port = free_port()
    for host, identity in identities.items():
        serve(world, identity, f"{host}:{port}", lambda *_, host=host: host.encode())
    return f"{NAME}:{port}"


def answering(channel):
    who = channel.unary_unary(kinds.WHO)
    return {who(b"", timeout=PATIENCE).decode() for _ in range(6)}


def test_calls_follow_a_names_addresses_and_none_fails(world, joined, records, caplog):
    address = serve_at(world, dict.fromkeys([A, B, C], joined("api")))
    records[:] = [A]
    channel = world.keep(joined("web").channel(address, expect=API, balance=True))
    requests = SimpleQueue()
    world.cleanup.callback(requests.put, None)
    echoes = channel.stream_stream(kinds.ECHO)(iter(requests.get, None))

    def reaches(*hosts):
        requests.put(message := b"x" * 200_000)
        assert next(echoes) == message  # the stream stays at A, even once A has left the name
        return answering(channel) == set(hosts)

    assert reaches(A)
    for hosts in ([A, B], [C], [A, B, C]):
        records[:] = hosts
        until(lambda hosts=hosts: reaches(*hosts))
    records.clear()
    until(lambda: f"cannot resolve {NAME}" in caplog.text)
    assert reaches(A, B, C)


def test_a_full_channel_still_follows_its_name(world, joined, records, monkeypatch):
    spare = balancer.SLOTS - balancer.MAX_ADDRESSES
    monkeypatch.setattr(balancer, "MAX_ADDRESSES", 2)
    monkeypatch.setattr(grpc_bridge, "SLOTS", 2 + spare)
    address = serve_at(world, dict.fromkeys([A, B, C], joined("api")))
    records[:] = [A, B]
    channel = world.keep(joined("web").channel(address, expect=API, balance=True))
    until(lambda: answering(channel) == {A, B})

    records[:] = [C]

    until(lambda: answering(channel) == {C})


def test_the_last_address_stays_until_its_successor_answers(world, joined, records, caplog):
    address = serve_at(world, {A: (api := joined("api"))})
    records[:] = [A]
    channel = world.keep(joined("web").channel(address, expect=API, balance=True))
    assert answering(channel) == {A}

    records[:] = [B]
    until(lambda: f"cannot reach {B}" in caplog.text)
    assert answering(channel) == {A}

    serve(world, api, address.replace(NAME, B), lambda *_: B.encode())
    until(lambda: answering(channel) == {B})


async def test_an_address_that_is_down_or_another_identitys_gets_no_call(
    world, joined, records, caplog
):
    address = serve_at(world, {A: joined("api"), B: joined("thief")})
    records[:] = [A, B, C]

    async with joined("web").aio_channel(address, expect=API, balance=True) as channel:
        who = channel.unary_unary(kinds.WHO)
        assert await who(b"", timeout=PATIENCE) == A.encode()
        until(lambda: "sa/thief" in caplog.text and f"cannot reach {C}" in caplog.text)
        assert {await who(b"", timeout=PATIENCE) for _ in range(6)} == {A.encode()}


def test_a_name_with_no_address_fails_at_once(joined, records):
    with (
        joined("web").channel(f"{NAME}:1", expect=API, balance=True) as channel,
        pytest.raises(grpc.RpcError) as failure,
    ):
        answering(channel)

    assert failure.value.code() is grpc.StatusCode.UNAVAILABLE


def frame(kind, flags, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + (1).to_bytes(4) + payload


def test_a_goaway_splits_neither_a_frame_nor_a_block_of_headers(monkeypatch):
    units = [frame(4, 0), frame(1, 0, b"head") + frame(9, 4, b"ers"), frame(0, 0, b"data")]
    stream, sent = b"".join(units), []
    monkeypatch.setattr(balancer.PipeEnd, "send", lambda _, data: sent.append(data))
    boundaries = [len(b"".join(units[:count])) for count in (1, 2, 3)]

    for position in range(len(stream) + 1):
        sent.clear()
        end = balancer.DrainableEnd()
        end.send(stream[:position])
        end.drain()
        end.send(stream[position:])

        at = min(boundary for boundary in boundaries if boundary >= position)
        assert b"".join(sent) == stream[:at] + balancer._GOAWAY + stream[at:]


async def test_call_credentials_of_a_channel_and_of_a_call_arrive(world, joined):
    def token_in(_, context):
        return dict(context.invocation_metadata()).get("authorization", "").encode()

    web, address = joined("web"), f"{HOST}:{serve(world, joined('api'), f'{HOST}:0', token_in)}"
    token = grpc.access_token_call_credentials("open-sesame")

    with web.channel(address, expect=API) as channel:
        who = channel.unary_unary(kinds.WHO)
        assert (who(b""), who(b"", credentials=token)) == (b"", b"Bearer open-sesame")
    with web.channel(address, expect=API, call_credentials=token) as channel:
        assert channel.unary_unary(kinds.WHO)(b"") == b"Bearer open-sesame"
    async with web.aio_channel(address, expect=API, call_credentials=token) as channel:
        assert await channel.unary_unary(kinds.WHO)(b"") == b"Bearer open-sesame"


def test_a_channel_has_all_of_grpcios_interface(world, joined):
    class Passing(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, continuation, details, request):
            return continuation(details, request)

    with kinds.grpc_server(joined("api"), WEB) as port:
        channel = joined("web").channel(f"{HOST}:{port}", expect=API)
        grpc.channel_ready_future(channel).result(PATIENCE)
        who = grpc.intercept_channel(channel, Passing()).unary_unary(kinds.WHO)
        assert who(b"") == channel.unary_unary(kinds.WHO).future(b"").result() == WEB.encode()
        assert channel.stream_unary(kinds.ECHO).with_call(iter([b"a"]))[0] == b"a"
        assert list(channel.unary_stream(kinds.ECHO)(b"a")) == [b"a"]

    unused = joined("web").channel(f"{HOST}:{port}", expect=API)
    for closed in (channel, unused):
        closed.close()
        with pytest.raises(ValueError, match="closed channel"):
            closed.unary_unary(kinds.WHO)(b"")
