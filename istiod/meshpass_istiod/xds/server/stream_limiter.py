"""Bounds the ADS streams of one port, in all and for each identity."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.serving.limits import Limits, report_hit


class StreamLimiter:
    """Counts streams from their authentication, whether or not they ever send a request."""

    def __init__(self, most: Limits) -> None:
        self._most = most
        self._in_all = 0
        self._held: Counter[SpiffeId | None] = Counter()

    def refusal(self, identity: SpiffeId | None, address: str) -> str | None:
        """Reports and returns why there is no room. The plain-text port has no identities."""
        if self._in_all >= self._most.in_all:
            limit, holder, count = "streams", "the port", self._in_all
            setting = "MESHPASS_MAX_CONNECTIONS"
        elif identity and self._held[identity] >= self._most.per_identity:
            limit, holder, count = "identity_streams", str(identity), self._held[identity]
            setting = "MESHPASS_MAX_CONNECTIONS_PER_IDENTITY"
        else:
            return None
        reason = f"{holder} has {count} xDS streams, which is the limit: see {setting}"
        report_hit(limit, address, reason)
        return reason

    @contextmanager
    def holding(self, identity: SpiffeId | None) -> Iterator[None]:
        self._in_all += 1
        self._held[identity] += 1
        try:
            yield
        finally:
            self._in_all -= 1
            self._held[identity] -= 1
            if not self._held[identity]:
                del self._held[identity]
