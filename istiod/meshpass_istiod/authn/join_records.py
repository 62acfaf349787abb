"""The stored record of each join token: what it grants, and which keys have used it.

It holds digests, and never a token. Whoever can write it can grant any identity, so in a cluster it
is a Secret.
"""

import base64
import hashlib
from typing import Annotated, Self

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.authn.grant import Grant
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation
from meshpass_istiod.storage.state_directory import Record, decode_record

PLACE = DocumentLocation(kinds.SECRETS, "meshpass-join-tokens", "join-tokens.json")

_VERSION = 1
_BYTES_PER_USE = 27
_MOST_BYTES = 1_000_000  # within a Secret's limit


class JoinRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One join token. An unknown field may be a limit, so it makes the record unreadable."""

    namespace: str
    service_account: str
    expiry: Annotated[int, msgspec.Meta(ge=0, le=253_402_300_799)]
    uses: int
    epoch: int  # the keyring's `token_epoch` when it was made
    grant: Grant
    keys: tuple[str, ...] = ()  # one `key_id` for each use so far

    def admits(self, key: str | None) -> bool:
        return key in self.keys or len(self.keys) < self.uses


def key_id(public_key: bytes) -> str:
    return base64.b64encode(hashlib.sha256(public_key).digest()[:18]).decode()


class JoinRecords(Record):
    """The join tokens that may not have expired yet, by their digests."""

    tokens: dict[str, JoinRecord] = msgspec.field(default_factory=dict)

    @classmethod
    def parse(cls, content: Content, source: object) -> Self:
        if content is None:
            return cls(version=_VERSION)
        return decode_record(content, cls, [_VERSION], source)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def add(self, digest: str, record: JoinRecord, now: float) -> None:
        """Drops the expired tokens, and keeps room for every use that the others have left."""
        self.tokens = {name: item for name, item in self.tokens.items() if now < item.expiry}
        self.tokens[digest] = record
        unused = sum(item.uses - len(item.keys) for item in self.tokens.values())
        if len(self.encode()) + unused * _BYTES_PER_USE > _MOST_BYTES:
            raise MeshpassError(
                "there is no room to record another join token with all its uses",
                "Give fewer --uses, or wait for earlier tokens to expire.",
            )
