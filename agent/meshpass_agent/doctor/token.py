"""The token's own faults. Only a server can judge it in the end, so its word outranks these."""

import time
from typing import Any

from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass_agent import paths
from meshpass_agent.control_plane.targets import Target
from meshpass_agent.control_plane.token import TokenFile, claims_of
from meshpass_agent.doctor.findings import TOKEN, Finding
from meshpass_agent.doctor.probes import Probe, Stage
from meshpass_agent.doctor.sidecar import Sidecar

_USUAL_AUDIENCE = "istio-ca"
_SUBJECT_PREFIX = "system:serviceaccount:"
_FILE = TokenFile(paths.TOKEN)
_NEW_TOKEN = (
    f"Put a new token in {paths.TOKEN}: from 'meshpass token create' or 'meshpass vm bundle', "
    "or in a pod from the volume istio-token."
)


def check_token(sidecar: Sidecar, probes: list[Probe]) -> Finding:
    by_token = [probe for probe in probes if _needs_token(probe)]
    if not by_token:
        pairs = [probe.target.tls.client_pair for probe in probes if probe.target.tls]
        chain = next((pair[0] for pair in pairs if pair), None)
        return TOKEN.skip(f"none is needed {f'while {chain} is valid' if chain else 'here'}")
    described, stages = _FILE.describe(time.time()), {probe.stage for probe in by_token}
    if sidecar.plan.ca and (mismatch := _other_identity(sidecar)):
        return TOKEN.fail(mismatch, "Correct that variable, or use that workload's own token.")
    judge = TOKEN.warn if stages == {Stage.ACCEPTED} else TOKEN.fail
    claims, expiry = token_claims(), _FILE.expiry()
    if not claims or expiry is None or expiry <= time.time():
        return judge(described.removeprefix("no token was sent: "), _NEW_TOKEN)
    audience = claims.get("aud")
    is_usual = _USUAL_AUDIENCE in (audience if isinstance(audience, list) else [audience])
    if is_usual or Stage.ACCEPTED in stages:
        return TOKEN.ok(described)
    return (TOKEN.fail if Stage.REFUSED in stages else TOKEN.warn)(
        described,
        f"Use a token for the audience {_USUAL_AUDIENCE}, or in istiod's TOKEN_AUDIENCES.",
    )


def token_claims() -> dict[str, Any]:
    return claims_of((_FILE.authorization() or "").removeprefix("Bearer "))


def offers_certificate(target: Target) -> bool:
    try:
        files = target.tls and target.tls.client_pair
        return files is not None and KeyPair.read(*files).is_valid_at(time.time())
    except MeshpassError:
        return False


def _needs_token(probe: Probe) -> bool:
    if probe.target.tls is None:
        return probe.stage is Stage.REFUSED
    is_refused = probe.stage is Stage.REFUSED or not probe.route.offers_certificate
    return is_refused or not offers_certificate(probe.target)


def _other_identity(sidecar: Sidecar) -> str | None:
    """The CA would sign for the token's subject, and the agent refuse the certificate."""
    subject, settings = str(token_claims().get("sub")), sidecar.config.identity
    if not subject.startswith(_SUBJECT_PREFIX):
        return None
    namespace, _, account = subject.removeprefix(_SUBJECT_PREFIX).partition(":")
    for variable, wanted, found in (
        ("POD_NAMESPACE", settings.namespace, namespace),
        ("SERVICE_ACCOUNT", settings.service_account, account),
    ):
        if wanted and wanted != found:
            return (
                f"the token in {paths.TOKEN} is for {namespace}/{account}: {variable} is {wanted}"
            )
    return None
