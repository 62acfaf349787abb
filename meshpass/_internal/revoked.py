"""The list of revoked identities, in the forms in which the agent receives and hands it out."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_file

SERVICE, METHOD = "meshpass.v1.Revocations", "Watch"
FILE = "revoked-identities.json"
# The trailer by which a CA says that discovery at the same address sends the list.
SENDS_LIST_TRAILER = "meshpass-sends-revocations"
# How long a new agent's consumers wait for a list that no CA has promised. Istio's never sends one.
FIRST_LIST_SECONDS = 2

_VERSION = 1
_MAX_FILE_BYTES = 32 * MIB


class Revoked(NamedTuple):
    spiffe_ids: frozenset[str] = frozenset()  # under every alias of the trust domain
    serial: int = 0  # grows at each change

    @classmethod
    def in_message(cls, message: Any) -> Self | None:
        """Reads the field `revoked` of a RootBundle or a RevocationsResponse."""
        if not message.HasField("revoked"):
            return None
        return cls(frozenset(message.revoked.spiffe_ids), message.revoked.serial)

    @classmethod
    def of_fields(cls, fields: dict[str, Any]) -> Self:
        """Raises LookupError or TypeError for JSON that `fields` did not write."""
        match fields["spiffe_ids"], fields["serial"]:
            case list(names), int(serial) if all(isinstance(name, str) for name in names):
                if 0 <= serial < 2**64:
                    return cls(frozenset(names), serial)
        raise TypeError("not a list of identities")

    def fields(self) -> dict[str, Any]:
        return {"spiffe_ids": sorted(self.spiffe_ids), "serial": self.serial}


class RevocationState(NamedTuple):
    """An agent's knowledge of revocations, which it writes to FILE."""

    revoked: Revoked | None = None  # None if the agent has no list
    is_pending: bool = False  # the agent has just started, and a list may be on its way
    is_promised: bool = False  # it has none, and its istiod has said that it sends one

    @classmethod
    def read(cls, path: Path) -> Self:
        if is_absent(path):
            return cls()
        try:
            fields = json.loads(read_file(path, _MAX_FILE_BYTES))
            if fields["version"] != _VERSION:
                raise MeshpassError(f"{path} is not of format version {_VERSION}")
            revoked = Revoked.of_fields(fields) if "spiffe_ids" in fields else None
            return cls(revoked, bool(fields["pending"]), bool(fields.get("promised")))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise MeshpassError(
                f"{path} is damaged", "Delete it, and the agent writes it."
            ) from None

    def encode(self) -> bytes:
        listed = self.revoked.fields() if self.revoked else {}
        flags = {"pending": self.is_pending, "promised": self.is_promised}
        fields = {"version": _VERSION, **flags, **listed}
        return json.dumps(fields, indent=2).encode() + b"\n"
