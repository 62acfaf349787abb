"""The stored record of when each namespace first made each of its claims."""

from base64 import b64encode
from collections import Counter
from hashlib import sha256
from typing import NamedTuple, Self

import msgspec

from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation
from meshpass_istiod.storage.state_directory import Record, decode_record

# All revisions share it, so an upgrade changes no owner.
PLACE = DocumentLocation(
    kinds.CONFIG_MAPS, "meshpass-host-claims", "claims.json", is_large=True, drains=False
)
MOST_CLAIMS = 30_000  # so many fit in a ConfigMap, however long their hosts are

_VERSION = 1
_DIGEST_BYTES = 9

Claim = tuple[str, str]  # a namespace, and a digest of what it claims


def claim_by(namespace: str, name: str) -> Claim:
    return namespace, b64encode(sha256(name.encode()).digest()[:_DIGEST_BYTES]).decode()


class _Stored(Record):
    began: int
    times: dict[str, dict[str, int]]  # by namespace, and then by digest
    lapsed: dict[str, dict[str, int]]


class ClaimRecord(NamedTuple):
    """Its times are in milliseconds. They give an order, and only resemble a clock's."""

    began: int  # the times up to this one are those of creation, as nobody saw the claims made
    times: dict[Claim, int]
    lapsed: dict[Claim, int]  # those that no resource made at some sweep, with that sweep's mark

    @classmethod
    def decode(cls, content: Content, origin: str) -> Self | None:
        if content is None:
            return None
        stored = decode_record(content, _Stored, [_VERSION], origin)
        return cls(stored.began, _flattened(stored.times), _flattened(stored.lapsed))

    def encode(self) -> bytes:
        stored = _Stored(self.began, _nested(self.times), _nested(self.lapsed), version=_VERSION)
        return msgspec.json.encode(stored)

    def within_limit(self) -> "ClaimRecord":
        """Drops the newest claims of the namespaces that have most, so none can crowd out another.

        Every namespace keeps its oldest claim before any keeps a second, and so on.
        """
        if len(self.times) <= MOST_CLAIMS:
            return self
        counts: Counter[str] = Counter()
        ranked = []
        for time, claim in sorted((time, claim) for claim, time in self.times.items()):
            counts[claim[0]] += 1
            ranked.append((counts[claim[0]], time, claim))
        times = {claim: time for _, time, claim in sorted(ranked)[:MOST_CLAIMS]}
        return ClaimRecord(self.began, times, {k: v for k, v in self.lapsed.items() if k in times})


def _flattened(nested: dict[str, dict[str, int]]) -> dict[Claim, int]:
    return {(name, key): value for name, some in nested.items() for key, value in some.items()}


def _nested(flat: dict[Claim, int]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for (namespace, digest), value in flat.items():
        found.setdefault(namespace, {})[digest] = value
    return found
