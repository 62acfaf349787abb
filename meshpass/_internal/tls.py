"""Loads keys into Python's `ssl` without putting them on a disk."""

import fcntl
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from meshpass._internal.errors import MeshpassError


def load_key_pair(context: ssl.SSLContext, chain_pem: bytes, key_pem: bytes) -> None:
    with _as_path(chain_pem) as chain_path, _as_path(key_pem) as key_path:
        context.load_cert_chain(chain_path, key_path)


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    # `ssl` takes keys by path alone. A pipe has one, and works on a read-only file system.
    read_end, write_end = os.pipe()
    try:
        with os.fdopen(write_end, "wb") as pipe:
            if len(content) > (capacity := fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)):
                raise MeshpassError(f"the certificate chain is larger than {capacity:,} bytes")
            pipe.write(content)
        yield f"/dev/fd/{read_end}"
    finally:
        os.close(read_end)
