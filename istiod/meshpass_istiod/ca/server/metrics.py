"""Istio's `citadel_server_*` metrics."""

from collections.abc import Callable

from meshpass._internal.certificates import expires_at
from meshpass._internal.clock import Clock
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.server.refusals import Cause
from meshpass_istiod.serving.metrics import Count, Reading

_PREFIX = "citadel_server_"
_OF_THE_CALLER = (Cause.AUTHENTICATION, Cause.IMPERSONATION)


class CaMetrics:
    """Counts requests, certificates and refusals."""

    def __init__(self, issuer: Watched[Issuer | None], clock: Clock) -> None:
        self.requests = Count(f"{_PREFIX}csr_count", "Certificate requests received.")
        self.issued = Count(f"{_PREFIX}success_cert_issuance_count", "Certificates issued.")
        self._unauthenticated = Count(
            f"{_PREFIX}authentication_failure_count", "Requests whose caller was not accepted."
        )
        self._unreadable = Count(
            f"{_PREFIX}csr_parsing_err_count", "Requests or CSRs that could not be read."
        )
        self._unsigned = Count(
            f"{_PREFIX}csr_sign_err_count", "Accepted callers' refused requests.", ["error"]
        )
        for cause in Cause:
            if cause not in _OF_THE_CALLER:
                self._unsigned.add(cause, amount=0)
        Count(f"{_PREFIX}id_extraction_err_count", "Always 0: no identity is taken from a CSR.")
        _export_expiry("root_cert", "the root", lambda of: expires_at(of.anchor), issuer, clock)
        _export_expiry("cert_chain", "the issuer's path", lambda of: of.expiry, issuer, clock)

    def count_refusal(self, cause: Cause, *, unreadable: bool) -> None:
        if cause in _OF_THE_CALLER:
            self._unauthenticated.add()
        else:
            self._unsigned.add(cause)
        if unreadable:
            self._unreadable.add()


def _export_expiry(
    name: str,
    what: str,
    expiry_of: Callable[[Issuer], float],
    issuer: Watched[Issuer | None],
    clock: Clock,
) -> None:
    Reading(
        f"{_PREFIX}{name}_expiry_timestamp",
        f"When {what} expires, in seconds since the epoch.",
        lambda: expiry_of(issuer.value) if issuer.value else None,
    )
    Reading(
        f"{_PREFIX}{name}_expiry_seconds",
        f"Seconds until {what} expires, negative once it has.",
        lambda: expiry_of(issuer.value) - clock.now() if issuer.value else None,
    )
