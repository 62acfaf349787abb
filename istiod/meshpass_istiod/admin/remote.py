"""The operator's side: one mesh, reached by its state directory or by its cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from typing import Protocol
from urllib.parse import urlencode

import msgspec

from meshpass._internal.clock import SystemClock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.admin import mesh_status, sockets
from meshpass_istiod.admin.known_identities import verify_known_in_cluster
from meshpass_istiod.admin.status import queries
from meshpass_istiod.admin.status.call_graph import CallGraph
from meshpass_istiod.admin.status.facts import Question
from meshpass_istiod.admin.status.overview import Overview
from meshpass_istiod.ca.revocation import revocation_list
from meshpass_istiod.ca.rotation import orders
from meshpass_istiod.kube.api import Api
from meshpass_istiod.kube.kubeconfig import Context
from meshpass_istiod.storage.documents import ClusterDocument


class Revocation(msgspec.Struct):
    """The body of a request to revoke an identity, or to undo that."""

    identity: str
    revoked: bool
    only_if_known: bool = False


class MeshClient(Protocol):
    """The operator's access to one mesh, whether by its state directory or by its cluster."""

    async def mesh_status(self) -> mesh_status.MeshStatus: ...

    async def overview(self, proxy: str) -> Overview:
        """Returns the state of every proxy or, in detail, of those with that name."""

    async def call_graph(self, namespace: str) -> CallGraph:
        """Returns the calls of every proxy, or of those in that namespace."""

    async def give(self, order: orders.Order) -> None: ...

    async def set_revoked(
        self, identity: SpiffeId, revoked: bool, *, only_if_known: bool
    ) -> None: ...


class _BySocket:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def mesh_status(self) -> mesh_status.MeshStatus:
        return mesh_status.of_state_directory(self._folder)

    async def overview(self, proxy: str) -> Overview:
        return Overview.of(self._ask(Question(proxy)))

    async def call_graph(self, namespace: str) -> CallGraph:
        return CallGraph.of(self._ask(Question("", graph_of=namespace)))

    def _ask(self, question: Question) -> dict[Path, bytes | MeshpassError]:
        route = f"{sockets.STATUS}?{urlencode(msgspec.to_builtins(question))}"
        if not (replies := sockets.ask_each(self._folder, route)):
            raise sockets.none_running(self._folder)
        return replies

    async def give(self, order: orders.Order) -> None:
        sockets.tell_one(self._folder, sockets.CA_ORDER, order.encode())

    async def set_revoked(self, identity: SpiffeId, revoked: bool, *, only_if_known: bool) -> None:
        body = msgspec.json.encode(Revocation(str(identity), revoked, only_if_known))
        sockets.tell_one(self._folder, sockets.CA_REVOCATION, body)


class _ByApi:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace

    async def mesh_status(self) -> mesh_status.MeshStatus:
        return await mesh_status.of_cluster(self._api, self._namespace)

    async def overview(self, proxy: str) -> Overview:
        replies, problems = await self._ask(Question(proxy))
        if all(isinstance(reply, MeshpassError) for reply in replies.values()):
            return Overview([], [], [*problems, *map(str, replies.values())], [])
        return Overview.of(replies)

    async def call_graph(self, namespace: str) -> CallGraph:
        replies, _ = await self._ask(Question("", graph_of=namespace))
        return CallGraph.of(replies)

    async def _ask(self, question: Question) -> tuple[dict[str, bytes | MeshpassError], list[str]]:
        """Returns each replica's reply, and the problems in the replicas' reports."""
        try:
            known, absent = await self.mesh_status(), None
        except mesh_status.NoReportError as error:  # perhaps only the reports are failing
            known, absent = error.silent, error
            if not (known.servers or await queries.has_been_set_up(self._api, self._namespace)):
                raise
        servers = [report.server for report in known.servers]
        replies = await queries.ask(self._api, self._namespace, servers, question)
        if absent and not replies:
            raise absent
        return replies, known.problems

    async def give(self, order: orders.Order) -> None:
        await orders.submit(ClusterDocument(self._api, self._namespace, orders.PLACE), order)

    async def set_revoked(self, identity: SpiffeId, revoked: bool, *, only_if_known: bool) -> None:
        if only_if_known:
            await verify_known_in_cluster(identity, self._api, self._namespace)
        document = ClusterDocument(self._api, self._namespace, revocation_list.PLACE)
        ready = [report for report in (await self.mesh_status()).servers if report.is_ready]
        in_force = max(ready, key=lambda report: report.reported_at).revoked if ready else None
        # A serial from one wrong clock would outrank every list that is restored later.
        own = SystemClock().now()
        theirs = self._api.clock.now() or own
        now = median([own, theirs, max((item.reported_at for item in ready), default=theirs)])
        await revocation_list.set_revoked(document, identity, revoked, in_force, now)


def by_state_directory(folder: Path) -> MeshClient:
    return _BySocket(folder)


@asynccontextmanager
async def by_cluster(context: Context, namespace: str) -> AsyncIterator[MeshClient]:
    api = Api(context)
    try:
        yield _ByApi(api, namespace)
    finally:
        await api.close()
