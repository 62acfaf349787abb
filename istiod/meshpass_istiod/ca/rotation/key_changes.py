"""Works out the changes to a keyring that make or use a key, away from the event loop and locks."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.hsm.key import HsmKey
from meshpass_istiod.ca.keys.hsm.messages import HsmError
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.ca.keys.hsm.uri import Pkcs11Uri
from meshpass_istiod.ca.keys.issuer import Issuer, RootMaker
from meshpass_istiod.ca.keys.keyring import Keyring

SOFTWARE = "software"  # in place of a token's URI

_RETRY_SECONDS = 30

Change = Callable[[Callable[[], Issuer]], Keyring]  # it is given the means to make a root


class _Attempt(NamedTuple):
    seen: Keyring
    purpose: object
    at: float
    outcome: Keyring | MeshpassError
    made: list[HsmKey]


class KeyChanges:
    """Remembers its last outcome, so that a write that is tried again makes no second key."""

    def __init__(self, new_root: RootMaker) -> None:
        self._new_root = new_root
        self._last: _Attempt | None = None

    async def work_out(
        self, seen: Keyring, purpose: object, change: Change, place: str = ""
    ) -> Keyring:
        """`place` is where the operator wants a new root's key, if they have said so."""
        last = self._last
        if not (last and (last.seen, last.purpose) == (seen, purpose) and _still_holds(last)):
            last = self._last = await asyncio.to_thread(self._attempt, seen, purpose, change, place)
        if isinstance(last.outcome, MeshpassError):
            raise last.outcome.with_traceback(None)
        return last.outcome

    async def lost_to(self, stored: Keyring) -> None:
        """Another replica's write came first, so the key of the last outcome is not needed."""
        last, self._last = self._last, None
        if last and last.made:
            await asyncio.to_thread(_destroy_unused, last.made, stored)

    def _attempt(self, seen: Keyring, purpose: object, change: Change, place: str) -> _Attempt:
        made: list[HsmKey] = []

        def new_root() -> Issuer:
            if not (token := token_for(seen, place)):
                return self._new_root()
            made.append(HsmKey.generate(token))
            return self._new_root(made[-1])

        outcome: Keyring | MeshpassError
        try:
            outcome = change(new_root)
        except MeshpassError as error:
            outcome = error
        kept = _destroy_unused(made, outcome if isinstance(outcome, Keyring) else seen)
        return _Attempt(seen, purpose, time.monotonic(), outcome, kept)


def _destroy_unused(made: list[HsmKey], keyring: Keyring) -> list[HsmKey]:
    """Returns the keys that the keyring has. Nothing else can refer to one that was just made."""
    in_use = {issuer.key_uri for issuer in (keyring.signer, keyring.other) if issuer}
    for key in made:
        if str(key.uri) not in in_use:
            with suppress(HsmError):
                key.destroy()
    return [key for key in made if str(key.uri) in in_use]


def token_for(keyring: Keyring, place: str) -> Pkcs11Uri | None:
    """Where the next key is made. A key never leaves an HSM unless the operator says so."""
    if place:
        return None if place == SOFTWARE else Pkcs11Uri.of_token(place, "--key")
    key = keyring.target.hsm_key or keyring.signer.hsm_key
    return key.uri.token if key else HsmSettings.of_process().token


def _still_holds(attempt: _Attempt) -> bool:
    return isinstance(attempt.outcome, Keyring) or time.monotonic() < attempt.at + _RETRY_SECONDS
