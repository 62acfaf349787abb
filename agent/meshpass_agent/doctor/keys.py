"""Each key against its chain, and each chain against its roots: in files, and as it is served."""

import queue
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from meshpass._client.socket_source import SocketSource
from meshpass._internal import pem
from meshpass._internal.certificates import name_of, uris_of
from meshpass._internal.chain import verified_path
from meshpass._internal.clock import format_time
from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, ROOTS_FILE, Credential, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content, stamp_of
from meshpass_agent.doctor.findings import KEY, SERVED, Check, CheckVerdict, DoctorFinding
from meshpass_agent.doctor.running import faults_of, readiness_of
from meshpass_agent.doctor.sidecar import ExaminedSidecar
from meshpass_agent.net.sockets import is_live
from meshpass_agent.pki.mounted import MountedPaths
from meshpass_agent.pki.skew import describe_skew
from meshpass_agent.status.server import NO_CERTIFICATE

_READINGS = 3
_REPLACE = "Replace the key and its chain together, with a current pair."


def key_files(sidecar: ExaminedSidecar) -> list[MountedPaths]:
    """Returns each set of key files in use. An `exclusive` set has no CA behind it."""
    plan, config = sidecar.plan, sidecar.config
    folders = (config.identity.provisioned, None if plan.external_sds else config.consumers.output)
    names = (CHAIN_FILE, KEY_FILE, ROOTS_FILE)
    own = (MountedPaths.in_folder(path, names, exclusive=False) for path in folders if path)
    client = MountedPaths.in_metadata(config) if config.identity.file_mounted else None
    return list(dict.fromkeys(filter(None, [plan.mounted, client, *own])))


def check_key_files(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    present = [
        files
        for files in key_files(sidecar)
        if files.exclusive or (has_content(files.chain) and has_content(files.key))
    ]
    if not present:
        yield KEY.skip("no key is in a file")
    for files in present:
        yield _check_files(sidecar, files)
    if sidecar.config.identity.use_crl and not sidecar.plan.external_sds:
        try:
            pem.read_crls(sidecar.config.identity.crl_file)
        except MeshpassError as error:
            yield KEY.fail(error, "Replace the file that MESHPASS_CRL_FILE names.")


def check_served(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    path = sidecar.config.workload_socket
    if not is_live(path):
        yield SERVED.skip(f"nothing listens on {path}")
        return
    codes = faults_of(sidecar).get("codes") if sidecar.is_up else []
    if codes and NO_CERTIFICATE in codes:
        yield SERVED.skip("the agent has no certificate yet")
        return
    # An older agent gives no codes. If it is not ready, the check of the agent reports why.
    may_have_none = codes is None and not sidecar.plan.external_sds and _is_unready(sidecar)
    try:
        credential = served_credential(path, sidecar.patience / (3 if may_have_none else 1))
    except MeshpassError as error:
        if may_have_none:
            yield SERVED.skip("the agent is not ready, and has served no certificate")
            return
        owner = "external SDS server" if sidecar.plan.external_sds else "agent"
        yield SERVED.fail(error, f"See the {owner}'s log.")
        return
    yield judge_credential(SERVED, credential, path, "Fix what fails above, and it is renewed.")


def _is_unready(sidecar: ExaminedSidecar) -> bool:
    try:
        return readiness_of(sidecar, sidecar.patience / 3).status != 200
    except MeshpassError:
        return False


def served_credential(socket: Path, seconds: float) -> Credential:
    # A stream, as a fetch would make each later rotation wait for a silent consumer.
    served: queue.SimpleQueue[Credential] = queue.SimpleQueue()
    with closing(SocketSource(socket, served.put)) as source:
        try:
            return served.get(timeout=seconds)
        except queue.Empty:
            raise MeshpassError(f"no certificate in {seconds:.3g} s: {source.problem}") from None


def _check_files(sidecar: ExaminedSidecar, files: MountedPaths) -> DoctorFinding:
    is_output = sidecar.config.is_output(files.chain.parent)
    fix = "The agent rewrites these files once it runs and the CA signs." if is_output else _REPLACE
    try:
        pair = read_pair(files)
        has_roots = files.exclusive or has_content(files.roots)
        roots = pem.read_certificates(files.roots) if has_roots else ()
    except MeshpassError as error:
        return KEY.fail(error, fix)
    finding = judge_credential(KEY, Credential(pair, roots), files.chain, fix)
    # A certificate that only authenticates the agent has the token to stand in for it.
    is_spare = not is_output and files.chain.parent == sidecar.config.identity.provisioned
    is_forgiven = is_spare and finding.verdict is CheckVerdict.FAIL
    return finding._replace(verdict=CheckVerdict.WARN) if is_forgiven else finding


def read_pair(files: MountedPaths) -> KeyPair:
    """A renewal between the two files' readings is no mismatch."""
    for _ in range(_READINGS - 1):
        before = stamp_of(files.chain)
        try:
            return KeyPair.read(files.chain, files.key)
        except MeshpassError:
            if stamp_of(files.chain) == before:
                raise
    return KeyPair.read(files.chain, files.key)


def judge_credential(check: Check, credential: Credential, place: Path, fix: str) -> DoctorFinding:
    pair, roots, *_ = credential
    subject, end = f"the certificate in {place}", format_time(pair.expiry)
    if (now := time.time()) >= pair.expiry:
        return check.fail(f"{subject} expired at {end}", fix)
    if skew := describe_skew(pair.leaf, now):
        return check.fail(f"{subject}: {skew}", "Set this machine's clock.")
    try:
        if roots:
            verified_path(pair, roots)
    except MeshpassError as error:
        return check.fail(f"{subject}: {error}", "Give it its issuers, and the mesh's roots.")
    identity = " ".join(uris_of(pair.leaf)) or name_of(pair.leaf)
    return check.ok(f"{subject} matches its key, is for {identity}, and is valid until {end}")
