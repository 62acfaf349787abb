"""What the agent remembers of its join, so that it needs no token after a restart."""

import re
import secrets
import socket
from pathlib import Path
from typing import NamedTuple, Self

from meshpass._internal.errors import MeshpassError
from meshpass._internal.join_token import JoinTarget, JoinToken, digest_of, is_join_token
from meshpass_agent.control_plane.token import FixedToken, TokenFile, claims_of
from meshpass_agent.runtime.store import Fields, Store

_RECORD, _VERSION = "membership.json", 1


class OfferedToken(NamedTuple):
    """The token in the token file: a join token, or any JWT that the CA takes."""

    file: TokenFile
    # Differs when the operator wants another join. A platform's renewal of a JWT keeps it.
    id: str
    target: JoinTarget | None  # only a join token has one

    @classmethod
    def read(cls, path: Path) -> Self:
        text = TokenFile(path).read()
        if is_join_token(text):
            token = JoinToken.parse(text, f"the join token in {path}")
            # Its successor in the file must not be sent to the address that this one names.
            return cls(FixedToken(path, text), digest_of(text), token.target)
        if not (claims := claims_of(text)):
            raise MeshpassError(
                f"{path} holds neither a join token nor a JWT",
                "Make one with 'meshpass token create --join', and copy it whole.",
            )
        return cls(TokenFile(path), digest_of(ascii([claims.get("iss"), claims.get("sub")])), None)


class Membership(NamedTuple):
    """The token that an output folder joined with, and the folder's name in the mesh."""

    token_id: str
    target: JoinTarget | None
    # A root rotation tells workloads apart by it, and one host may have several of one identity.
    instance: str

    @classmethod
    def of(cls, token: OfferedToken, earlier: Self | None) -> Self:
        host = re.sub(r"[^A-Za-z0-9-]", "", socket.gethostname().partition(".")[0])
        instance = earlier.instance if earlier else f"{host}-{secrets.token_hex(3)}"
        return cls(token.id, token.target, instance)

    @classmethod
    def load(cls, store: Store) -> "Membership | None":
        def decode(fields: Fields) -> Membership:
            target = JoinTarget.of_fields(fields["target"]) if fields["target"] else None
            return cls(str(fields["token"]), target, str(fields["instance"]))

        return store.load(_RECORD, _VERSION, decode)

    def save(self, store: Store) -> None:
        target = self.target.fields() if self.target else None
        fields = {"token": self.token_id, "target": target, "instance": self.instance}
        store.save(_RECORD, _VERSION, fields)
