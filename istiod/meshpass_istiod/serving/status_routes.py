"""The routes that tell whether istiod is ready, and give its metrics and version."""

import asyncio
from collections.abc import Callable

import prometheus_client
from aiohttp import web

from meshpass import __version__


def status_routes(why_unready: Callable[[], str | None]) -> list[web.RouteDef]:
    scrapes = asyncio.Lock()

    async def ready(_: web.Request) -> web.Response:
        reason = why_unready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ready'}\n")

    async def metrics(_: web.Request) -> web.Response:
        async with scrapes:  # one in each turn of the loop, however many are asking
            await asyncio.sleep(0)
            return web.Response(text=prometheus_client.generate_latest().decode())

    async def version(_: web.Request) -> web.Response:
        return web.Response(text=f"{__version__}\n")

    return [web.get("/ready", ready), web.get("/metrics", metrics), web.get("/version", version)]
