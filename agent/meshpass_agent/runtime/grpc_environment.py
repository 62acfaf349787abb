"""The variables that gRPC's core reads as it loads."""

import os

_DEFAULTS = {
    # gRPC's own log would repeat each failed handshake, which the agent reports once.
    "GRPC_VERBOSITY": "NONE",
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    # Its own resolver waits on the name server for the address family that /etc/hosts lacks.
    "GRPC_DNS_RESOLVER": "native",
}


def prepare_for_grpc() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
