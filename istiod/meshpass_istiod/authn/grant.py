"""What a credential allows besides its identity, and how a certificate carries that.

The CA writes the grant into each certificate that it signs, and reads it back when that certificate
asks for the next. So a grant outlasts renewal, at any replica, with no record of it.
"""

from typing import Annotated, Literal, Self

import msgspec
from cryptography import x509

from meshpass._internal.certificates import GRANT_OID, extension_value
from meshpass._internal.errors import MeshpassError

_UTF8_STRING = b"\x0c"


class Grant(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The names and the limits that come with a credential. The default has neither."""

    dns_names: tuple[str, ...] = ()
    max_lifetime: Annotated[int, msgspec.Meta(ge=1)] | None = None  # of a certificate, in seconds
    is_renewable: bool = True  # whether the certificate is itself a credential for istiod
    opens_xds: bool = True

    @property
    def restricts(self) -> bool:
        """Whether it limits how long the identity can be held, which no istiod may overlook."""
        return self.max_lifetime is not None or not self.is_renewable

    @classmethod
    def of(cls, leaf: x509.Certificate) -> Self:
        """A grant that cannot be read whole is an error, as the rest may be a limit."""
        if (der := extension_value(leaf, GRANT_OID)) is None:
            return cls()
        try:
            text = der[2 + (der[1] - 0x80 if der[1] > 0x80 else 0) :]
            carried = msgspec.json.decode(text, type=_Carried)
            return msgspec.convert(carried.grant, cls)
        except (IndexError, ValueError, RecursionError):
            raise MeshpassError(
                "the certificate has a grant that this version of istiod cannot read"
            ) from None

    def extensions(self) -> list[x509.ExtensionType]:
        """Returns what a certificate needs to carry it: JSON in a DER UTF8String, or nothing."""
        if self == Grant():
            return []
        text = msgspec.json.encode(_Carried(1, msgspec.to_builtins(self)))
        return [x509.UnrecognizedExtension(GRANT_OID, _UTF8_STRING + _der_length(len(text)) + text)]


class _Carried(msgspec.Struct):
    version: Literal[1]
    grant: dict[str, object]


def _der_length(size: int) -> bytes:
    digits = size.to_bytes((size.bit_length() + 7) // 8)
    return digits if size < 0x80 else bytes([0x80 + len(digits)]) + digits
