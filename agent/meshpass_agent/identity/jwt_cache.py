"""Keeps the workload's JWT-SVIDs by audience, and renews each when it is next asked for."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, NoReturn

from meshpass._internal.clock import Clock, format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwt_svid import Audiences, JwtSvid
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, forever
from meshpass_agent.control_plane.refusal_backoff import RefusedError

log = get_logger("identity")

MOST_CACHED = 256
MOST_PENDING = 256
PATIENCE_SECONDS = 0.5  # for a renewal, when the last token is still valid
RETRY_SECONDS = 1  # after a renewal has failed

_Key = tuple[str, Audiences]


class BusyError(MeshpassError):
    """Too many different tokens are on their way."""


class _Cached(NamedTuple):
    svid: JwtSvid
    since: float
    renew_at: float


class _Pending(NamedTuple):
    task: asyncio.Task[JwtSvid | MeshpassError]
    since: float


class JwtCache:
    """Callers that want the same token share one call to istiod."""

    def __init__(
        self,
        sign: Callable[[str, Audiences], Awaitable[JwtSvid]],
        is_trusted: Callable[[JwtSvid], bool],
        clock: Clock,
    ) -> None:
        """`is_trusted` says whether a token's key is still in the trust bundle."""
        self._sign, self._is_trusted, self._clock = sign, is_trusted, clock
        self._cached: dict[_Key, _Cached] = {}  # the least recently used comes first
        self._pending: dict[_Key, _Pending] = {}
        self._outage = Outage(log, "cannot get a JWT-SVID", "getting JWT-SVIDs again")

    async def run(self) -> NoReturn:
        """A renewal may outlast its caller, so it ends with this task instead."""
        try:
            await forever()
        finally:
            for pending in self._pending.values():
                pending.task.cancel()

    def clear(self) -> None:
        self._cached.clear()

    async def get(self, spiffe_id: str, audiences: Audiences) -> JwtSvid:
        key, now = (spiffe_id, audiences), self._clock.now()
        cached = self._usable(key)
        if cached and cached.since <= now < cached.renew_at:
            return cached.svid
        if key not in self._pending:
            if len(self._pending) >= MOST_PENDING:
                if cached:
                    return cached.svid
                raise BusyError(f"{MOST_PENDING} other JWT-SVIDs are on their way")
            self._pending[key] = _Pending(asyncio.create_task(self._renew(key)), now)
        task, since = self._pending[key]
        if cached:
            patience = min(since + PATIENCE_SECONDS - now, PATIENCE_SECONDS)
            if patience > 0:
                await first_of(_until_done(task), self._clock.sleep(patience))
            if cached := self._usable(key):
                return cached.svid
        if isinstance(outcome := await asyncio.shield(task), MeshpassError):
            raise outcome.with_traceback(None)
        return outcome

    def _usable(self, key: _Key) -> _Cached | None:
        cached = self._cached.pop(key, None)
        if cached and self._clock.now() < cached.svid.expiry and self._is_trusted(cached.svid):
            self._cached[key] = cached
            return cached
        return None

    async def _renew(self, key: _Key) -> JwtSvid | MeshpassError:
        try:
            svid = await self._sign(*key)
            if svid.expiry <= (now := self._clock.now()):
                raise MeshpassError(
                    f"the CA's token expired at {format_time(svid.expiry)}",
                    "Check this host's clock and istiod's.",
                )
        except MeshpassError as error:
            self._outage.report(error)
            if isinstance(error, RefusedError):
                self.clear()
            elif cached := self._cached.get(key):
                now = self._clock.now()
                self._cached[key] = _Cached(cached.svid, now, now + RETRY_SECONDS)
            return error
        finally:
            del self._pending[key]
        self._outage.clear()
        self._cached[key] = _Cached(svid, now, (now + svid.expiry) / 2)
        if len(self._cached) > MOST_CACHED:
            del self._cached[next(iter(self._cached))]
        return svid


async def _until_done(task: asyncio.Task[JwtSvid | MeshpassError]) -> None:
    await asyncio.shield(task)
