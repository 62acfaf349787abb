"""One line for each SVID issued, and at a limited rate for each request refused."""

import logging
from collections.abc import Sequence
from functools import lru_cache

import grpc
from cryptography import x509

from meshpass._internal.certificates import expires_at
from meshpass._internal.clock import format_time
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger, with_fields
from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.server.refusals import RefusalError

log = get_logger("audit")

# They are apart, so that callers with no credential cannot hide the refusals of those with one.
_ANONYMOUS_REFUSALS = LimitedLog(log, "refusals of unauthenticated requests")
_REFUSALS = LimitedLog(log, "refusals of authenticated requests")
_MAX_REASON = 1000  # a reason may quote the caller
_time_text = lru_cache(maxsize=8)(format_time)  # a burst of certificates ends on one second


def keep_audit_on() -> None:
    """A quieter default level must not empty the audit log: only naming this scope does."""
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)


def issued(caller: Caller, leaf: x509.Certificate, issuer: Issuer, names: Sequence[str]) -> None:
    details = dict(caller.evidence) | ({"dns_names": ",".join(names)} if names else {})
    fields = with_fields(
        event="issued",
        identity=str(caller.identity),
        pod=caller.pod,
        address=caller.address,
        serial=f"{leaf.serial_number:x}",
        expires=_time_text(expires_at(leaf)),
        issuer_serial=f"{issuer.certificate.serial_number:x}",
        **details,
    )
    # Anyone can cause a refusal, so only these lines get the room that is kept for the audit log.
    log.info("issued a certificate", extra=fields | {"kind": "audit"})


def issued_jwt(
    caller: Caller, audiences: Sequence[str], token_id: str, expiry: int, key_id: str
) -> None:
    fields = with_fields(
        event="issued_jwt",
        identity=str(caller.identity),
        pod=caller.pod,
        address=caller.address,
        audiences=" ".join(audiences),
        jti=token_id,
        expires=_time_text(expiry),
        kid=key_id,
        **dict(caller.evidence),
    )
    # A workload asks for these at will, so they must not crowd out the certificates' lines.
    log.info("issued a JWT-SVID", extra=fields)


def refused(
    caller: Caller | None, address: str, refusal: RefusalError, code: grpc.StatusCode
) -> None:
    reason = str(refusal)[:_MAX_REASON]
    if not (_REFUSALS if caller else _ANONYMOUS_REFUSALS).allows(
        caller.instance() if caller else address, reason
    ):
        return
    fields = with_fields(
        event="refused",
        identity=str(caller.identity) if caller else "",
        pod=caller.pod if caller else "",
        address=address,
        code=code.name,
        cause=refusal.kind,
        reason=reason,
    )
    log.warning("refused a request", extra=fields)
