"""Opens each way by which an operator can ask this istiod."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NoReturn, cast

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import forever
from meshpass_istiod.admin import sockets, spare_socket
from meshpass_istiod.admin.known_identities import verify_known_here
from meshpass_istiod.admin.remote import Revocation
from meshpass_istiod.admin.status.facts import Question
from meshpass_istiod.admin.status.inspector import Inspector
from meshpass_istiod.admin.status.queries import QueryResponder
from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.ca_state import CaState
from meshpass_istiod.ca.rotation.orders import Order, submit
from meshpass_istiod.replicas.report import CaReport
from meshpass_istiod.replicas.status_store import ReplicaStatusStore
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.storage.state_directory import StateDirectory

log = get_logger("admin")

_RETRY_SECONDS = 1


async def start_admin(
    parts: Assembly, report: Callable[[], CaReport], ca_state: CaState, inspector: Inspector
) -> None:
    async def ca_status(_: web.Request) -> web.Response:
        return web.json_response(text=report().encode(parts.clock.now()))

    async def mesh_status(request: web.Request) -> web.Response:
        question = Question(request.query.get("proxy", ""), request.query.get("graph_of"))
        return web.json_response(body=await answer(question))

    async def answer(question: Question) -> bytes:
        with suppress(MeshpassError):  # which the ledger's own task reports
            await ca_state.tracker.ledger.sync()  # another replica may have signed since
        return inspector.encoded(question)

    async def take_order(request: web.Request) -> None:
        order = Order.parse(await request.read(), "the order")
        await submit(ca_state.orders, order)

    async def take_revocation(request: web.Request) -> None:
        asked = msgspec.json.decode(await request.read(), type=Revocation)
        identity = SpiffeId.parse(asked.identity)
        if asked.only_if_known:
            await verify_known_here(identity, ca_state.tracker, inspector.catalog, parts.cluster)
        await ca_state.revocations.set(identity, asked.revoked)

    routes = [
        web.get(sockets.CA_STATUS, ca_status),
        web.get(sockets.STATUS, mesh_status),
        _command(sockets.CA_ORDER, take_order),
        _command(sockets.CA_REVOCATION, take_revocation),
    ]
    if parts.cluster:
        parts.run(
            ReplicaStatusStore(parts.cluster.api, parts.namespace, parts.clock).keep_published(
                report
            )
        )
        parts.run(QueryResponder(parts.cluster.api, parts.namespace, parts.server, answer).run())
    if parts.state:
        try:
            await parts.hold(_serving(parts.state, routes))
        except MeshpassError as error:
            parts.run(_serve_when_possible(parts.state, routes, error))


async def _serve_when_possible(
    state: StateDirectory, routes: list[web.RouteDef], fault: MeshpassError
) -> NoReturn:
    """Answers questions on a spare socket until the state directory takes a real one."""
    # It is no lapse of a duty, as some file systems never take a socket.
    outage = Outage(log, "cannot take 'meshpass ca' commands", "commands are taken again")
    outage.report(fault)
    questions = [
        web.get(route.path, spare_socket.for_own_user(cast(Handler, route.handler)))
        for route in routes
        if route.method == "GET"
    ]
    async with AsyncExitStack() as lasting:
        async with AsyncExitStack() as spare:
            try:
                listener = spare.enter_context(spare_socket.listen(state.path))
                await spare.enter_async_context(serving_routes(listener, questions))
            except MeshpassError as error:
                log.warning("'meshpass status' will not find this istiod: %s", error)
            while outage.reason:
                await asyncio.sleep(_RETRY_SECONDS)
                with suppress(MeshpassError):
                    await lasting.enter_async_context(_serving(state, routes))
                    outage.clear()
        await forever()


def _command(route: str, obey: Callable[[web.Request], Awaitable[None]]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        try:
            await obey(request)
        except (MeshpassError, ValueError, RecursionError) as error:
            return web.Response(status=400, text=str(error))
        return web.Response()

    return web.post(route, handle)


@asynccontextmanager
async def _serving(state: StateDirectory, routes: list[web.RouteDef]) -> AsyncIterator[None]:
    with sockets.bound_socket(state) as listener:
        async with serving_routes(listener, routes):
            yield
