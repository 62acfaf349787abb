"""Keeps an issuer's published keys current. While it is unreachable, the last good ones serve."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn, Self

from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_istiod.authn.signed_token import SignedToken, VerifyingKey
from meshpass_istiod.config.request_authentication.jwks import MOST_KEYS, signature_key

log = get_logger("authn")

REST_SECONDS = 5  # between two fetches, however many unknown keys are shown
REFRESH_SECONDS = 300  # so that a withdrawn key stops working
_LONGEST_RETRY = 60


class SignatureVerdict(Enum):
    """The result of checking a token's signature against an issuer's keys."""

    SIGNED = auto()
    FORGED = auto()  # the key that it names did not sign it
    UNKNOWN_KEY = auto()  # even to the issuer, just now
    UNDECIDED = auto()  # the key is not held, and the issuer could not be asked


class KeySet(NamedTuple):
    """The usable keys of one JWKS."""

    issuer: str
    keys: tuple[VerifyingKey, ...]

    @classmethod
    def parse(cls, issuer: str, document: dict[str, Any]) -> Self:
        """Reads a JWKS, and ignores keys that are weak, secret or not for signatures."""
        entries = document.get("keys")
        if not isinstance(entries, list) or len(entries) > MOST_KEYS:
            raise MeshpassError(f"the key set is not a JWKS of up to {MOST_KEYS} keys")
        if not (keys := tuple(_usable(entries))):
            raise MeshpassError("the key set has no usable public key for signatures")
        return cls(issuer, keys)

    def judge(self, token: SignedToken) -> SignatureVerdict:
        named = [key for key in self.keys if key.id and key.id == token.key_id]
        tried = named or [key for key in self.keys if not (key.id and token.key_id)]
        if any(map(token.is_signed_by, tried)):
            return SignatureVerdict.SIGNED
        return SignatureVerdict.FORGED if named else SignatureVerdict.UNKNOWN_KEY


def _usable(entries: list[Any]) -> Iterator[VerifyingKey]:
    for entry in entries:
        if key := signature_key(entry, takes_secrets=False):
            yield VerifyingKey(str(entry.get("kid", "")), key.algorithm_name, key.key)


class PublishedKeys:
    """Fetches and refreshes one issuer's JWKS, and checks signatures with it."""

    def __init__(self, owner: str, fetch: Callable[[], Awaitable[KeySet]], clock: Clock) -> None:
        self.held: KeySet | None = None
        self._fetch = fetch
        self._clock = clock
        self._outage = Outage(
            log, f"cannot fetch the token keys of {owner}", f"fetched the token keys of {owner}"
        )
        self._fetches = Watched(0)
        self._wanted = asyncio.Event()
        self._is_resting = False

    async def judge(self, token: SignedToken) -> SignatureVerdict:
        """Checks a token's signature. Concurrent callers with an unknown key share one fetch."""
        if self.held and (verdict := self.held.judge(token)) is not SignatureVerdict.UNKNOWN_KEY:
            return verdict
        if self._is_resting:
            return SignatureVerdict.UNDECIDED
        self._wanted.set()
        await self._fetches.changed_from(self._fetches.value)
        if self.held is None or self._outage.reason is not None:
            return SignatureVerdict.UNDECIDED
        return self.held.judge(token)

    async def run(self) -> NoReturn:
        backoff = Backoff(1, _LONGEST_RETRY)
        while True:
            try:
                self.held = await self._fetch()
            except MeshpassError as error:
                self._outage.report(error)
                delay = backoff.next_delay()
            else:
                self._outage.clear()
                backoff.reset()
                delay = REFRESH_SECONDS - REST_SECONDS
            self._fetches.set(self._fetches.value + 1)
            await self._rest()
            await first_of(self._wanted.wait(), self._clock.sleep(delay))

    async def _rest(self) -> None:
        self._is_resting = True
        self._wanted.clear()
        await self._clock.sleep(REST_SECONDS)
        self._is_resting = False
