"""The way to the CA and to discovery: whether each is reached, verified, and accepts the agent."""

import asyncio
import time
from collections.abc import Iterator

import grpc

from meshpass._internal.certificates import expires_at, is_current, starts_at
from meshpass._internal.clock import SystemClock, format_time
from meshpass._internal.expiry import describe_untimely
from meshpass._internal.sidecar import paths
from meshpass_agent.control_plane.certificates import OwnCertificate
from meshpass_agent.control_plane.dialer import (
    Dialer,
    RetiredRootError,
    RootDatesError,
    ServerNameError,
)
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.doctor.clock import check_clock, is_about_dates
from meshpass_agent.doctor.findings import ACCEPTED, REACH, ROOT, CheckVerdict, DoctorFinding
from meshpass_agent.doctor.own_certificate import own_certificate
from meshpass_agent.doctor.probes import Probe, ServerProber, Stage
from meshpass_agent.doctor.sidecar import ExaminedSidecar
from meshpass_agent.doctor.store import learned_trust
from meshpass_agent.doctor.token import check_token
from meshpass_agent.pki.root_files import read_configured_roots

_AFTER_AN_OLD_RESTORE = (
    "Restore a backup from after the rotation. If there is none, run 'meshpass ca rotate "
    "--compromised', give this agent the new root-cert.pem and a new token, and restart it. "
    "If nobody restored istiod, this server holds a key that it should not have."
)
_FOR_A_ROOTS_DATES = (
    "Check this clock and istiod's. If both are right, replace the root or issuer, as with "
    "'meshpass ca rotate --force', and give this agent the new root-cert.pem and a new token."
)


def check_control_plane(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    probes = asyncio.run(_probe_all(sidecar, own_certificate(sidecar)))
    yield from check_clock(probes)
    yield (token := check_token(sidecar, probes))
    # The CA and discovery are nearly always one server, so one finding will do.
    told = set()
    for probe in probes:
        findings = (_reach(sidecar, probe), _root(sidecar, probe), _accepted(probe, token))
        for finding in findings:
            is_accepted = finding.check == ACCEPTED.name and finding.verdict is CheckVerdict.OK
            role = probe.target.role if is_accepted else ""
            key = (finding.check, finding.verdict, finding.fix, probe.upstream.address, role)
            if key not in told:
                told.add(key)
                can_do_without = finding.verdict is CheckVerdict.FAIL and _is_spare(
                    sidecar, probe, probes
                )
                yield finding._replace(verdict=CheckVerdict.WARN) if can_do_without else finding


async def _probe_all(sidecar: ExaminedSidecar, own: OwnCertificate | None) -> list[Probe]:
    plan, config, trust = sidecar.plan, sidecar.config, learned_trust(sidecar.plan)
    token, probes = TokenFile(paths.TOKEN), []
    for target, csr_settings in ((plan.ca, config.identity), (plan.discovery, None)):
        if target:
            dialer = Dialer(target, config.connection, token, trust, SystemClock(), own)
            prober = ServerProber(dialer, csr_settings)
            probes += [prober.probe(address, sidecar.patience) for address in target.addresses]
    return await asyncio.gather(*probes)


def _is_spare(sidecar: ExaminedSidecar, probe: Probe, probes: list[Probe]) -> bool:
    """Whether the agent does its work though this address fails."""
    if any(other.target is probe.target and other.stage is Stage.ACCEPTED for other in probes):
        return True
    config = sidecar.config
    is_proxyless = sidecar.plan.node.metadata.get("GENERATOR") == "grpc"
    if probe.target is sidecar.plan.ca or not config.proxy.disable_envoy or is_proxyless:
        return False
    return probe.code is grpc.StatusCode.UNIMPLEMENTED or not config.identity.follow_root_bundle


def _reach(sidecar: ExaminedSidecar, probe: Probe) -> DoctorFinding:
    address, config = probe.upstream.address, sidecar.config
    if probe.stage is Stage.UNSENT:
        return REACH.skip(f"{address} cannot be called without a root")
    if probe.stage > Stage.UNREACHED:
        return REACH.ok(f"{address} answers")
    if address != probe.target.addresses[0]:
        setting = "MESHPASS_FAILOVER_ADDRESSES"
    elif probe.target is sidecar.plan.ca and config.identity.ca_address:
        setting = "CA_ADDR"
    elif origin := config.proxy_config.origins.get("discoveryAddress"):
        setting = f"discoveryAddress in {origin}"
    else:
        setting = "discoveryAddress, which is at its default"
    return REACH.fail(
        probe.fault, f"Start istiod, allow traffic to {address}, or correct {setting}."
    )


def _root(sidecar: ExaminedSidecar, probe: Probe) -> DoctorFinding:
    address, tls = probe.upstream.address, probe.target.tls
    if tls is None:
        return ROOT.warn(
            f"{address} is called in plain text, token and all, and is not verified",
            "Use istiod's port 15012, with controlPlaneAuthPolicy MUTUAL_TLS.",
        )
    if probe.stage > Stage.UNVERIFIED:
        return ROOT.ok(f"the certificate of {address} is trusted, by {tls.roots}")
    targets = {"CA_ROOT_CA": sidecar.plan.ca, "XDS_ROOT_CA": sidecar.plan.discovery}
    setting = " and ".join(
        name for name, item in targets.items() if item and item.tls and item.tls.roots == tls.roots
    )
    fix = f"Put the mesh's current root-cert.pem at {tls.roots}, or name it with {setting}."
    roots = read_configured_roots(tls.roots)
    if is_about_dates(probe):
        return ROOT.skip(f"the dates of the certificate of {address} must be right first")
    if isinstance(probe.error, RetiredRootError):
        return ROOT.fail(probe.fault, _AFTER_AN_OLD_RESTORE)
    if isinstance(probe.error, RootDatesError):
        return ROOT.fail(probe.fault, _FOR_A_ROOTS_DATES)
    if all(time.time() < starts_at(root) for root in roots):
        fault = f"in {tls.roots}, {describe_untimely(roots, time.time())}"
        return ROOT.fail(fault, f"Check this clock. {fix}")
    if not any(is_current(root, time.time()) for root in roots):
        end = format_time(max(map(expires_at, roots)))
        return ROOT.fail(f"no root in {tls.roots} is valid now; the latest end is {end}", fix)
    if probe.stage is Stage.UNREACHED:
        return ROOT.skip(f"{address} must be reached first")
    if isinstance(probe.error, ServerNameError):
        name = tls.name_for(address) or address.host
        fix = f"Dial a name that it has, or add {name} to istiod's ISTIOD_CUSTOM_HOST."
    return ROOT.fail(probe.fault, fix)


def _accepted(probe: Probe, token: DoctorFinding) -> DoctorFinding:
    role, address = probe.target.role, probe.upstream.address
    if probe.stage is Stage.ACCEPTED:
        return ACCEPTED.ok(
            f"{role} at {address} accepts the {'certificate' if probe.upstream.pair else 'agent'}"
        )
    if probe.stage < Stage.UNSERVED:
        return ACCEPTED.skip(f"{address} must be reached and verified first")
    if probe.stage is Stage.UNSERVED:
        fix = f"Ask istiod's /ready why, and check that {address} is its port for TLS."
    elif probe.code is grpc.StatusCode.INVALID_ARGUMENT:
        fix = "Lower SECRET_TTL."
    elif probe.code is grpc.StatusCode.PERMISSION_DENIED:
        fix = "See 'meshpass ca status' for revoked identities, and istiod's log."
    elif token.verdict is CheckVerdict.FAIL:
        fix = "Fix the token first."
    else:
        fix = f"Put a new token from this mesh in {paths.TOKEN}. istiod's log may say more."
    return ACCEPTED.fail(probe.fault, fix)
