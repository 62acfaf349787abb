"""Whether this machine's clock agrees with the control plane's."""

import time
from collections.abc import Iterator
from pathlib import Path

from meshpass._internal.durations import format_duration
from meshpass._internal.sidecar import paths
from meshpass_agent.control_plane.dialer import ServerDatesError
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.doctor.findings import CLOCK, DoctorFinding
from meshpass_agent.doctor.probes import Probe, Stage
from meshpass_agent.pki.reply import EARLY_SECONDS

_BACKDATING_SECONDS = 120  # by both istiods. Further behind, each new certificate is refused
_LEEWAY_SECONDS = 60  # that Kubernetes gives an expired token
_FIX = "Set this machine's clock, or the control plane's, as with 'timedatectl set-ntp true'."


def is_about_dates(probe: Probe) -> bool:
    return probe.stage is Stage.UNVERIFIED and isinstance(probe.error, ServerDatesError)


def check_clock(probes: list[Probe], token: Path | None = paths.TOKEN) -> Iterator[DoctorFinding]:
    measured = [(probe.ahead, probe) for probe in probes if probe.ahead is not None]
    issued = TokenFile(token).claims().get("iat")
    early = issued - time.time() if isinstance(issued, int) and 0 < issued < 2**40 else 0
    if untimely := next(filter(is_about_dates, probes), None):
        yield CLOCK.fail(untimely.fault, f"{_FIX} If both are right, renew that certificate.")
    elif measured:
        ahead, probe = max(measured, key=lambda pair: abs(pair[0]))
        yield _judged(ahead, f"that of {probe.upstream.address}")
    elif early > EARLY_SECONDS:
        yield _judged(-early, f"that of the issuer of {token}")
    elif (late := _accepted_though_expired(probes, token)) > _BACKDATING_SECONDS:
        yield _judged(late - _LEEWAY_SECONDS, "that of the server, which takes the expired token")
    elif any(probe.target.tls and probe.stage > Stage.UNVERIFIED for probe in probes):
        yield CLOCK.ok("the server's certificate is valid by this clock; it does not tell its time")
    else:
        yield CLOCK.skip("no server was verified, so there is no other clock to go by")


def _accepted_though_expired(probes: list[Probe], token: Path | None) -> float:
    """How long ago the token expired by this clock, if the servers take it all the same."""
    is_taken = any(
        probe.stage is Stage.ACCEPTED and probe.target.tls and not probe.upstream.pair
        for probe in probes
    )
    is_refused = any(probe.stage is Stage.REFUSED for probe in probes)
    expiry = TokenFile(token).expiry()
    return time.time() - expiry if expiry and is_taken and not is_refused else 0


def _judged(ahead: float, other: str) -> DoctorFinding:
    if abs(ahead) <= EARLY_SECONDS:
        return CLOCK.ok(f"this clock is within {EARLY_SECONDS} s of {other}")
    way = "ahead of" if ahead > 0 else "behind"
    fault = f"clock skew: this clock is at least {format_duration(abs(ahead))} {way} {other}"
    return (CLOCK.fail if abs(ahead) > _BACKDATING_SECONDS else CLOCK.warn)(fault, _FIX)
