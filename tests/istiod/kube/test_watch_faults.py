"""Watches and calls against a scripted server, for what a real one does only now and then."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from email.utils import formatdate

import httpx2 as httpx
import pytest
from aiohttp import web

from meshpass._internal.outage import Outage
from meshpass_istiod.kube import api as apis
from meshpass_istiod.kube import informer as informers
from meshpass_istiod.kube.api import ApiError
from meshpass_istiod.kube.retry_after import Pauses
from tests.istiod.kube.test_informer import Follower, api_at, eventually, note
from tests.support.ports import free_port


class Server:
    """Each watch takes the next word of `watches`. After those, it ends when it was asked to."""

    def __init__(self):
        self.text, self.watches, self.refusals, self.seen = "old", [], [], []
        self.is_behind = False

    def count(self, kind):
        return sum(item == kind for item, _ in self.seen)

    async def handle(self, request):
        query = request.query
        kind = "watch" if "watch" in query else "probe" if query.get("limit") == "1" else "list"
        self.seen.append((kind, time.monotonic()))
        if self.refusals and request.path != "/other":
            return web.Response(status=429, headers={"retry-after": self.refusals.pop(0)})
        if kind == "probe" and self.is_behind:
            return web.json_response({"metadata": {"resourceVersion": "6"}, "items": []})
        if kind != "watch":
            items = [note("shop", "a", self.text)]
            return web.json_response({"metadata": {"resourceVersion": "7"}, "items": items})
        await (reply := web.StreamResponse()).prepare(request)
        if (fault := self.watches.pop(0) if self.watches else None) == "error":
            event = {"type": "ERROR", "object": {"message": "no cache"}}
            await reply.write(json.dumps(event).encode() + b"\n")
        else:
            await asyncio.sleep(3600 if fault == "silent" else 0.05)
        return reply


@asynccontextmanager
async def serving(server):
    runner = web.ServerRunner(web.Server(server.handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    api = api_at(f"http://127.0.0.1:{port}")
    try:
        yield api
    finally:
        await api.close()
        await runner.cleanup()


@asynccontextmanager
async def following(server):
    async with serving(server) as api, (follower := Follower(api, "shop")).running():
        await eventually(lambda: follower.holds(a="old"))
        yield follower


@pytest.fixture(autouse=True)
def _short_watches(monkeypatch):
    monkeypatch.setattr(informers, "_WATCH_SECONDS", (0, 0))
    monkeypatch.setattr(apis, "_LATE_SECONDS", 1)


async def test_a_quiet_watch_is_resumed_with_no_outage_and_no_list(caplog):
    async with following(server := Server()):
        await eventually(lambda: server.count("watch") > 3)

    assert server.count("list") == 1
    assert not caplog.messages


async def test_a_watch_that_goes_silent_lists_again_with_no_outage(caplog):
    (server := Server()).watches = ["silent"]
    async with following(server) as follower:
        server.text = "new"
        await eventually(lambda: follower.holds(a="new"))

    assert not caplog.messages


async def test_so_does_one_that_is_resumed_at_a_server_that_is_behind(caplog):
    async with following(server := Server()) as follower:
        server.text, server.is_behind = "restored", True
        await eventually(lambda: follower.holds(a="restored"))

    assert not caplog.messages


@pytest.mark.parametrize("limit", ["_LONGEST_SILENCE", "_LONGEST_UNLISTED"])
async def test_and_one_that_looks_well_and_misses_changes(monkeypatch, limit):
    monkeypatch.setattr(informers, limit, 0.2)
    async with following(server := Server()) as follower:
        server.text = "new"
        await eventually(lambda: follower.holds(a="new"))


async def test_watches_that_keep_breaking_are_one_outage_until_one_works(caplog):
    (server := Server()).watches = ["error"] * 4
    async with following(server) as follower:
        await eventually(lambda: any("no cache" in item.text for item in Outage.lapses()))
        await eventually(lambda: not (server.watches or follower.informer.outage.reason))

    assert [line for line in caplog.messages if "cannot" in line] == [
        "cannot watch configmaps: the API server ended it: no cache"
    ]


async def test_a_throttled_call_is_made_again_when_the_server_says():
    (server := Server()).refusals = ["1"]
    async with serving(server) as api:
        assert await api.call("GET", "/one")

    (_, refused), (_, served) = server.seen
    assert served - refused >= 0.99


async def test_a_long_pause_holds_back_every_request_for_that_path_alone():
    (server := Server()).refusals = ["120"]
    async with serving(server) as api:
        for _ in range(2):
            with pytest.raises(ApiError, match="429"):
                await api.call("GET", "/one")
        with pytest.raises(ApiError, match="429"):
            async with api.watch("/one", {}, 1):
                pass
        assert len(server.seen) == 1
        assert await api.call("GET", "/other")


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("date", 100), ("9" * 400, 300), ("9" * 5000, 0), ("-1", 0), ("soon", 0), ("", 0)],
    ids=range(7),
)
def test_retry_after_is_a_number_or_a_date_and_is_capped(header, seconds):
    header = formatdate(time.time() + 100, usegmt=True) if header == "date" else header
    (pauses := Pauses()).note("/", httpx.Response(503, headers={"retry-after": header}))

    assert (pauses.of("/") or [0])[0] == pytest.approx(seconds, abs=3)
