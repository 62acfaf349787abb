"""Why a request gets no certificate."""

from enum import StrEnum

from meshpass._internal.errors import MeshpassError


class Cause(StrEnum):
    """As the audit line and the metrics spell it. The last four are Istio's names."""

    AUTHENTICATION = "AUTHENTICATION_ERROR"
    IMPERSONATION = "IMPERSONATION_ERROR"
    OVERLOAD = "OVERLOADED"
    CSR = "CSR_ERROR"
    LIFETIME = "TTL_ERROR"
    NO_ISSUER = "CA_NOT_READY"
    SIGNING = "CERT_GEN_ERROR"


class RefusalError(MeshpassError):
    def __init__(self, kind: Cause, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


class UnreadableError(RefusalError):
    def __init__(self, reason: str) -> None:
        super().__init__(Cause.CSR, reason)
