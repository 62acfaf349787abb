"""How the operator asks every replica in a cluster: through two ConfigMaps, so RBAC decides.

Nothing is written until someone asks, and no path to istiod's pods is needed.
"""

import asyncio
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import NoReturn

import msgspec

from meshpass._internal.backoff import Backoff
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_istiod.admin.status.facts import Question, ReplicaAnswer
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError
from meshpass_istiod.replicas.replies import VERSION
from meshpass_istiod.storage.documents import (
    ClusterDocument,
    Content,
    DocumentLocation,
    TooLargeError,
)
from meshpass_istiod.storage.state_directory import Record, decode_record

log = get_logger("admin")

QUERIES = DocumentLocation(kinds.CONFIG_MAPS, "meshpass-status-questions", "questions.json")
ANSWERS = "meshpass-status-answers"

_PATIENCE_SECONDS, _LOOK_SECONDS = 5, 0.1
_UNASKED_SECONDS = 2  # for any replica to answer, when none is known
_ABANDONED_SECONDS = 600  # by the askers' clocks, which may differ
_MOST_QUERIES = 10
_WRITE_TRIES = 4


class _Query(Question, kw_only=True):
    asked_at: float


class _Queries(Record):
    asked: dict[str, _Query]


def _decode(content: Content, origin: str) -> dict[str, _Query]:
    return {} if content is None else decode_record(content, _Queries, [VERSION], origin).asked


def _encode(asked: dict[str, _Query]) -> bytes:
    return msgspec.json.encode(_Queries(asked, version=VERSION))


def _place(query: str, server: str) -> DocumentLocation:
    key = re.sub(r"[^\w.-]+", "_", f"{query}.{server}", flags=re.ASCII)
    return DocumentLocation(kinds.CONFIG_MAPS, ANSWERS, key, is_large=True)


def _instead(content: bytes, _: Content) -> Content:
    return content


class QueryResponder:
    """Watches the ConfigMap of queries, and writes this replica's answer to each new one."""

    def __init__(
        self, api: Api, namespace: str, server: str, answer: Callable[[Question], Awaitable[bytes]]
    ) -> None:
        self._api, self._namespace, self._server, self._answer = api, namespace, server, answer
        self._queries = ClusterDocument(api, namespace, QUERIES)
        self._asked: Watched[dict[str, _Query]] = Watched({})

    async def run(self) -> NoReturn:
        with suppress(MeshpassError):  # it is made here so that askers need no right to create
            await self._queries.update(lambda content: None if content else _encode({}))
        await first_of(self._queries.follow(self._take), self._answer_each())

    def _take(self, content: Content | MeshpassError) -> None:
        with suppress(MeshpassError):  # the watch reports its own faults, and the asker the rest
            if not isinstance(content, MeshpassError):
                self._asked.set(_decode(content, self._queries.origin))

    async def _answer_each(self) -> NoReturn:
        seen: dict[str, _Query] = {}
        while True:
            asked = await self._asked.changed_from(seen)
            for name in [name for name in asked if name not in seen][-_MOST_QUERIES:]:
                await self._write_answer(name, await self._answer(asked[name]))
            seen = asked

    async def _write_answer(self, query: str, content: bytes) -> None:
        document = ClusterDocument(self._api, self._namespace, _place(query, self._server))
        backoff = Backoff(0.1, 1)
        for _ in range(_WRITE_TRIES):
            try:
                return await document.update(partial(_instead, content))
            except (ApiError, TooLargeError) as error:
                failure = f"{self._server} cannot write its answer: {error}"
                if isinstance(error, TooLargeError):
                    content = msgspec.json.encode(
                        ReplicaAnswer(VERSION, self._server, [], [failure], [], is_too_large=True)
                    )
            await asyncio.sleep(backoff.next_delay())
        return log.warning("%s", failure)


async def has_been_set_up(api: Api, namespace: str) -> bool:
    """Whether an istiod has ever run there."""
    return bool(await api.get_if_present(QUERIES.kind.path(namespace, QUERIES.name)))


async def ask(
    api: Api, namespace: str, servers: Collection[str], question: Question
) -> dict[str, bytes | MeshpassError]:
    """What each of `servers` answers, or why it does not.

    The answer of any other replica is taken too, as one that cannot report may still answer.
    """
    queries, name = ClusterDocument(api, namespace, QUERIES), secrets.token_hex(6)
    path = kinds.CONFIG_MAPS.path(namespace, ANSWERS)
    places = {server: ClusterDocument(api, namespace, _place(name, server)) for server in servers}
    found: dict[str, Content] = dict.fromkeys(servers)
    keys: set[str] = set()
    try:
        await _edit(queries, name, _Query(question.proxy, question.graph_of, asked_at=time.time()))
        deadline = time.monotonic() + (_PATIENCE_SECONDS if servers else _UNASKED_SECONDS)
        while not (servers and all(found.values())) and time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_SECONDS)
            answers = await api.get_if_present(path) or {}
            keys = set(answers.get("binaryData", ()))
            found = {server: place.content_of(answers) for server, place in places.items()}
            for key in keys - {_place(name, server).key for server in servers}:
                query, _, server = key.partition(".")
                if query == name:
                    place = ClusterDocument(api, namespace, _place(name, server))
                    found[server] = place.content_of(answers)
    finally:
        with suppress(ApiError):  # then the next asker clears up
            still_open = await _edit(queries, name, None)
            if finished := [key for key in keys if key.partition(".")[0] not in still_open]:
                await api.call("PATCH", path, {"binaryData": dict.fromkeys(finished)})
    silent = f"did not answer within {_PATIENCE_SECONDS} s"
    return {
        server: content or MeshpassError(f"the istiod {server} {silent}")
        for server, content in found.items()
    }


async def _edit(document: ClusterDocument, name: str, query: _Query | None) -> set[str]:
    """Add or remove one query, and return those that are open."""
    asked: dict[str, _Query] = {}

    def change(content: Content) -> Content:
        nonlocal asked
        earlier, oldest = _decode(content, document.origin), time.time() - _ABANDONED_SECONDS
        asked = {
            key: item for key, item in earlier.items() if key != name and item.asked_at > oldest
        }
        asked |= {name: query} if query else {}
        return _encode(asked)

    await document.update(change)
    return set(asked)
