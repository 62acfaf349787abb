"""Who is behind a call, as its credential proves."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import grpc

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId


class Caller(NamedTuple):
    identity: SpiffeId
    pod: str = ""  # the name of the pod that its token is bound to
    address: str = ""  # the IP address that it called from


class AuthenticationError(MeshpassError):
    """UNAUTHENTICATED if a check failed, and UNAVAILABLE if another try may pass."""

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNAUTHENTICATED,
        address: str = "unknown",
    ) -> None:
        super().__init__(message)
        self.code = code
        self.address = address


class UndecidedError(AuthenticationError):
    """The caller may well be who it says, so it is told to try again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, grpc.StatusCode.UNAVAILABLE)


Identify = Callable[[rpc.Context], Awaitable[Caller]]
