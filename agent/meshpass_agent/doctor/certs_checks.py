"""The checks of `meshpass-agent doctor --output`, for a folder of `meshpass-agent certs`."""

import asyncio
import time
from collections.abc import Callable, Iterator

from meshpass._internal import pem
from meshpass._internal.clock import SystemClock
from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, ROOTS_FILE, Credential
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import is_absent
from meshpass_agent.certs.certs_plan import CertsOptions, certs_plan
from meshpass_agent.certs.join import is_under_way
from meshpass_agent.certs.membership import Membership, OfferedToken
from meshpass_agent.certs.state_folder import state_folder_of
from meshpass_agent.certs.status_socket import NotRunningError, ask_status
from meshpass_agent.control_plane.certificates import OwnCertificate
from meshpass_agent.control_plane.dialer import Dialer
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.doctor import findings as checks
from meshpass_agent.doctor.clock import check_clock
from meshpass_agent.doctor.findings import Check, DoctorFinding
from meshpass_agent.doctor.keys import judge_credential, read_pair
from meshpass_agent.doctor.probes import Probe, ServerProber, Stage
from meshpass_agent.doctor.store import ReadOnlyStore, learned_trust
from meshpass_agent.identity import kept
from meshpass_agent.pki.mounted import MountedPaths
from meshpass_agent.plan.start_plan import StartPlan

_NEW_TOKEN = "Give the agent a new token from 'meshpass token create --join'."


def check_agent(options: CertsOptions, seconds: float) -> Iterator[DoctorFinding]:
    try:
        status = ask_status(options.output, seconds)
    except NotRunningError as error:
        yield checks.AGENT.warn(error, "Start it, unless a timer runs it with --once.")
        return
    if status.unready:
        yield checks.AGENT.fail(
            f"it is not ready: {'; '.join(status.unready)}",
            "Fix what it names. The agent tries again by itself.",
        )
        return
    yield checks.AGENT.ok("it runs, and is ready")
    if status.reload_fault:
        yield checks.AGENT.fail(
            status.reload_fault,
            "Start the application, or fix the hook. The agent tries again by itself, and holds "
            "up a root rotation until then.",
        )
    for outage in status.outages:
        if outage != status.reload_fault:
            yield checks.AGENT.warn(outage, "Fix what it names.")


def check_files(options: CertsOptions, _: float) -> Iterator[DoctorFinding]:
    names = (CHAIN_FILE, KEY_FILE, ROOTS_FILE)
    files = MountedPaths.in_folder(options.output, names, exclusive=True)
    fix = "The agent rewrites these files once it runs and the CA signs."
    try:
        credential = Credential(read_pair(files), pem.read_certificates(files.roots))
    except MeshpassError as error:
        yield checks.KEY.fail(error, fix)
    else:
        yield judge_credential(checks.KEY, credential, files.chain, fix)


def check_ca(options: CertsOptions, seconds: float) -> Iterator[DoctorFinding]:
    """Calls the CA with the folder's certificate, or else with the token. It spends no token."""
    store, path = ReadOnlyStore(state_folder_of(options.output)), options.token_file
    member = Membership.load(store)
    token = OfferedToken.read(path) if path and not (member and is_absent(path)) else None
    if token and not (member and member.token_id == token.id):
        yield _check_new_token(token, store)
        plan = certs_plan(options, Membership.of(token, member), is_joining=True)
        probe = asyncio.run(_probe(plan, token.file, None, seconds))
    elif member:
        plan = certs_plan(options, member, is_joining=False)
        issued, file = kept.load_credential(store), TokenFile(plan.config.token_path)
        own = OwnCertificate(plan.config, file, lambda: issued.credential.pair if issued else None)
        yield checks.TOKEN.skip("the folder has joined, and there is no new token")
        probe = asyncio.run(_probe(plan, file, own, seconds))
    else:
        raise MeshpassError(
            f"{options.output} has not joined yet", "Check --output, or give --token-file."
        )
    yield from check_clock([probe], plan.config.token_path)
    yield from _judge(probe)


def _check_new_token(token: OfferedToken, store: ReadOnlyStore) -> DoctorFinding:
    if (token.file.expiry() or 0) <= time.time():
        return checks.TOKEN.fail("the token has expired, or has no expiry", _NEW_TOKEN)
    if is_under_way(store, token):
        return checks.TOKEN.warn(
            "a join with this token has not finished, and may have taken its last use",
            "Run the agent. It repeats that request, which works even if the token is spent.",
        )
    return checks.TOKEN.ok("the token is new to this folder, and has not expired")


async def _probe(
    plan: StartPlan, token: TokenFile, own: OwnCertificate | None, seconds: float
) -> Probe:
    """Returns the best result of the CA's addresses."""
    assert plan.ca is not None
    config, trust = plan.config, learned_trust(plan)
    dialer = Dialer(plan.ca, config.connection, token, trust, SystemClock(), own)
    prober = ServerProber(dialer, config.identity)
    probes = await asyncio.gather(*(prober.probe(item, seconds) for item in plan.ca.addresses))
    return max(probes, key=lambda probe: probe.stage)


def _judge(probe: Probe) -> Iterator[DoctorFinding]:
    address = probe.upstream.address
    credential = "certificate" if probe.upstream.pair else "token"
    refusal_fix = (
        "Ask istiod's /ready why."
        if probe.stage is Stage.UNSERVED
        else f"Fix what it names, or see 'meshpass ca status' for revocations. {_NEW_TOKEN}"
    )
    steps: tuple[tuple[Check, Stage, str, str], ...] = (
        (
            checks.REACH,
            Stage.UNVERIFIED,
            f"{address} answers",
            f"Start istiod, or allow traffic to {address}. If istiod has moved, set CA_ADDR.",
        ),
        (checks.ROOT, Stage.UNSERVED, f"the certificate of {address} is trusted", _NEW_TOKEN),
        (checks.ACCEPTED, Stage.ACCEPTED, f"the CA accepts the {credential}", refusal_fix),
    )
    failed = ""
    for check, stage, success, fix in steps:
        if probe.stage >= stage:
            yield check.ok(success)
        elif failed:
            yield check.skip(f"the check '{failed}' must pass first")
        else:
            failed = check.name
            yield check.fail(probe.fault, fix)


EXAMINERS: dict[Callable[[CertsOptions, float], Iterator[DoctorFinding]], tuple[Check, ...]] = {
    check_ca: (checks.TOKEN, checks.CLOCK, checks.REACH, checks.ROOT, checks.ACCEPTED),
    check_files: (checks.KEY,),
    check_agent: (checks.AGENT,),
}
