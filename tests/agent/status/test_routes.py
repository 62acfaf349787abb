import http.client
from contextlib import closing

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_agent.http.server import HttpRequest, HttpResponse
from meshpass_agent.status.routes import local_only


@pytest.mark.parametrize(("path", "call"), [("/drain", "drain"), ("/quitquitquit", "quit")])
def test_controls_take_only_post(serve, path, call):
    status = serve()

    refused = status.fetch(path)
    assert (refused.status, refused.headers["allow"], status.calls) == (405, "POST", [])
    assert status.fetch(path, method="POST")[:2] == (200, b"OK")
    assert status.calls == [call]


@pytest.mark.parametrize("path", ["/drain", "/quitquitquit", "/debug/ndsz", "/metrics", "/%64rain"])
def test_traffic_that_envoy_hands_on_is_not_local(serve, path):
    status = serve(METRICS_LOCALHOST_ACCESS_ONLY=True)
    caller = http.client.HTTPConnection("127.0.0.1", status.port, source_address=("127.0.0.6", 0))

    with closing(caller):
        caller.request("POST", path)
        assert caller.getresponse().status == 403
    assert status.calls == []
    assert status.fetch("/metrics").status == 200


@pytest.mark.parametrize(
    ("peer", "expected"),
    [
        *((peer, 200) for peer in ("127.0.0.1", "::1", "::ffff:127.0.0.1")),
        *((peer, 403) for peer in ("::ffff:127.0.0.6", "::6", "10.0.0.1", "::ffff:10.0.0.1", "")),
    ],
)
async def test_who_is_local(peer, expected):
    async def handler(_):
        return HttpResponse(200)

    assert (await local_only(handler)(HttpRequest("GET", "/", "", [], peer))).status == expected


def test_a_drain_that_fails_says_so(serve):
    status = serve()
    status.drain_error = MeshpassError("no answer")

    assert status.fetch("/drain", method="POST")[:2] == (503, b"cannot drain Envoy: no answer\n")


def test_the_name_table(serve):
    status = serve()

    assert status.fetch("/debug/ndsz")[:2] == (404, b"{}")
    status.name_table = '{"table": {}}'
    reply = status.fetch("/debug/ndsz")
    assert (reply.status, reply.json) == (200, {"table": {}})
    assert reply.headers["content-type"] == "application/json"


@pytest.mark.parametrize("envoy", [False, True])
def test_a_real_sidecar_drains_and_quits(world, istiod, envoy):
    agent = world.agent(istiod, envoy=envoy).start().ready()

    assert agent.status("/drain", method="POST")[:2] == (200, b"OK")
    assert agent.readiness().status == 200
    assert agent.status("/quitquitquit", method="POST")[:2] == (200, b"OK")
    assert agent.exit_status() == 0
