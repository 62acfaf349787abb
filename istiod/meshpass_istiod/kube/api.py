"""Calls to the API server. Objects stay as JSON, as the watches keep only a few fields."""

import asyncio
import copy
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, nullcontext
from http import HTTPStatus
from typing import Any, Self

import httpx2 as httpx
import msgspec

from meshpass._internal.errors import MeshpassError, UnreachableError
from meshpass_istiod.kube.connection import ApiConnection, Clients
from meshpass_istiod.kube.json_text import decode
from meshpass_istiod.kube.kubeconfig import Context
from meshpass_istiod.kube.retry_after import Pauses
from meshpass_istiod.kube.server_clock import ServerClock

Json = dict[str, Any]

DEADLINE_SECONDS = 10
_PAGE_SECONDS = 60
_LATE_SECONDS = 10  # for the end of a watch to arrive
_THROTTLED_TRIES = 3
_MERGE_PATCH = "application/merge-patch+json"
_APPLY_PATCH = "application/apply-patch+yaml"
_UPDATE_TRIES = 5


class ApiError(MeshpassError):
    """A call to the API server has failed."""

    def __init__(self, status: int, message: str) -> None:
        """`status` is HTTP's, or 0 if there was no answer."""
        super().__init__(message)
        self.status = status


class ApiUnreachableError(ApiError, UnreachableError):
    """The API server did not answer, or is failing or overloaded."""

    is_shared = True


class Api:
    """Makes calls to one API server, and opens watches on it."""

    def __init__(self, context: Context) -> None:
        """Nothing is sent yet."""
        self._connection = ApiConnection(context)
        self._accept = "application/json, */*"  # the token keys have a type of their own
        self._pauses = Pauses()
        self.clock = ServerClock()
        self._limit: asyncio.Semaphore | nullcontext[None] = nullcontext()

    def limited(self, at_once: int) -> Self:
        """The same connection, on which only so many calls run at once. The rest queue."""
        api = copy.copy(self)
        api._limit = asyncio.Semaphore(at_once)
        return api

    def metadata_only(self) -> Self:
        """The same connection, whose lists come with no Secret's data."""
        api = copy.copy(self)
        api._accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
        return api

    async def close(self) -> None:
        await self._connection.close()

    async def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        seconds: float = DEADLINE_SECONDS,
        patch_type: str = _MERGE_PATCH,
    ) -> Json:
        """A throttled call has done nothing, so it is made again."""
        content_type = patch_type if method == "PATCH" else "application/json"
        headers = {"content-type": content_type, "accept": self._accept}
        content = None if body is None else msgspec.json.encode(body)
        async with self._limit:
            client, tries_left = (await self._clients()).calls, _THROTTLED_TRIES
            deadline = time.monotonic() + seconds
            while True:
                await self._wait_out_pause(path, min(deadline - time.monotonic(), DEADLINE_SECONDS))
                try:
                    with self._failures_named():
                        async with asyncio.timeout(deadline - time.monotonic()):
                            reply = await client.request(
                                method, path, params=query, content=content, headers=headers
                            )
                        self.clock.note(reply.headers.get("date", ""))
                        await self._check(path, reply)
                        return decode(reply.content)
                except ApiError as error:
                    tries_left -= 1
                    is_throttled = error.status == HTTPStatus.TOO_MANY_REQUESTS
                    if not (is_throttled and tries_left and self._pauses.of(path)):
                        raise

    async def apply(self, path: str, item: Json, manager: str) -> Json:
        """A server-side apply, which takes its fields from any other owner."""
        query = {"fieldManager": manager, "force": "true"}
        return await self.call("PATCH", path, item, query, patch_type=_APPLY_PATCH)

    async def get_if_present(self, path: str) -> Json | None:
        try:
            return await self.call("GET", path)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None

    async def pages(self, path: str, size: int, query: Mapping[str, str]) -> AsyncIterator[Json]:
        """Yields a list's pages, one call for each."""
        query = {**query, "limit": str(size)}
        while True:
            yield (page := await self.call("GET", path, query=query, seconds=_PAGE_SECONDS))
            if not (more := page["metadata"].get("continue")):
                return
            query["continue"] = more

    async def update(self, path: str, change: Callable[[Json], Json | None]) -> Json | None:
        """Write what `change` makes of the object, unless that is None, and return the result.

        An absent object is shown with only its name, and created. If another writer comes in
        between, `change` is asked again.
        """
        collection, _, name = path.rpartition("/")
        tries_left = _UPDATE_TRIES
        while True:
            found = await self.get_if_present(path)
            if (wanted := change(found or {"metadata": {"name": name}})) is None:
                return None
            try:
                return await self.call(*(("PUT", path) if found else ("POST", collection)), wanted)
            except ApiError as error:
                tries_left -= 1
                if error.status != HTTPStatus.CONFLICT or not tries_left:
                    raise

    @asynccontextmanager
    async def watch(
        self, path: str, query: Mapping[str, str], seconds: int
    ) -> AsyncIterator[AsyncIterator[Json]]:
        """Enters once the server has accepted the watch, which it ends after `seconds`.

        That end is the only sure sign of life, as a quiet kind gets no bookmarks.
        """
        await self._wait_out_pause(path, DEADLINE_SECONDS)
        client = (await self._clients()).watches
        query = {**query, "watch": "true", "timeoutSeconds": str(seconds)}
        timeout = httpx.Timeout(DEADLINE_SECONDS, read=seconds + _LATE_SECONDS)
        with self._failures_named():
            async with client.stream("GET", path, params=query, timeout=timeout) as reply:
                await self._check(path, reply)
                yield _events(reply)

    async def _wait_out_pause(self, path: str, seconds: float) -> None:
        """If `Retry-After` asks for longer than `seconds`, the refusal is repeated at once."""
        deadline = time.monotonic() + seconds
        while pause := self._pauses.of(path):
            if time.monotonic() + pause.seconds >= deadline:
                await _raise_for_status(pause.reply)
            await asyncio.sleep(pause.seconds)

    async def _clients(self) -> Clients:
        """It comes before a call's deadline starts, as a plugin may be prompting."""
        try:
            return await self._connection.clients()
        except MeshpassError as error:
            raise ApiError(0, str(error)) from None

    async def _check(self, path: str, reply: httpx.Response) -> None:
        if reply.status_code == HTTPStatus.UNAUTHORIZED:
            self._connection.forget_credential()
        elif _is_overloaded(reply):
            await reply.aread()
            self._pauses.note(path, reply)
        await _raise_for_status(reply)

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, OSError, msgspec.DecodeError) as error:
            cause = str(error) or type(error).__name__
            kind = ApiError if _is_distrust(error) else ApiUnreachableError
            raise kind(0, f"the API server at {self._connection.url}: {cause}") from None


def is_in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


async def _events(reply: httpx.Response) -> AsyncIterator[Json]:
    # By bytes: splitting as text would also split at a U+2028 inside a string.
    pending = b""
    async for chunk in reply.aiter_bytes():
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            yield decode(line)


async def _raise_for_status(reply: httpx.Response) -> None:
    if not reply.is_success:
        content = await reply.aread()
        try:
            message = msgspec.json.decode(content, type=Json)["message"]
        except (ValueError, RecursionError, KeyError):
            message = reply.reason_phrase
        kind = ApiUnreachableError if _is_overloaded(reply) else ApiError
        raise kind(reply.status_code, f"the API server answered {reply.status_code}: {message}")


def _is_overloaded(reply: httpx.Response) -> bool:
    return reply.is_server_error or reply.status_code == HTTPStatus.TOO_MANY_REQUESTS


def _is_distrust(error: BaseException | None) -> bool:
    """httpx wraps the error of `ssl` in several of its own."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
