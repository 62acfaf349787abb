"""Serial numbers that prove whose certificate they are from, to any replica and with no record.

A serial is half random, and half a MAC of that and the identity. So only one who has seen the
certificate can name it, as a proxy has that its holder called. The MAC's secret is the UID of the
holder's Pod, which no proxy can read, or else comes from the issuer's key.
"""

import hmac
import os

_HALF = 10  # bytes


def serial_for(namespace: str, account: str, secret: bytes) -> int:
    """Has 159 bits, the most that RFC 5280 allows."""
    first, *rest = os.urandom(_HALF)
    nonce = bytes([0x40 | first >> 2, *rest])
    return int.from_bytes(nonce + _mac(nonce, namespace, account, secret))


def is_serial_of(text: str, namespace: str, account: str, secret: bytes) -> bool:
    """Takes the serial in hexadecimal, as Envoy logs it."""
    try:
        serial = bytes.fromhex(text)
    except ValueError:
        return False
    expected = _mac(serial[:_HALF], namespace, account, secret)
    return bool(secret) and hmac.compare_digest(serial[_HALF:], expected)


def _mac(nonce: bytes, namespace: str, account: str, secret: bytes) -> bytes:
    return hmac.digest(secret, nonce + f"{namespace}/{account}".encode(), "sha256")[:_HALF]
