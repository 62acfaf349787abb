import asyncio
import socket
from contextlib import ExitStack, asynccontextmanager, closing, suppress

import grpc
import pytest
from aiohttp import web

from meshpass._internal.pipes import PipeEnd, accepting
from meshpass._internal.settings import Layer
from meshpass._internal.xds.type_urls import CLUSTER
from meshpass_istiod.authn.caller import UndecidedError
from meshpass_istiod.authn.pending_calls import PendingCalls
from meshpass_istiod.inject.admission import Admitted, reviewing
from meshpass_istiod.serving import limits, request_bodies
from meshpass_istiod.serving.connection_limiter import ConnectionLimiter
from meshpass_istiod.serving.handshake_scheduler import HandshakeScheduler
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.serving.limits import Limits
from meshpass_istiod.serving.settings import LimitSettings
from tests.support import load_clients, manifests, xds

REVIEW = b'{"apiVersion": "admission.k8s.io/v1", "request": {"uid": "1", "object": {}}}'
POST = b"POST / HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


@asynccontextmanager
async def port(serving):
    """Gives a function that connects to it from a loopback address."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as links:

        async def connect(source="127.0.0.1"):
            link = await asyncio.open_connection(*listener.getsockname(), local_addr=(source, 0))
            links.enter_context(closing(link[1]))
            return link

        async with serving(listener):
            yield connect


def limited(most, accepted, identity=None):
    limiter = ConnectionLimiter(most, expects_authentication=True)

    async def carry(connection):
        accepted.append(connection)
        with closing(end := await PipeEnd.accept(connection)):
            end.send(
                b"+" if not (identity and limiter.authenticate(connection, identity)) else b"-"
            )
            await end.until_lost()

    return port(lambda listener: accepting(listener, limiter.limiting(carry)))


async def next_byte(link):
    with suppress(ConnectionResetError):
        return await link[0].read(1)
    return b""


@pytest.mark.parametrize(("in_all", "anonymous"), [(3, 100), (100, 3)])
async def test_the_busiest_address_loses_its_oldest_connection(in_all, anonymous, monkeypatch):
    monkeypatch.setattr(limits, "UNAUTHENTICATED_CONNECTIONS", anonymous)
    async with limited(Limits(in_all, 1), accepted := []) as connect:
        links = []
        for source in ("127.0.0.2", "127.0.0.3", "127.0.0.3", "127.0.0.4"):
            links.append(await connect(source))
            assert await next_byte(links[-1]) == b"+"

        assert await next_byte(links[1]) == b""
        assert accepted[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 60_000
        assert not any(links[number][0].at_eof() for number in (0, 2, 3))


@pytest.fixture
def waiting():
    """Gives a connection whose client is still there."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours


async def test_an_address_that_connects_in_a_loop_delays_no_other(waiting):
    scheduler, started = HandshakeScheduler(), []
    scheduler.note_failure("10.0.0.1")

    async def connect(address):
        assert await scheduler.until_turn(waiting, address)
        started.append(address)

    looping = [asyncio.create_task(connect("10.0.0.1")) for _ in range(20)]
    await asyncio.sleep(0)
    looping.pop().cancel()
    await asyncio.gather(connect("10.0.0.2"), *looping)

    assert started.index("10.0.0.2") <= 2
    assert len(started) == 20


@pytest.mark.parametrize(("waited", "order"), [(4, [0, 1, 2, 3]), (6, [0, 3, 2, 1])])
async def test_an_overloaded_port_starts_the_newest_connection_first(waiting, waited, order):
    now, started = [0], []
    scheduler = HandshakeScheduler(lambda: now[0])

    async def connect(number):
        await scheduler.until_turn(waiting, "10.0.0.1")
        started.append(number)

    turns = [asyncio.create_task(connect(number)) for number in range(4)]
    await asyncio.sleep(0)
    now[0] = waited
    await asyncio.gather(*turns)

    assert started == order


async def test_a_client_that_left_while_it_waited_is_neither_started_nor_held_against_its_address():
    limiter, started = ConnectionLimiter(Limits(9, 9), expects_authentication=True), []
    limiter.handshakes.note_failure = started.append

    async def carry(connection):
        started.append(connection)

    ours, theirs = socket.socketpair()
    with theirs:
        theirs.send(b"a greeting")
    await limiter.limiting(carry)(ours)

    assert started == []
    assert ours.fileno() == -1


async def test_connections_that_wait_their_turn_are_not_closed_as_unauthenticated(monkeypatch):
    monkeypatch.setattr(limits, "UNAUTHENTICATED_CONNECTIONS", 1)
    limiter, refusals = ConnectionLimiter(Limits(9, 9), expects_authentication=True), []

    async def carry(connection):
        refusals.append(limiter.authenticate(connection, "web"))

    with ExitStack() as sockets:
        pairs = [list(map(sockets.enter_context, socket.socketpair())) for _ in range(5)]
        await asyncio.gather(*(limiter.limiting(carry)(ours) for ours, _ in pairs))

    assert refusals == [None] * 5


async def test_a_backlog_is_accepted_in_few_iterations_of_the_loop():
    accepted, iterations = [], 0

    async def carry(connection):
        with connection:
            accepted.append(connection.getblocking())

    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        for _ in range(50):
            socket.create_connection(listener.getsockname()).close()
        async with accepting(listener, carry):
            while len(accepted) < 50:
                iterations += 1
                await asyncio.sleep(0)

    assert iterations < 25
    assert not any(accepted)


async def test_only_an_authenticated_connection_outlasts_the_deadline(monkeypatch):
    monkeypatch.setattr(limits, "UNAUTHENTICATED_SECONDS", 0.2)
    async with limited(Limits(9, 1), [], "web") as connect:
        assert await next_byte(first := await connect()) == b"+"
        assert await next_byte(over_its_share := await connect()) == b"-"

        assert await next_byte(over_its_share) == b""
        assert not first[0].at_eof()


async def test_a_port_full_of_authenticated_connections_takes_no_more():
    async with limited(Limits(2, 2), [], "web") as connect:
        assert [await next_byte(await connect()) for _ in range(3)] == [b"+", b"+", b""]


def test_the_limits_leave_file_descriptors_for_istiod_itself(monkeypatch):
    monkeypatch.setattr(limits, "_most_files", lambda: 4096)

    most = Limits.of(LimitSettings(Layer("the environment", {})), grpc_ports=1)

    assert 3000 < 3 * most.in_all <= 4096 - 4 * limits.http_connections() - 200
    assert most.per_identity < most.in_all


async def test_the_oldest_of_too_many_unauthenticated_calls_is_ended(monkeypatch):
    monkeypatch.setattr(limits, "UNAUTHENTICATED_CALLS", 2)
    pending, answered = PendingCalls(), asyncio.Event()

    async def call():
        async with pending.counting():
            await answered.wait()

    oldest, *others = (asyncio.create_task(call()) for _ in range(3))

    with pytest.raises(UndecidedError):
        await oldest
    answered.set()
    await asyncio.gather(*others)


@pytest.mark.parametrize("limit", ["connections", "bytes"])
async def test_unfinished_reviews_give_way_to_a_whole_one(limit, monkeypatch):
    if limit == "connections":
        monkeypatch.setattr(limits, "_HTTP_CONNECTIONS", 1)
    else:
        monkeypatch.setattr(request_bodies, "MOST_BYTES", 1000)
    routes = [web.post("/", reviewing(lambda _: Admitted()))]
    async with port(lambda listener: serving_routes(listener, routes)) as connect:
        unfinished = await connect()
        unfinished[1].write(POST % len(REVIEW) + REVIEW + POST % 2000 + bytes(990))
        await unfinished[0].readuntil(b"}}")
        whole = await connect()
        whole[1].write(POST % len(REVIEW) + REVIEW)

        assert b" 200 " in await whole[0].readline()
        assert await next_byte(unfinished) == b""


def test_streams_are_limited_for_each_identity_and_in_all(world):
    limited = {"MESHPASS_MAX_CONNECTIONS": 4, "MESHPASS_MAX_CONNECTIONS_PER_IDENTITY": 2}
    istiod = world.istiod(**limited).start().ready()
    channels = {account: istiod.channel() for account in ("web", "api", "db")}

    def refusal(account):
        headers = [("authorization", f"Bearer {istiod.token(account=account)}")]
        stream = world.keep(xds.Stream(channels[account], headers=headers))
        stream.subscribe(CLUSTER)
        try:
            stream.receive()
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details().rpartition(' ')[2]}"
        return None

    assert [refusal(account) for account in ("web", "web", "web", "api", "api", "db")] == [
        *(None, None, "UNAVAILABLE: MESHPASS_MAX_CONNECTIONS_PER_IDENTITY"),
        *(None, None, "UNAVAILABLE: MESHPASS_MAX_CONNECTIONS"),
    ]
    assert istiod.metrics()['meshpass_limit_hits{limit="streams"}'] == 1


async def test_streams_that_never_read_are_limited_on_a_connection_and_cut_off(world):
    istiod = world.istiod()
    hosts = [f"{'long-' * 10}{number}.shop.mesh" for number in range(400)]
    istiod.apply(manifests.service("a", 80, hosts=hosts))
    target, token = load_clients.Target.of(istiod.start().ready()), istiod.token()

    await load_clients.never_reading(target, token, xds.node(), streams=150)

    assert istiod.metrics()["pilot_xds_write_timeout"] >= 1
    assert 1 < istiod.log.count(" connected as ") <= limits.STREAMS_PER_CONNECTION
