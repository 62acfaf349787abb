"""Callers that are idle, slow or garbled cost the daemons little, and others are still served."""

import asyncio
import re
import socket
import ssl
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import dns.message
import dns.query
import pytest
from aiohttp import web
from hypothesis import example, given

from meshpass._internal import rpc
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import ADS_SERVICE, SOTW
from meshpass_agent.http import server as agent_http
from meshpass_istiod.inject.admission import Admitted, reviewing
from meshpass_istiod.serving import http as istiod_http
from tests.bad_input.mutations import damaged, examples
from tests.support import calls
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.cold_start

SIGN = f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}"
POST = (
    b"POST %s HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
)
REQUESTS = [
    b"GET /ready?a=%41 HTTP/1.1\r\nhost: a\r\nauthorization: Bearer hush\r\n\r\n",
    b"HEAD /metrics HTTP/1.1\r\nhost: a\r\naccept-encoding: gzip;q=0.5\r\n\r\n",
    b"POST /ca/revocation HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n"
    b"content-encoding: gzip\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    POST % (b"/ca/revocation", 17) + b'{"identity": "a"}',
]


def connect(place):
    link = socket.socket(socket.AF_UNIX if isinstance(place, Path) else socket.AF_INET)
    link.settimeout(PATIENCE)
    link.connect(str(place) if isinstance(place, Path) else ("127.0.0.1", place))
    return link


def exchange(place, request):
    """All that comes back before the server closes."""
    reply = b""
    with connect(place) as link, suppress(ConnectionError):
        link.sendall(request)
        link.shutdown(socket.SHUT_WR)
        while part := link.recv(65536):
            reply += part
    return reply


def admin_socket(istiod):
    return next(istiod.state.glob("admin-*.sock"))


def peak_mib(program):
    return (
        int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{program.pid}/status").read_text())[1]) / 1024
    )


def test_good_callers_are_served_past_idle_and_slow_ones_on_every_port(istiod, agent):
    tls = ssl.create_default_context(cadata=istiod.root_pem.decode())
    half_a_post, half_a_preface = POST % (b"/ca/order", 9) + b"{", b"PRI * HT"
    openings = {
        istiod.port: b"\x16\x03\x01",
        istiod.http_port: b"GET / HT",
        admin_socket(istiod): half_a_post,
        agent.proxy_config["statusPort"]: half_a_post,
        agent.socket: half_a_preface,
        agent.xds_socket: half_a_preface,
        agent.dns_port: b"\0",
    }
    with ExitStack() as held:
        for _ in range(15):
            held.enter_context(tls.wrap_socket(connect(istiod.port), server_hostname="localhost"))
            for place, opening in openings.items():
                held.enter_context(connect(place))
                held.enter_context(connect(place)).sendall(opening)
        assert calls.sign(istiod)
        assert istiod.readiness().status == agent.status("/metrics").status == 200
        with connect(admin_socket(istiod)) as link:
            link.sendall(b"GET /ca/status HTTP/1.0\r\n\r\n")
            assert b" 200 " in link.recv(100)
        assert "default" in agent.sds("default").secrets()
        (stream := agent.ads()).subscribe(type_urls.CLUSTER)
        assert stream.receive().type_url == type_urls.CLUSTER
        query = dns.message.make_query("a.example.com", "A")
        assert query.is_response(dns.query.tcp(query, "127.0.0.1", PATIENCE, agent.dns_port))


@examples(60)
@given(damaged(*REQUESTS))
@example(REQUESTS[0].replace(b"hush", b"hush\0"))
@example(REQUESTS[2])
def test_a_garbled_request_is_refused_and_never_logged(istiod, agent, request_):
    for place in (istiod.http_port, admin_socket(istiod), agent.proxy_config["statusPort"]):
        assert re.match(rb"$|HTTP/1\.[01] (?!500)", exchange(place, request_))
    assert not re.search("Traceback|hush", istiod.log + agent.log)


@pytest.mark.parametrize("method", [SIGN, f"/{ADS_SERVICE}/{SOTW.ads_method}"])
def test_an_unknown_callers_message_is_not_taken_in(istiod, method):
    Path(f"/proc/{istiod.pid}/clear_refs").write_text("5")  # forget the peak so far
    before = peak_mib(istiod)
    with istiod.channel() as channel:
        refusal = calls.refusal(channel.unary_unary(method), bytes(60 * 2**20))
    assert refusal.startswith("UNAUTHENTICATED")
    assert peak_mib(istiod) - before < 30


def test_a_signing_call_with_no_request_is_refused(istiod):
    with istiod.channel() as channel:
        call, headers = channel.stream_unary(SIGN), calls.bearer(istiod.token())
        refusal = calls.refusal(call, iter(()), metadata=headers)
    assert refusal == "INVALID_ARGUMENT: the call has no request"


async def never_answer(_):
    raise AssertionError("half a request was passed on")


@pytest.mark.parametrize("sent", [b"", b"POST /inject HT", POST % (b"/inject", 9) + b"{"])
@pytest.mark.parametrize("daemon", ["istiod", "agent"])
async def test_a_request_that_stalls_is_ended(daemon, sent, monkeypatch):
    monkeypatch.setattr(istiod_http, "_IDLE_SECONDS", 0.05)
    monkeypatch.setattr(agent_http, "IDLE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = socket.create_connection(listener.getsockname())
        link.sendall(sent)
        async with (
            istiod_http.serving_routes(listener, [web.post("/inject", reviewing(never_answer))])
            if daemon == "istiod"
            else agent_http.serving(listener, never_answer)
        ):
            reader, writer = await asyncio.open_connection(sock=link)
            with closing(writer), suppress(ConnectionResetError):
                assert await reader.read(12) in (b"", b"HTTP/1.1 408")


@pytest.mark.parametrize(("size", "status"), [(8 * 2**20, b" 200 "), (8 * 2**20 + 1, b" 413 ")])
async def test_an_admission_review_may_have_8_mib(size, status):
    review = b'{"apiVersion": "admission.k8s.io/v1", "request": {"uid": "1", "object": {}}}'
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with istiod_http.serving_routes(
            listener, [web.post("/", reviewing(lambda _: Admitted()))]
        ):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            with closing(writer):
                writer.write(POST % (b"/", size) + review.ljust(size))
                assert status in await reader.readline()


@pytest.mark.parametrize(("size", "status"), [(65536, b" 404 "), (65537, b" 431 ")])
def test_the_status_port_takes_64_kib_of_headers_however_they_arrive(agent, size, status):
    head = b"GET / HTTP/1.1\r\nhost: a\r\nb: ".ljust(size - 4, b"c") + b"\r\n\r\n"
    with connect(agent.proxy_config["statusPort"]) as link:
        link.sendall(head)
        assert status in link.recv(100)


def test_the_status_port_sheds_the_longest_idle_of_256_connections(agent):
    with ExitStack() as held:
        links = []
        for _ in range(257):
            links.append(held.enter_context(connect(agent.proxy_config["statusPort"])))
            links[-1].sendall(b"HEAD / HTTP/1.1\r\nhost: a\r\n\r\n")
            assert b" 404 " in links[-1].recv(1000)
        assert links[0].recv(1) == b""
        links[1].sendall(b"HEAD / HTTP/1.1\r\nhost: a\r\n\r\n")
        assert b" 404 " in links[1].recv(1000)
