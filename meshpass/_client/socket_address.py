"""Where the agent's socket is."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from meshpass._internal.addresses import fits_socket, verify_fits_socket
from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar.paths import WORKLOAD_SOCKET

_VARIABLE = "SPIFFE_ENDPOINT_SOCKET"


def socket_path(given: str | os.PathLike[str] | None) -> Path:
    """Returns `given`, or else the socket that SPIFFE's variable names, or else Istio's."""
    if given is not None:
        path = Path(given)
    else:
        path = _path_in(uri) if (uri := os.environ.get(_VARIABLE)) else WORKLOAD_SOCKET
    # Absolute, so that it outlasts a change of directory, unless that makes it too long.
    path = path.absolute() if fits_socket(path.absolute()) else path
    verify_fits_socket(path, "Give it relative to a nearer directory.")
    return path


def _path_in(uri: str) -> Path:
    try:
        scheme, host, path, query, fragment = urlsplit(uri)
        if scheme == "unix" and path.startswith("/") and not (host or query or fragment):
            return Path(unquote(path, errors="surrogateescape"))
    except ValueError:
        pass
    raise MeshpassError(
        f"{_VARIABLE} is {uri!r}, which is not the URI of a Unix socket",
        "Write it as unix:///absolute/path.",
    )
