"""Whether everything that uses this agent follows a bundle of roots.

A root's rotation moves on at the agent's word, so that word must be true of its consumers too.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from cryptography.exceptions import InvalidSignature

from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.logs import get_logger
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.pki.trust import Bundle

log = get_logger("roots")

_LOOK_SECONDS = 0.05
_NOTEWORTHY_LOOKS = 200

Check = Callable[[Bundle], str | None]  # says what does not follow it yet


class BundlePropagation:
    def __init__(self, reload_seconds: float) -> None:
        self.checks: list[Check] = []
        # Each says whether some consumer is there that acknowledges nothing, as files' readers.
        self.silent_consumers: list[Callable[[], bool]] = []
        self._reload_seconds = reload_seconds

    async def wait(self, bundle: Bundle) -> None:
        await self._until_all_follow(bundle)
        if any(is_there() for is_there in self.silent_consumers):
            await asyncio.sleep(self._reload_seconds)
            await self._until_all_follow(bundle)

    async def _until_all_follow(self, bundle: Bundle) -> None:
        looks: Counter[str] = Counter()
        while reason := next(filter(None, (check(bundle) for check in self.checks)), None):
            looks[reason] += 1
            if looks[reason] == _NOTEWORTHY_LOOKS:
                log.warning("holding up the root's rotation: %s", reason)
            await asyncio.sleep(_LOOK_SECONDS)


def why_behind(served: ServedIdentity, bundle: Bundle, holder: str) -> str | None:
    if served.pair is None:
        return f"{holder} has no certificate yet"
    if not set(bundle.mesh) <= set(served.roots) or set(bundle.retired) & set(served.roots):
        return f"{holder} has other roots"
    if is_superseded(served.pair, bundle):
        return f"{holder} has a certificate under the root that is to go"
    return None


def is_superseded(pair: KeyPair, bundle: Bundle) -> bool:
    """A certificate from another CA is not."""
    if not bundle.signing or _is_under(pair.chain, bundle.signing):
        return False
    return _is_under(pair.chain, bundle.mesh + bundle.retired)


@lru_cache(maxsize=8)
def _is_under(chain: Certificates, roots: Certificates) -> bool:
    for certificate in chain:
        for root in roots:
            with suppress(InvalidSignature, TypeError, ValueError):
                certificate.verify_directly_issued_by(root)
                return True
    return False
