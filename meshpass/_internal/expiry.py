"""Says when a certificate is near its end, by one rule for logs, metrics, status and the doctor."""

import math
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, NoReturn, get_args

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from meshpass._internal import pem
from meshpass._internal.certificates import expires_at, name_of, starts_at
from meshpass._internal.clock import Clock, format_time
from meshpass._internal.credential import Certificates
from meshpass._internal.logs import get_logger
from meshpass._internal.watched import Watched

log = get_logger("expiry")

Kind = Literal["root", "issuer", "gateway"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Istio, cert-manager and ACME clients all renew with a fifth of the life left, or more.
LAST_SHARE_OF_LIFE = 0.1
_LONGEST_NOTICE = 30 * 24 * 3600
# CAs backdate a certificate by about this, and plan its renewal from when they signed it.
_BACKDATED_SECONDS = 120
_LOOK_SECONDS, _LONGEST_SILENCE, _WARNINGS_PER_NOTICE = 5, 3600, 10
# A larger bundle is a public trust store, where some root is always near its end.
LARGEST_BUNDLE = 20


class Expiry(NamedTuple):
    kind: Kind
    subject: str  # as messages call the certificate
    end: float
    notice: float  # for this many seconds before its end, it is near
    start: float = 0

    def is_near(self, now: float) -> bool:
        """It stays so once the end is past. A certificate that has yet to start counts too."""
        return not self.start <= now < self.end - self.notice

    def describe(self, now: float) -> str:
        if now < self.start:
            return f"{self.subject} is not valid yet: it starts at {format_time(self.start)}"
        verb = "expires soon," if now < self.end else "expired"
        return f"{self.subject} {verb} at {format_time(self.end)}"


def expiries_of(
    kind: Kind, certificates: Certificates, place: str, share: float = LAST_SHARE_OF_LIFE
) -> list[Expiry]:
    """Lists the expiries in a chain or bundle. For one name and key, only the latest counts."""
    if len(certificates) > LARGEST_BUNDLE:
        return []
    latest = {(name_of(x), _key_of(x)): x for x in sorted(certificates, key=expires_at)}
    role = "certificate" if kind == "gateway" else kind
    return [
        Expiry(
            kind,
            " ".join(filter(None, ["the", role, name, place])),
            expires_at(item),
            _notice_for(item, share),
            starts_at(item),
        )
        for (name, _), item in latest.items()
    ]


def describe_untimely(authorities: Certificates, now: float) -> str | None:
    """Names the first CA that is not valid now. Its dates may be at fault, and not this clock."""
    for item in authorities:
        subject = f"the {'root' if item.subject == item.issuer else 'issuer'} {name_of(item)}"
        if now < starts_at(item):
            return f"{subject} is not valid yet: it starts at {format_time(starts_at(item))}"
        if now >= expires_at(item):
            return f"{subject} expired at {format_time(expires_at(item))}"
    return None


def _key_of(certificate: x509.Certificate) -> bytes:
    try:
        return pem.public_key_of(certificate)
    except (ValueError, UnsupportedAlgorithm):
        return certificate.signature


def _notice_for(certificate: x509.Certificate, share: float) -> float:
    life = expires_at(certificate) - starts_at(certificate) - _BACKDATED_SECONDS
    return min(max(life, 0) * share, _LONGEST_NOTICE)


class ExpiryMonitor:
    """Follows the certificates that a program has in use."""

    def __init__(self, clock: Clock, *sources: Callable[[], Iterable[Expiry]]) -> None:
        self._clock, self._sources = clock, list(sources)
        self.of_gateway: Watched[str] = Watched("")  # a line for each that is near

    def add(self, source: Callable[[], Iterable[Expiry]]) -> None:
        self._sources.append(source)

    def messages(self) -> list[str]:
        now = self._clock.now()
        return sorted(item.describe(now) for item in self._near(now))

    def count(self, kind: Kind) -> int:
        return sum(item.kind == kind for item in self._near(self._clock.now()))

    async def run(self) -> NoReturn:
        """Warns hourly, or more often for a short-lived certificate, and again as it expires."""
        warned: dict[str, float] = {}
        while True:
            await self._clock.sleep(_LOOK_SECONDS)
            now, earlier, warned = self._clock.now(), warned, {}
            near = sorted(self._near(now))
            self.of_gateway.set("\n".join(x.describe(now) for x in near if x.kind == "gateway"))
            for item in near:
                message = item.describe(now)
                warned[message] = earlier.get(message, -math.inf)
                silence = min(item.notice / _WARNINGS_PER_NOTICE, _LONGEST_SILENCE)
                if abs(now - warned[message]) >= silence:
                    warned[message] = now
                    log.warning("%s", message)

    def _near(self, now: float) -> set[Expiry]:
        return {item for source in self._sources for item in source() if item.is_near(now)}
