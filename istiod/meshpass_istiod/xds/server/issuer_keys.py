"""Keeps the keys of every issuer that a RequestAuthentication names."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NoReturn

from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.authn.fetcher import Fetcher
from meshpass_istiod.authn.oidc import discover_keys
from meshpass_istiod.authn.own_issuer import OwnIssuer
from meshpass_istiod.authn.urls import Network
from meshpass_istiod.config.request_authentication.jwks import usable_jwks
from meshpass_istiod.config.request_authentication.spec import KeySource

log = get_logger("authn")

_AT_ONCE = 64
_LONGEST_FETCH = 30
_LONGEST_RETRY = 30
_OWN_KEYS_SECONDS = 5  # that policies wait for them at a start


class IssuerKeys:
    """Fetches and refreshes the JWKS that istiod puts in proxies' JWT filters."""

    def __init__(self, allowed: Sequence[Network], refresh_seconds: float, clock: Clock) -> None:
        # A source is here once it has been tried. Empty text means that it has no keys.
        self.held: Watched[dict[KeySource, str]] = Watched({})
        self.own: Mapping[KeySource, OwnIssuer] = {}  # these need no fetch
        self._allowed = allowed
        self._refresh_seconds = refresh_seconds
        self._clock = clock
        self._wanted: Watched[Mapping[KeySource, float]] = Watched({})
        self._limit = asyncio.Semaphore(_AT_ONCE)

    def want(self, sources: Mapping[KeySource, float]) -> None:
        """Sets the key sources to follow, each with the seconds that a fetch may take."""
        self._wanted.set(sources)

    async def run(self) -> NoReturn:
        following: dict[KeySource, asyncio.Task[NoReturn]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                wanted = self._wanted.value
                for source in following.keys() - wanted.keys():
                    following.pop(source).cancel()
                for source in wanted.keys() - following.keys():
                    following[source] = tasks.create_task(self._follow(source))
                self.held.set({key: text for key, text in self.held.value.items() if key in wanted})
                await self._wanted.changed_from(wanted)

    async def _follow_own(self, source: KeySource, issuer: OwnIssuer) -> NoReturn:
        await wait_at_most(_OWN_KEYS_SECONDS, issuer.keys.wait_for(bool))
        while True:
            keys = usable_jwks(issuer.key_set(), takes_secrets=False)
            self.held.set(self.held.value | {source: keys})
            await issuer.keys.changed_from(issuer.keys.value)

    async def _follow(self, source: KeySource) -> NoReturn:
        if issuer := self.own.get(source):
            await self._follow_own(source, issuer)
        owner, keys = source.uri or source.issuer, ""
        outage = Outage(log, "cannot fetch token keys", f"fetched the token keys of {owner}")
        backoff = Backoff(1, _LONGEST_RETRY)
        with outage:
            while True:
                try:
                    if not (keys := await self._fetch(source)):
                        raise MeshpassError(f"{owner} has no usable public key")
                except MeshpassError as error:
                    effect = "its last good keys serve" if keys else "its tokens are refused"
                    outage.report(f"{error}; {effect}")
                    delay = backoff.next_delay(at_most=self._refresh_seconds)
                else:
                    outage.clear()
                    backoff.reset()
                    delay = self._refresh_seconds
                self.held.set(self.held.value | {source: keys})
                await self._clock.sleep(delay)

    async def _fetch(self, source: KeySource) -> str:
        fetcher = Fetcher(self._allowed, min(self._wanted.value.get(source, 0), _LONGEST_FETCH))
        async with self._limit:
            if source.uri:
                document = await fetcher.get_object(source.uri)
            else:
                document = await discover_keys(fetcher, source.issuer)
        try:
            return usable_jwks(document, takes_secrets=False)
        except ValueError as error:
            raise MeshpassError(f"{source.uri or source.issuer}: {error}") from None
