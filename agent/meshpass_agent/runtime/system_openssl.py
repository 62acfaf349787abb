"""Leaves the system's OpenSSL unloaded until something needs it, as it takes 5 MB.

gRPC and `cryptography` each bring a TLS library of their own. `asyncio`, `hashlib` and `hmac` would
load a third, though all three are written to work without it.
"""

import importlib
import sys
from importlib.util import find_spec

_OPENSSL_MODULES = ("ssl", "_hashlib")
_OWN_HASHES = ("_md5", "_sha1", "_sha3", "_blake2")
_OWN_SHA2 = ("_sha2",) if sys.version_info >= (3, 12) else ("_sha256", "_sha512")


def import_without_openssl() -> None:
    """Call before anything imports `asyncio` or `hashlib`. A later `import ssl` still works."""
    if any(name in sys.modules for name in _OPENSSL_MODULES):
        return
    if not all(map(find_spec, _OWN_HASHES + _OWN_SHA2)):  # as in a build for FIPS
        return
    sys.modules.update(dict.fromkeys(_OPENSSL_MODULES))  # type: ignore[arg-type]
    try:
        for name in ("asyncio", "hashlib", "hmac"):
            importlib.import_module(name)
    finally:
        for name in _OPENSSL_MODULES:
            del sys.modules[name]


def enable_asyncio_tls() -> None:
    """Call before giving `asyncio` an SSL context, as it looks for `ssl` only when it loads."""
    import ssl
    from asyncio import base_events, selector_events, sslproto

    if vars(sslproto)["ssl"] is None:
        importlib.reload(sslproto)
        for module in (base_events, selector_events):
            vars(module)["ssl"] = ssl


def is_tls_error(error: OSError) -> bool:
    ssl = sys.modules.get("ssl")
    return isinstance(error, getattr(ssl, "SSLError", ()))
