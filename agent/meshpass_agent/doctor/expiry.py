"""The roots, issuers and gateway certificates that are near their end, past it, or withdrawn."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress

from meshpass._internal import pem
from meshpass._internal.clock import SystemClock, format_time
from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.expiry import Expiry, expiries_of
from meshpass._internal.xds.secret_names import IDENTITY, ROOTS
from meshpass._internal.xds.withdrawal import is_placeholder
from meshpass_agent.doctor.envoy import admin_json
from meshpass_agent.doctor.findings import EXPIRY, DoctorFinding
from meshpass_agent.doctor.keys import key_files, served_credential
from meshpass_agent.doctor.sidecar import ExaminedSidecar
from meshpass_agent.identity.expiries import authority_expiries
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.net.sockets import is_live

_SECRETS = "/config_dump?resource=dynamic_active_secrets"  # Envoy leaves the keys out
_FIXES = {
    "root": "Run 'meshpass ca rotate', or replace the root where it is yours.",
    "issuer": "Renew it. 'meshpass ca status' says where istiod reads it.",
    "gateway": "Renew it in its Secret or file.",
}


def check_expiry(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    expiries = {item for served in _identities(sidecar) for item in authority_expiries(served)}
    faults = []
    for name, certificates in _envoys_secrets(sidecar):
        if is_placeholder(certificates[0]):
            fault = f"{name} is withdrawn, so the handshakes that need it fail"
            faults.append(EXPIRY.fail(fault, "Restore its Secret or file, and the permission."))
        elif sidecar.config.flags.type == "router":
            expiries.update(expiries_of("gateway", certificates, f"in {name}"))
    now = SystemClock().now()
    for item in sorted(item for item in expiries if item.is_near(now)):
        report = EXPIRY.warn if now < item.end else EXPIRY.fail
        check = "Check this clock. If it is right: " * (now < item.start)
        faults.append(report(item.describe(now), check + _FIXES[item.kind]))
    yield from faults or [_all_well(expiries)]


def _all_well(expiries: set[Expiry]) -> DoctorFinding:
    if not (first := min(expiries, key=lambda item: item.end, default=None)):
        return EXPIRY.skip("no root, issuer or gateway certificate could be read")
    return EXPIRY.ok(f"the first to expire is {first.subject}, at {format_time(first.end)}")


def _identities(sidecar: ExaminedSidecar) -> list[ServedIdentity]:
    """Returns the identities that are served or, failing that, in files.

    Other checks report what is unreadable.
    """
    with suppress(MeshpassError):
        if is_live(socket := sidecar.config.workload_socket):
            credential = served_credential(socket, sidecar.patience / 3)
            return [ServedIdentity(credential.pair, credential.roots)]
    found = []
    for files in key_files(sidecar):
        with suppress(MeshpassError):
            found.append(
                ServedIdentity(
                    KeyPair.read(files.chain, files.key), pem.read_certificates(files.roots)
                )
            )
    with suppress(MeshpassError):
        if not found and sidecar.plan.ca and sidecar.plan.ca.tls:
            found.append(ServedIdentity(roots=pem.read_certificates(sidecar.plan.ca.tls.roots)))
    return found


def _envoys_secrets(sidecar: ExaminedSidecar) -> Iterator[tuple[str, Certificates]]:
    """Reads Envoy's secrets, except the workload's. Another check reports a silent admin port."""
    if sidecar.config.proxy.disable_envoy or not sidecar.is_up:
        return
    with suppress(MeshpassError):
        for entry in admin_json(sidecar, _SECRETS).get("configs", []):
            name, secret = entry.get("name"), entry.get("secret", {})
            chain = secret.get("tls_certificate", {}).get("certificate_chain")
            source = chain or secret.get("validation_context", {}).get("trusted_ca", {})
            if name not in (IDENTITY, ROOTS) and (text := source.get("inline_bytes")):
                yield name, pem.parse_certificates(b64decode(text), name)
