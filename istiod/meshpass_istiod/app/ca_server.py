"""Builds the server that signs CSRs."""

from functools import partial

from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.ledger import Ledger
from meshpass_istiod.ca.server import audit
from meshpass_istiod.ca.server.csr_signing import MAX_WAITING, CertificateService
from meshpass_istiod.ca.server.csr_validation import Lifetimes
from meshpass_istiod.ca.server.signing_scheduler import SigningScheduler
from meshpass_istiod.serving.metrics import Reading


def start_certificate_service(
    parts: Assembly, keys: Keys, authenticator: Authenticator, ledger: Ledger
) -> CertificateService:
    audit.keep_audit_on()
    scheduler = SigningScheduler[bytes](MAX_WAITING, parts.clock)
    parts.run(scheduler.run())
    Reading("meshpass_ca_waiting_requests", "Requests in the CA's queue.", partial(len, scheduler))
    lifetimes = Lifetimes(parts.settings.default_ttl, parts.settings.max_ttl)
    return CertificateService(keys, lifetimes, authenticator, ledger, scheduler, parts.clock)
