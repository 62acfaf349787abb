"""Why a request gets no certificate."""

from enum import StrEnum

from meshpass._internal.errors import MeshpassError


class Cause(StrEnum):
    """A refusal's kind, as the audit log and the metrics spell it. The last four are Istio's."""

    AUTHENTICATION = "AUTHENTICATION_ERROR"
    IMPERSONATION = "IMPERSONATION_ERROR"
    OVERLOAD = "OVERLOADED"
    NAME = "DNS_NAME_ERROR"
    CSR = "CSR_ERROR"
    LIFETIME = "TTL_ERROR"
    NO_ISSUER = "CA_NOT_READY"
    SIGNING = "CERT_GEN_ERROR"


class RefusalError(MeshpassError):
    """A request gets no certificate, for a reason that its caller is told."""

    def __init__(self, kind: Cause, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


class UnreadableError(RefusalError):
    """A request or its CSR cannot be parsed."""

    def __init__(self, reason: str) -> None:
        super().__init__(Cause.CSR, reason)
