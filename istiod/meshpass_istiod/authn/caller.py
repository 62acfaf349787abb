"""Who is behind a call, as its credential proves."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import grpc

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.grant import Grant
from meshpass_istiod.ca.ledger import TokenUse, WorkloadInstance

_LONGEST_INSTANCE = 200


class Caller(NamedTuple):
    """An authenticated caller: its SPIFFE id, and what else its credential shows."""

    identity: SpiffeId
    pod: str = ""  # the name of the pod that its token is bound to
    address: str = ""  # the IP address that it called from
    token: TokenUse | None = None  # if it came with a mesh token
    # For a certificate or a mesh token, which a copy of the CA's state can forge: the keyring's
    # `compromised_at` when that was checked.
    checked_against: int | None = None
    grant: Grant = Grant()
    evidence: tuple[tuple[str, str], ...] = ()  # more fields for its line in the audit log
    # For a token that works a limited number of times: records a use by this public key, in DER.
    # With None, it only verifies that a use is left.
    spend: Callable[[bytes | None], Awaitable[None]] | None = None
    pod_uid: str = ""

    def instance(self, node_id: str = "") -> WorkloadInstance:
        """Returns the caller's key in the ledger: its pod, or else its node id, or else its
        address.
        """
        name = "" if self.pod else node_id[:_LONGEST_INSTANCE] or self.address
        return WorkloadInstance(str(self.identity), self.pod, name)

    def is_voided_by(self, compromised_at: int) -> bool:
        return self.checked_against is not None and self.checked_against < compromised_at


VOIDED = "the CA's keys were replaced as compromised, which voids this call's credential"


class AuthenticationError(MeshpassError):
    """A caller is refused: UNAUTHENTICATED if a check failed, UNAVAILABLE if a retry may pass."""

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
