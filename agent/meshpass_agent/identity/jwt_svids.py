"""The workload's JWT-SVIDs, and the keys that verify those of others."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from meshpass._internal.clock import Clock
from meshpass._internal.jwks import JwtBundles, PublicKey, parse_jwks
from meshpass._internal.jwt_svid import Audiences, InvalidJwtError, JwtSvid
from meshpass._internal.tasks import first_of
from meshpass_agent.control_plane.dialer import Dialer
from meshpass_agent.identity.jwt_cache import JwtCache
from meshpass_agent.identity.jwt_client import JwtClient
from meshpass_agent.pki.trust import Trust


class JwtSvids:
    """Applies the trust bundle's JWT keys and revocations to each token, cached or presented."""

    def __init__(self, dialer: Dialer, trust: Trust, clock: Clock) -> None:
        self.learned = trust.learned
        self._clock = clock
        self._client = JwtClient(dialer)
        self.cache = JwtCache(self._client.sign, self._has_known_key, clock)

    async def run(self) -> None:
        await first_of(self._client.run(), self.cache.run())

    async def fetch(self, spiffe_id: str, audiences: Audiences) -> JwtSvid:
        if self._is_revoked(spiffe_id):
            self.cache.clear()  # so istiod decides, as the list may be out of date
        return await self.cache.get(spiffe_id, audiences)

    def validate(self, text: str, audience: str) -> JwtSvid:
        svid = JwtSvid.parse(text)
        svid.verify(_keys_in(self.learned.value.jwt_bundles or ()), audience, self._clock.now())
        if self._is_revoked(svid.spiffe_id):
            raise InvalidJwtError(f"{svid.spiffe_id} has been revoked")
        return svid

    def _is_revoked(self, spiffe_id: str) -> bool:
        revoked = self.learned.value.revoked
        return revoked is not None and spiffe_id in revoked.spiffe_ids

    def _has_known_key(self, svid: JwtSvid) -> bool:
        if (bundles := self.learned.value.jwt_bundles) is None:
            return True
        return any(key.id == svid.key_id for key in _keys_in(bundles).get(svid.trust_domain, ()))


@lru_cache(maxsize=1)
def _keys_in(bundles: JwtBundles) -> Mapping[str, Sequence[PublicKey]]:
    return {name: parse_jwks(jwks) for name, jwks in bundles}
