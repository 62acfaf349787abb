"""A trust domain's keys in the SPIFFE bundle format, which is a JWK Set."""

import json
import re
from base64 import b64decode, b64encode
from typing import Annotated, Any, NamedTuple, Self

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from meshpass._internal import pem
from meshpass._internal.certificates import UNREADABLE
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import PublicKey, to_base64url
from meshpass._internal.trust_anchors import trust_anchor

MAX_BYTES = 256 * 1024
MOST_KEYS = 128
_X509, _JWT = "x509-svid", "jwt-svid"
_KEY_TYPES = {_X509: ("EC", "RSA", "OKP"), _JWT: ("EC", "RSA")}
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_UNICODE = r"[^\ufdd0-\ufdef\ufffe-\U0010ffff]*"
# What both BoringSSL and Go can read in each string type of a name.
_READABLE = {
    "UTF8String": _UNICODE,
    "BMPString": _UNICODE,
    "PrintableString": r"[A-Za-z0-9 '()+,./:=?*&-]*",
    "NumericString": r"[0-9 ]*",
    "IA5String": r"[\x00-\x7f]*",
    "T61String": _UNICODE,
}


class _Document(msgspec.Struct):
    keys: Annotated[list[dict[str, Any]], msgspec.Meta(max_length=MOST_KEYS)] | None
    spiffe_sequence: int | None = None
    spiffe_refresh_hint: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None


class SpiffeBundle(NamedTuple):
    """With no keys, the trust domain has withdrawn them all."""

    roots: Certificates = ()
    jwt_keys: tuple[PublicKey, ...] = ()
    sequence: int | None = None
    refresh_hint: int | None = None  # in seconds

    @classmethod
    def parse(cls, content: bytes, source: object) -> Self:
        """Skips keys of an unknown use or type, as the standard says, and refuses damaged ones."""
        if len(content) > MAX_BYTES:
            raise MeshpassError(f"{source} is larger than {MAX_BYTES // 1024} KiB")
        try:
            document = msgspec.json.decode(content, type=_Document)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise MeshpassError(f"{source} is not a SPIFFE bundle: {error}") from None
        if not 0 <= (document.spiffe_sequence or 0) < 2**64:
            raise MeshpassError(f"{source}: spiffe_sequence does not fit in 64 bits")
        roots, jwt_keys = [], []
        for index, entry in enumerate(document.keys or ()):  # Go writes null for no keys
            if entry.get("kty") not in _KEY_TYPES.get(str(entry.get("use")), ()):
                continue
            try:
                if entry["use"] == _JWT:
                    jwt_keys.append(PublicKey.of_jwk(entry))
                elif entry.get("x5c"):
                    roots.append(_root_in(entry["x5c"]))
            except (ValueError, x509.InvalidVersion, MeshpassError) as error:
                raise MeshpassError(f"{source}: keys[{index}] cannot be used: {error}") from None
        return cls(
            tuple(dict.fromkeys(roots)),
            tuple(jwt_keys),
            document.spiffe_sequence,
            document.spiffe_refresh_hint,
        )

    def encode(self) -> bytes:
        keys = [*map(_jwk_of, self.roots), *({"use": _JWT, **x.jwk()} for x in self.jwt_keys)]
        given = {"spiffe_sequence": self.sequence, "spiffe_refresh_hint": self.refresh_hint}
        numbers = {name: value for name, value in given.items() if value is not None}
        return json.dumps({"keys": keys, **numbers}).encode()


def verify_root(root: x509.Certificate) -> None:
    """Raises MeshpassError for a certificate that Envoy or go-spiffe could not read.

    Either would reject the whole message that holds it, with the mesh's own roots.
    """
    trust_anchor(root, "example.org")
    try:
        attributes = [*root.subject, *root.issuer]
    except UNREADABLE as error:
        raise MeshpassError(f"a root's issuer cannot be read: {error}") from None
    for item in attributes:
        allowed = _READABLE.get(item._type.name)  # cryptography has no public way to the type
        if not (allowed and isinstance(item.value, str) and re.fullmatch(allowed, item.value)):
            raise MeshpassError(f"a root's name has a malformed {item.rfc4514_attribute_name}")
    key = root.public_key()
    if isinstance(key, ec.EllipticCurvePublicKey) and not isinstance(key.curve, _CURVES):
        raise MeshpassError(f"a root's key is on {key.curve.name}, not P-256, P-384 or P-521")
    if root.serial_number < 0:
        raise MeshpassError("a root's serial number is negative")


def _root_in(chain: object) -> x509.Certificate:
    if not (isinstance(chain, list) and isinstance(chain[0], str)):
        raise ValueError("x5c is not a list of strings")
    verify_root(root := x509.load_der_x509_certificate(b64decode(chain[0], validate=True)))
    return root


def _jwk_of(root: x509.Certificate) -> dict[str, Any]:
    if isinstance(key := root.public_key(), ed25519.Ed25519PublicKey):
        members = {"kty": "OKP", "crv": "Ed25519", "x": to_base64url(key.public_bytes_raw())}
    else:
        assert isinstance(key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey)
        members = PublicKey("", key).jwk()
        del members["kid"]  # the standard forbids it on a root
    return {"use": _X509, **members, "x5c": [b64encode(*pem.encode_der([root])).decode()]}
