"""The token's own faults. Only a server can judge it in the end, so its word outranks these."""

import time

from meshpass._internal.sidecar import paths
from meshpass_agent.control_plane.token import TokenFile, service_account_in
from meshpass_agent.doctor.findings import TOKEN, DoctorFinding
from meshpass_agent.doctor.probes import Probe, Stage
from meshpass_agent.doctor.sidecar import ExaminedSidecar

_FILE = TokenFile(paths.TOKEN)
_NEW_TOKEN = (
    f"Put a new token in {paths.TOKEN}: from 'meshpass token create' or 'meshpass vm bundle', "
    "or in a pod from the volume istio-token."
)


def check_token(sidecar: ExaminedSidecar, probes: list[Probe]) -> DoctorFinding:
    by_token = [probe for probe in probes if _needs_token(probe)]
    if not by_token:
        return _check_spare_token(sidecar, probes)
    described, stages = _FILE.describe(time.time()), {probe.stage for probe in by_token}
    if sidecar.plan.ca and (mismatch := _other_identity(sidecar)):
        return TOKEN.fail(mismatch, "Correct that variable, or use that workload's own token.")
    judge = TOKEN.warn if stages == {Stage.ACCEPTED} else TOKEN.fail
    claims, expiry = _FILE.claims(), _FILE.expiry()
    if not claims or expiry is None or expiry <= time.time():
        return judge(_FILE.why_unusable() or described, _NEW_TOKEN)
    audience = claims.get("aud")
    is_usual = paths.TOKEN_AUDIENCE in (audience if isinstance(audience, list) else [audience])
    if is_usual or Stage.ACCEPTED in stages:
        return TOKEN.ok(described)
    return (TOKEN.fail if Stage.REFUSED in stages else TOKEN.warn)(
        described,
        f"Use a token for the audience {paths.TOKEN_AUDIENCE}, or in istiod's TOKEN_AUDIENCES.",
    )


def _needs_token(probe: Probe) -> bool:
    if probe.target.tls is None:
        return probe.stage is Stage.REFUSED
    return probe.stage is Stage.REFUSED or not probe.upstream.pair


def _check_spare_token(sidecar: ExaminedSidecar, probes: list[Probe]) -> DoctorFinding:
    """No call needs the token now, but a restart does if the certificate is only in memory."""
    secured = [probe.target.tls for probe in probes if probe.target.tls]
    if not secured:
        return TOKEN.skip("none is needed here")
    if files := next((tls.client_pair for tls in secured if tls.client_pair), None):
        return TOKEN.skip(f"none is needed while {files[0]} is valid")
    if sidecar.config.keeps_key_on_disk or (_FILE.expiry() or 0) > time.time():
        return TOKEN.skip("none is needed while the agent's own certificate is valid")
    return TOKEN.warn(
        "the agent renews by a certificate that is only in memory, and has no valid token "
        "for a restart",
        f"Put a new token in {paths.TOKEN} before one, and set MESHPASS_KEEP_CREDENTIAL=true.",
    )


def _other_identity(sidecar: ExaminedSidecar) -> str | None:
    """The CA would sign for the token's subject, and the agent refuse the certificate."""
    if not (named := service_account_in(_FILE.claims())):
        return None
    settings, (namespace, name) = sidecar.config.identity, named
    for variable, wanted, found in (
        ("POD_NAMESPACE", settings.namespace, namespace),
        ("SERVICE_ACCOUNT", settings.service_account, name),
    ):
        if wanted and wanted != found:
            return f"the token in {paths.TOKEN} is for {namespace}/{name}: {variable} is {wanted}"
    return None
