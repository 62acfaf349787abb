"""Follows whether a credential that a resource's status depends on is usable."""

from meshpass._internal.errors import MeshpassError, UnreachableError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds.secrets import certificates_in
from meshpass_istiod.credentials.ca_keys import IstiodKeys
from meshpass_istiod.credentials.contents import Fields, key_pair_in, roots_in
from meshpass_istiod.credentials.sources import CredentialSource, NotYetError
from meshpass_istiod.ir.credential_names import CredentialRef

NOBODY = SpiffeId("", "", "")  # a granted credential needs no reader's permission


class CredentialCheck:
    """The present fault of one credential. Unlike a proxy, it keeps no last good one."""

    def __init__(self, reader: SpiffeId, sds_name: str) -> None:
        self._reader = reader
        self.fault: str | None = None  # empty if it is usable, and None until that is known
        self._sds_name, self.wanted = sds_name, CredentialRef.named(sds_name)
        self._judged: tuple[Fields, IstiodKeys] | None = None

    def refresh(self, source: CredentialSource, reserved: IstiodKeys) -> bool:
        """Returns whether `fault` has changed."""
        before, name = self.fault, self.wanted.secrets[0]
        origin = source.origin(self._reader, name)
        try:
            if (fields := source.read(self._reader, name)) is None:
                self.fault, self._judged = f"{origin} does not exist", None
            elif self._judged != (fields, reserved):
                self.fault, self._judged = self._judge(fields, origin, reserved), (fields, reserved)
        except (NotYetError, UnreachableError):
            pass
        except MeshpassError as error:
            self.fault, self._judged = str(error), None
        return self.fault != before

    def _judge(self, fields: Fields, origin: str, reserved: IstiodKeys) -> str:
        try:
            if self.wanted.is_roots:
                roots_in(fields, origin, self._sds_name)
                return ""
            leaf = certificates_in(key_pair_in(fields, origin, self._sds_name))[0]
        except MeshpassError as error:
            return str(error)
        owner = reserved.owner_of(leaf)
        return f"{origin} has a key of {owner}, which no proxy is given" if owner else ""
