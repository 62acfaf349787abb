"""Takes an on-demand Envoy over to the whole configuration, and fails no call on the way.

A server that sends everything knows nothing of held calls, and does not wait for Envoy to warm
anything. It may be Istio's or an older one, so the agent puts its responses in order.
"""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NoReturn

from meshpass._internal.tasks import forever, wait_at_most
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.type_urls import CLUSTER, LISTENER, ROUTES, VIRTUAL_HOST
from meshpass._internal.xds.variants import DELTA
from meshpass_agent.xds_proxy.conversation import Write

_LONGEST_STEP_SECONDS = 10  # one cluster or listener that cannot warm must not stop the others
_WORKERS_LAG_SECONDS = 0.5  # Envoy acknowledges a change before its workers have it
_OWN_NONCE = "meshpass-handover-"


class Handover:
    """Mediates one stream of an on-demand Envoy. It changes nothing if that is still so served."""

    def __init__(self, socket: str, note_unfinished: Callable[[bool], None], write: Write) -> None:
        """If a stream ends with its handover unfinished, the next one needs a handover too."""
        self._socket, self._note_unfinished, self._write = socket, note_unfinished, write
        self._is_whole: bool | None = None  # until the stream shows it
        self._held_back: dict[str, list[Any]] = {ROUTES: [], LISTENER: [], VIRTUAL_HOST: []}
        self._asked: set[str] = set()  # types
        self._unanswered: dict[str, str | None] = {}  # by type, the last nonce until its answer
        self._has_rejected_listeners = False
        self._awaited_routes: set[str] = set()
        self._held_hosts: set[str] = set()
        self._spellings: defaultdict[str, set[str]] = defaultdict(set)  # by the routes' name
        self._waiting: set[str] = set()  # the clusters that connections may be held on
        self._to_remove: set[str] = set()  # clusters, once no call can be held on them
        self._nonces = (f"{_OWN_NONCE}{number}" for number in itertools.count())
        self._news, self._writing = asyncio.Event(), asyncio.Lock()

    def request(self, request: Request) -> bool:
        """Says whether the request answered the agent, and if so takes that answer out of it."""
        if self._is_whole is False:
            return False
        type_url, nonce = request.type_url, request.response_nonce
        self._note_names(request)
        if nonce == self._unanswered.get(type_url):
            self._unanswered[type_url] = None
            if type_url == LISTENER:
                self._has_rejected_listeners = request.HasField("error_detail")
        self._news.set()
        if is_own := bool(nonce.startswith(_OWN_NONCE)):
            request.ClearField("response_nonce")
            request.ClearField("error_detail")
        return is_own

    async def respond(self, type_url: str, payload: bytes) -> None:
        if self._is_whole is False or type_url not in (CLUSTER, LISTENER, ROUTES, VIRTUAL_HOST):
            async with self._writing:
                await self._write(payload)
            return
        response = DELTA.parse_response(payload)
        if self._is_whole is None:
            # On demand, nothing comes before the clusters.
            self._is_whole = type_url != CLUSTER or names.MARKER in response.removed_resources
            self._note_unfinished(self._is_whole)
            if not self._is_whole:
                self._held_hosts, self._waiting = set(), set()
                self._spellings.clear()
                await self.respond(type_url, payload)
                return
        gone = response.removed_resources
        self._to_remove.update(x for x in gone if x.startswith(names.RESUME))
        gone[:] = [x for x in gone if not x.startswith(names.RESUME) and x != names.RESUME_LISTENER]
        if type_url in self._held_back:
            self._held_back[type_url].append(response)
        else:
            await self._send(response)
        self._news.set()

    async def run(self) -> NoReturn:
        await self._until(lambda: bool(self._is_whole and any(self._held_back.values())))
        # Envoy answers for clusters only once they are warm.
        await self._step(lambda: CLUSTER in self._unanswered and self._has_answered(CLUSTER))
        await self._replace_routes()
        await self._replace_listeners()
        # A connection that went on before its listener was active would leave in plain text.
        await self._until(lambda: self._are_listeners_active() and not self._has_rejected_listeners)
        await self._resume_calls()
        self._note_unfinished(False)
        await wait_at_most(names.HELD_SECONDS, self._resume_late_calls())
        await self._send_own(CLUSTER, removed_resources=sorted(self._to_remove))
        await self._send_own(LISTENER, removed_resources=[names.RESUME_LISTENER])
        await forever()

    async def _replace_routes(self) -> None:
        """Only VHDS ends a request's wait for its host, so the whole routes first go that way."""
        from meshpass_agent.xds_proxy.on_demand import handover_responses  # rarely needed

        responses = self._held_back[ROUTES]
        await self._step(lambda: bool(responses) or ROUTES not in self._asked)
        if VIRTUAL_HOST in self._asked:
            hosts, replaced = handover_responses.hosts_in(responses, self._held_hosts)
            answers = handover_responses.answers_to(self._spellings)
            await self._send_own(VIRTUAL_HOST, hosts + answers, removed_resources=replaced)
            await self._step(lambda: self._has_answered(VIRTUAL_HOST))
            await asyncio.sleep(_WORKERS_LAG_SECONDS)
            await self._send_own(VIRTUAL_HOST, handover_responses.answers_to(self._spellings))
        await self._release(ROUTES)
        await self._release(VIRTUAL_HOST)

    async def _replace_listeners(self) -> None:
        from meshpass_agent.xds_proxy.on_demand import handover_responses

        responses = self._held_back[LISTENER]
        await self._until(lambda: bool(responses))
        for listeners in handover_responses.listener_stages(responses[0], self._socket):
            await self._send_own(LISTENER, listeners)
            await self._step(self._are_listeners_active)
        await self._release(LISTENER)

    async def _resume_calls(self) -> None:
        from meshpass_agent.xds_proxy.on_demand import handover_responses

        waiting, self._waiting = self._waiting, set()
        self._to_remove |= waiting
        await self._send_own(CLUSTER, handover_responses.clusters_for(waiting, self._socket))
        await self._step(lambda: self._has_answered(CLUSTER))

    async def _resume_late_calls(self) -> NoReturn:
        while True:
            await self._until(lambda: bool(self._waiting))
            await self._resume_calls()

    def _note_names(self, request: Request) -> None:
        type_url, added = request.type_url, request.resource_names_subscribe
        self._asked.add(type_url)
        if type_url == CLUSTER:
            if (held := request.initial_resource_versions) and names.MARKER not in held:
                self._is_whole = True  # an earlier stream began the handover
            self._waiting.update(x for x in added if names.may_still_hold(x, time.time()))
        elif type_url == ROUTES:
            self._awaited_routes |= set(added).difference(request.initial_resource_versions)
            self._awaited_routes.difference_update(request.resource_names_unsubscribe)
        elif type_url == VIRTUAL_HOST:
            self._held_hosts.update(request.initial_resource_versions)
            for name in added:
                self._spellings[names.host_in(name)[0]].add(name)

    def _has_answered(self, type_url: str) -> bool:
        return self._unanswered.get(type_url) is None

    def _are_listeners_active(self) -> bool:
        """Envoy asks for a new listener's routes before it answers for the listener."""
        is_answered = self._has_answered(LISTENER) and self._has_answered(ROUTES)
        return is_answered and not self._awaited_routes

    async def _release(self, type_url: str) -> None:
        while self._held_back[type_url]:
            await self._send(self._held_back[type_url].pop(0))
        del self._held_back[type_url]

    async def _send_own(self, type_url: str, entries: bytes = b"", **fields: Any) -> None:
        response = DELTA.response(type_url=type_url, nonce=next(self._nonces), **fields)
        response.MergeFromString(entries)
        await self._send(response)

    async def _send(self, response: Any) -> None:
        async with self._writing:
            self._unanswered[response.type_url] = response.nonce
            if response.type_url == ROUTES:
                arrived = (item.name for item in response.resources)
                self._awaited_routes.difference_update(arrived, response.removed_resources)
            await self._write(response.SerializeToString())

    async def _step(self, is_done: Callable[[], bool]) -> None:
        await wait_at_most(_LONGEST_STEP_SECONDS, self._until(is_done))

    async def _until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self._news.clear()
            await self._news.wait()
