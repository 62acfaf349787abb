"""Verifies the mesh's own tokens, under a key that each rotation by the operator replaces.

The keyring's `token_epoch` says which key is due, so the write that begins a rotation also voids
the tokens. A replica that has yet to replace its key, as after a crash, already refuses them.
"""

import asyncio
import hashlib
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass_istiod.authn.caller import AuthenticationError, Caller
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.authn.tokens import AUDIENCE, TokenKey
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.mesh_roots import ids_of
from meshpass_istiod.ca.ledger import Ledger, TokenUse
from meshpass_istiod.storage.state_directory import StateDirectory

log = get_logger("authn")

_RETRY_SECONDS = 1


class MeshTokens:
    """Verifies tokens from `meshpass token create`, and replaces their key in a rotation."""

    def __init__(
        self, state: StateDirectory, key: TokenKey, keyring: Watched[Keyring | None], ledger: Ledger
    ) -> None:
        self.key = key
        self.outage = Outage(
            log, "cannot replace the token key", "the token key is replaced", "write"
        )
        self._state = state
        self._keyring = keyring
        self._ledger = ledger

    def why_unready(self) -> str | None:
        """A token that is made before then is void. Other credentials work if that fails."""
        is_replacing = self.key.epoch < self._due_epoch and not self.outage.reason
        return "replacing the token key" if is_replacing else None

    async def run(self) -> NoReturn:
        while True:
            await self._keyring.wait_for(lambda _: self.key.epoch < self._due_epoch)
            try:
                self.key = await asyncio.to_thread(self.key.replaced, self._state, self._due_epoch)
            except MeshpassError as error:
                self.outage.report(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.outage.clear()
                log.info("the token key is new, so earlier mesh tokens are void")

    def verify(self, token: SignedToken, trust_domain: str, now: float) -> Caller:
        if (epoch := self.key.epoch_of(token)) is None:
            or_void = ", or a rotation has voided it" if self.key.epoch else ""
            raise AuthenticationError(f"the token was not signed by this mesh{or_void}")
        use = TokenUse(epoch, hashlib.sha256(token.text.encode()).hexdigest()[:32])
        if epoch < max(self._due_epoch, self.key.epoch) and not self._is_still_needed(use):
            raise AuthenticationError(
                "a rotation of the root has voided the token: make a new one with "
                "'meshpass token create'"
            )
        return Caller(token.verify_claims((AUDIENCE,), trust_domain, now), token=use)

    @property
    def _due_epoch(self) -> int:
        return keyring.token_epoch if (keyring := self._keyring.value) else 0

    def _is_still_needed(self, use: TokenUse) -> bool:
        """An agent that renews only by token finishes the rotation with the very one that it had.

        That opens nothing: the token has bought a certificate which could renew itself meanwhile.
        """
        keyring = self._keyring.value
        if not (keyring and keyring.spares_tokens_in_use):
            return False
        if use.epoch < self.key.epoch < keyring.token_epoch:
            return False  # an earlier rotation voided it, and this one has yet to replace the key
        retired = ids_of(keyring.mesh_roots.retired)
        leaves = self._ledger.known.leaves.values()
        return any(leaf.token == use and leaf.anchor not in retired for leaf in leaves)
