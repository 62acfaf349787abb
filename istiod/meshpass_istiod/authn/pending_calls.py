"""Bounds the calls that are waiting to be authenticated, as for a TokenReview or a JWKS."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from meshpass_istiod.authn.caller import UndecidedError
from meshpass_istiod.serving import limits


class PendingCalls:
    """Ends the oldest when there are too many, so a caller that needs no lookup always gets in."""

    def __init__(self) -> None:
        self._pending: dict[asyncio.Timeout, None] = {}

    @asynccontextmanager
    async def counting(self) -> AsyncIterator[None]:
        if len(self._pending) >= limits.UNAUTHENTICATED_CALLS:
            del self._pending[oldest := next(iter(self._pending))]
            oldest.reschedule(0)
        patience = asyncio.timeout(None)
        try:
            async with patience:
                self._pending[patience] = None
                yield
        except TimeoutError:
            if not patience.expired():
                raise
            limits.HITS.add("unauthenticated_calls")
            raise UndecidedError("too many calls are waiting to be authenticated") from None
        finally:
            self._pending.pop(patience, None)
