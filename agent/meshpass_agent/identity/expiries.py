"""Exports the seconds that are left for the certificates and the token, and which are near."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product

from meshpass._internal.certificates import UNREADABLE, expires_at
from meshpass._internal.clock import Clock
from meshpass._internal.credential import Certificates
from meshpass._internal.expiry import KINDS, Expiry, ExpiryMonitor, expiries_of
from meshpass._internal.watched import Watched
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.runtime import metrics


def export_expiries(served: Watched[ServedIdentity], token: TokenFile, clock: Clock) -> None:
    def seconds_until(expiry: Callable[[], float | None]) -> float | None:
        moment = expiry()
        return None if moment is None else moment - clock.now()

    def chain_expiry() -> float | None:
        return served.value.pair.expiry if served.value.pair else None

    metrics.CERT_EXPIRY.read_from(partial(seconds_until, chain_expiry), resource_name="default")
    for part, expiry in (
        ("leaf", lambda: _latest(served.value.pair.chain[:1] if served.value.pair else ())),
        ("issuer", lambda: _latest(_issuers(served.value))),
        ("root", lambda: _latest(_anchors(served.value))),
        ("token", token.expiry),
    ):
        metrics.SECONDS_LEFT.read_from(partial(seconds_until, expiry), part=part)


def export_expiring(monitor: ExpiryMonitor) -> None:
    for kind in KINDS:
        metrics.EXPIRING.read_from(partial(monitor.count, kind), kind=kind)


def authority_expiries(served: ServedIdentity) -> list[Expiry]:
    """Returns the expiries of every issuer above the workload's certificate, and of its root."""
    issuers, place = served.pair.without_root().chain[1:] if served.pair else (), "of this workload"
    return [*expiries_of("issuer", issuers, place), *expiries_of("root", _anchors(served), place)]


def _issuers(served: ServedIdentity) -> Certificates:
    chain = served.pair.chain if served.pair else ()
    return _issuers_of(chain[:1], (*chain, *served.roots))


def _anchors(served: ServedIdentity) -> Certificates:
    """Returns the roots that the chain hangs from.

    Others in the bundle may expire with no harm to it.
    """
    return _issuers_of(served.pair.chain if served.pair else (), served.roots) or served.roots


def _issuers_of(issued: Certificates, candidates: Certificates) -> Certificates:
    found = []
    for candidate, item in product(candidates, issued):
        with suppress(*UNREADABLE):  # OpenSSL takes names, as in Latin-1, that Python cannot
            if candidate.subject == item.issuer:
                found.append(candidate)
    return tuple(found)


def _latest(certificates: Certificates) -> float | None:
    return max(map(expires_at, certificates), default=None)
