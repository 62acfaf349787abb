"""The socket that has no file mode is still for istiod's own user alone."""

import asyncio

import pytest
from aiohttp import web

from meshpass_istiod.admin import spare_socket
from meshpass_istiod.serving.http import serving_routes

pytestmark = pytest.mark.loopback

STRANGER = 54321


async def test_each_end_checks_the_others_user(tmp_path, monkeypatch):
    async def facts(_):
        return web.Response(text="facts")

    async def ask(*users):
        """The client checks first, and then the server."""
        seen = list(users)
        monkeypatch.setattr(spare_socket, "_user_at", lambda end: seen.pop(0) or user_at(end))
        return [*(await asyncio.to_thread(spare_socket.ask_each, tmp_path, "/", 30)).values()]

    user_at, routes = spare_socket._user_at, [web.get("/", spare_socket.for_own_user(facts))]
    with spare_socket.listen(tmp_path) as listener:
        async with serving_routes(listener, routes):
            assert await ask(None, None) == [b"facts"]
            assert await ask(STRANGER) == []
            assert "refuses" in str(await ask(None, STRANGER))
