"""Opens each way by which an operator can ask this istiod."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass_istiod.admin import sockets
from meshpass_istiod.admin.board import Board
from meshpass_istiod.admin.report import Report
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.state_directory import StateDirectory

log = get_logger("admin")


async def start_admin(parts: Assembly, report: Callable[[], Report]) -> None:
    async def ca_status(_: web.Request) -> web.Response:
        return web.json_response(text=report().encode(parts.clock.now()))

    if parts.cluster:
        parts.run(Board(parts.cluster.api, parts.namespace, parts.clock).keep_posted(report))
    if parts.state:
        try:
            await parts.hold(_serving(parts.state, [web.get(sockets.CA_STATUS, ca_status)]))
        except MeshpassError as error:  # some file systems take no sockets
            log.warning("'meshpass ca' will not find this istiod: %s", error)


@asynccontextmanager
async def _serving(state: StateDirectory, routes: list[web.RouteDef]) -> AsyncIterator[None]:
    with sockets.listening(state) as listener:
        async with serving_routes(listener, routes):
            yield
