"""Verifies join tokens against their records, and counts their uses across replicas."""

import asyncio
import time
from functools import partial

import msgspec

from meshpass._internal.clock import Clock, format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.join_token import JoinToken, digest_of
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import AuthenticationError, Caller, UndecidedError
from meshpass_istiod.authn.join_records import JoinRecord, JoinRecords, key_id
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.storage.documents import Change, Content, SharedDocument

_FAILURES = LimitedLog(get_logger("authn"), "failures of the join tokens' record")

_READ_PAUSE_SECONDS = 0.1  # anyone can send an unknown token, and each calls for a read
_STORE_SECONDS = 5
_NEW_TOKEN = "make a new one with 'meshpass token create'"
_UNKNOWN = "the join token is unknown: it is from another mesh, or its record was deleted"


class JoinTokens:
    """Verifies tokens from `meshpass token create --join`.

    The records are read only when a token arrives, so a mesh with no join token pays nothing.
    """

    def __init__(self, document: SharedDocument, keys: Keys, clock: Clock) -> None:
        self._document, self._keys, self._clock = document, keys, clock
        self._known: dict[str, JoinRecord] = {}
        self._reading, self._spending = asyncio.Lock(), asyncio.Lock()
        self._read_at = 0.0  # when the last read began
        self._is_readable = True

    async def verify(self, text: str, trust_domain: str) -> Caller:
        """The token is not used up until the CA calls the caller's `spend`."""
        try:
            claimed_expiry = JoinToken.parse(text).expiry
        except MeshpassError as error:
            raise AuthenticationError(error.cause) from None
        if self._keys.why_unready():  # the keyring says which tokens are void
            raise UndecidedError("istiod has not loaded its keys: see its /ready")
        if (digest := digest_of(text)) not in self._known:
            # An expired token's record may be gone. Its own word can only get it refused.
            self._verify_unexpired(claimed_expiry)
            await self._read_since(time.monotonic())
        record = self._verified(self._known.get(digest))
        try:
            identity = SpiffeId.of(trust_domain, record.namespace, record.service_account)
        except ValueError as error:
            raise AuthenticationError(f"the join token's record is damaged: {error}") from None
        return Caller(
            identity,
            checked_against=self._keys.compromised_at,
            grant=record.grant,
            spend=partial(self._spend, digest),
        )

    def _verified(self, record: JoinRecord | None) -> JoinRecord:
        if record is None:
            raise AuthenticationError(_UNKNOWN)
        self._verify_unexpired(record.expiry)
        if (keyring := self._keys.keyring.value) and record.epoch < keyring.token_epoch:
            raise AuthenticationError(
                f"a rotation of the root has voided the join token: {_NEW_TOKEN}"
            )
        return record

    def _verify_unexpired(self, expiry: float) -> None:
        if self._clock.now() >= expiry:
            raise AuthenticationError(
                f"the join token expired at {format_time(expiry)}: {_NEW_TOKEN}"
            )

    async def _read_since(self, arrival: float) -> None:
        """All the calls that are waiting when a read begins share its result."""
        async with self._reading:
            if self._read_at < arrival:
                await asyncio.sleep(self._read_at + _READ_PAUSE_SECONDS - time.monotonic())
                started = time.monotonic()
                self._is_readable = await self._update(self._remember)
                self._read_at = started
        if not self._is_readable:
            raise UndecidedError("istiod cannot read its record of join tokens: see its log")

    def _remember(self, content: Content) -> None:
        self._known = JoinRecords.parse(content, self._document.origin).tokens

    async def _spend(self, digest: str, public_key: bytes | None) -> None:
        """Returns only once this key's use is stored. A key that is there already is a retry."""
        key = key_id(public_key) if public_key else None

        def with_use(content: Content) -> Content:
            records = JoinRecords.parse(content, self._document.origin)
            self._known = dict(records.tokens)
            record = self._verified(records.tokens.get(digest))
            _verify_unspent(record, key)
            if key is None or key in record.keys:
                return None
            records.tokens[digest] = msgspec.structs.replace(record, keys=(*record.keys, key))
            return records.encode()

        async with self._spending:  # or this replica's own writes would conflict
            if known := self._known.get(digest):
                _verify_unspent(known, key)
            if not await self._update(with_use):
                raise UndecidedError("istiod cannot record the join token's use: see its log")

    async def _update(self, change: Change) -> bool:
        """Returns whether the store answered. Its fault is for the log, and not for strangers."""
        origin = self._document.origin
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                await self._document.update(change)
        except AuthenticationError:
            raise
        except TimeoutError:
            _FAILURES.warning("cannot use %s: no answer in %d s", origin, _STORE_SECONDS)
        except MeshpassError as error:
            _FAILURES.warning("cannot use %s: %s", origin, error)
        else:
            return True
        return False


def _verify_unspent(record: JoinRecord, key: str | None) -> None:
    if not record.admits(key):
        times = "once" if record.uses == 1 else f"{record.uses} times"
        raise AuthenticationError(
            f"the join token is spent, as it works only {times}: {_NEW_TOKEN}"
        )
