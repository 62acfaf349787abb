"""A private key that stays on its token, in the form that `cryptography` can sign with."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.hsm.connection import connection_to
from meshpass_istiod.ca.keys.hsm.messages import HsmError, Operation, PinRefusedError, Request
from meshpass_istiod.ca.keys.hsm.uri import Pkcs11Uri

T = TypeVar("T")
_PublicKey = rsa.RSAPublicKey | ec.EllipticCurvePublicKey


@dataclass
class LastUse:
    """How this process's latest signature with a key went."""

    at: float | None = None  # by the monotonic clock
    failure: str | None = None


@cache
def _last_use(uri: Pkcs11Uri, public_key: bytes) -> LastUse:
    """A key is decoded anew at each change of the keyring, and its copies share this."""
    return LastUse()


class HsmKey:
    """Making one does not touch the token, so stored keys can be read while it is away."""

    def __init__(self, uri: Pkcs11Uri, public_key: _PublicKey) -> None:
        self.uri = uri
        self.connection = connection_to(uri.token)
        self._public_key = public_key
        form = (serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.last_use = _last_use(uri, public_key.public_bytes(*form))

    @staticmethod
    def of(content: bytes, certificate: x509.Certificate, source: object) -> "HsmKey":
        """`content` is the URI of the certificate's key."""
        uri = Pkcs11Uri.of_key(content, source)
        try:
            public_key = certificate.public_key()
        except (ValueError, UnsupportedAlgorithm):
            public_key = None
        if isinstance(public_key, rsa.RSAPublicKey):
            return _RsaKey(uri, public_key)
        if isinstance(public_key, ec.EllipticCurvePublicKey):
            return _EcdsaKey(uri, public_key)
        raise MeshpassError(f"{source} names a key in an HSM, which must be RSA or ECDSA")

    @staticmethod
    def generate(token: Pkcs11Uri) -> "HsmKey":
        """Has the token make a P-256 key that cannot be exported. It blocks."""
        uri = token.with_label(f"meshpass-root-{secrets.token_hex(8)}")
        try:
            encoded = connection_to(token).call(Request("generate", str(uri)))
        except HsmError as error:
            if not isinstance(error, PinRefusedError):
                connection_to(token).close()  # or each mistyped token would leave a process behind
            raise type(error)(f"cannot make a key on {token}: {error}") from None
        public_key = serialization.load_der_public_key(encoded)
        assert isinstance(public_key, ec.EllipticCurvePublicKey)
        return _EcdsaKey(uri, public_key)

    def destroy(self) -> None:
        self.connection.call(Request("destroy", str(self.uri)))

    def public_key(self) -> _PublicKey:
        return self._public_key

    def sign(self, data: bytes, *_: object) -> bytes:
        """Signs with SHA-256, as every issuer does. It blocks, so `run` its caller."""
        operation: Operation = "sign-rsa" if isinstance(self, _RsaKey) else "sign-ecdsa"
        try:
            signature = self.connection.call(Request(operation, str(self.uri), data))
            self._verify(signature, data)
        except HsmError as error:
            self.last_use.failure = f"cannot sign with {self.uri}: {error}"
            raise HsmError(self.last_use.failure) from None
        else:
            self.last_use.failure = None
        finally:
            self.last_use.at = time.monotonic()
        return signature

    async def run(self, work: Callable[[], T]) -> T:
        """Runs work that signs in the token's thread, or fails at once if the key is failing.

        So no caller waits for a token that hangs. The monitor's `check` ends the failure.
        """
        if self.last_use.failure:
            raise HsmError(self.last_use.failure)
        return await asyncio.wrap_future(self.connection.thread.submit(work))

    async def check(self) -> None:
        await asyncio.wrap_future(self.connection.thread.submit(self.sign, b"meshpass key check"))

    def _verify(self, signature: bytes, data: bytes) -> None:
        """A label can be given to another key, whose certificates no peer would accept."""
        try:
            if isinstance(self._public_key, rsa.RSAPublicKey):
                self._public_key.verify(signature, data, padding.PKCS1v15(), hashes.SHA256())
            else:
                self._public_key.verify(signature, data, ec.ECDSA(hashes.SHA256()))
        except InvalidSignature:
            raise HsmError("that key does not match the issuer's certificate") from None


# `cryptography` chooses the signature algorithm by the key's type, and then only calls `sign`.
@ec.EllipticCurvePrivateKey.register
class _EcdsaKey(HsmKey):
    pass


@rsa.RSAPrivateKey.register
class _RsaKey(HsmKey):
    pass
