"""Makes a join token, from what the running replicas report, and stores its record."""

import math
import os
import time
from pathlib import Path
from typing import NamedTuple

from meshpass._internal import pem
from meshpass._internal.addresses import Address, ip_of
from meshpass._internal.dns_names import covers
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import replace_file
from meshpass._internal.join_token import JoinTarget, JoinToken, digest_of
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.admin import mesh_status
from meshpass_istiod.authn.grant import Grant
from meshpass_istiod.authn.join_records import PLACE, JoinRecord, JoinRecords
from meshpass_istiod.kube.api import Api
from meshpass_istiod.replicas.report import CaReport, JoinFacts
from meshpass_istiod.storage.documents import ClusterDocument, Content, FileDocument
from meshpass_istiod.storage.state_directory import PUBLISHED_ROOTS, StateDirectory

_LAST_YEAR_9999 = 253_402_300_799
_MAX_TOKEN_BYTES = 48 * 1024  # an agent sends it in a header


class JoinRequest(NamedTuple):
    """What the operator wants of a join token."""

    address: Address
    namespace: str
    service_account: str
    lifetime: float
    uses: int
    grant: Grant


class NewJoinToken(NamedTuple):
    """A join token, and the record that istiod must have before the token works."""

    text: str
    record: JoinRecord

    def __repr__(self) -> str:
        return "<join token>"

    def added_to(self, content: Content, origin: str) -> bytes:
        records = JoinRecords.parse(content, origin)
        records.add(digest_of(self.text), self.record, time.time())
        return records.encode()


def create_in_state_directory(folder: Path, request: JoinRequest) -> NewJoinToken:
    token = _new_token(mesh_status.of_state_directory(folder), request, in_cluster=False)
    document, path = FileDocument(state := StateDirectory(folder), PLACE.key), folder / PLACE.key
    with state.writing():
        content = token.added_to(document.read_now(), document.origin)
        # When root runs this, istiod must still be able to read the file. It reads under the lock.
        try:
            owner = (folder / PUBLISHED_ROOTS).lstat()
            replace_file(path, content, 0o600)
            if os.geteuid() == 0:
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
        except OSError as error:
            raise MeshpassError(f"cannot write {path}: {error}") from None
    return token


async def create_in_cluster(api: Api, namespace: str, request: JoinRequest) -> NewJoinToken:
    token = _new_token(await mesh_status.of_cluster(api, namespace), request, in_cluster=True)
    document = ClusterDocument(api, namespace, PLACE)
    await document.update(lambda content: token.added_to(content, document.origin))
    return token


def _new_token(
    status: mesh_status.MeshStatus, request: JoinRequest, *, in_cluster: bool
) -> NewJoinToken:
    servers = _join_facts(status.servers)
    for name in request.grant.dns_names:
        for host in (host for _, facts in servers for host in facts.hosts):
            if any(covers(name, alias) for alias in _aliases(host)):
                raise MeshpassError(
                    f"--dns {name} would let the workload pass for istiod, which is {host}",
                    "Choose another name.",
                )
    report, facts = _server_at(request.address.host, servers)
    if facts.is_in_cluster and not in_cluster:
        raise MeshpassError(
            "this istiod keeps its join tokens in its cluster",
            "Give --kubeconfig, not --state-dir.",
        )
    roots = pem.parse_certificates(facts.roots.encode(), f"the report of {report.server}")
    identity = SpiffeId.of(report.trust_domains[0], request.namespace, request.service_account)
    expiry = min(math.ceil(time.time() + request.lifetime), _LAST_YEAR_9999)
    text = JoinToken(JoinTarget(request.address, roots, identity), expiry).new_text()
    if len(text) > _MAX_TOKEN_BYTES:
        raise MeshpassError(
            f"the mesh's {len(roots)} roots do not fit in a join token",
            "Leave out --join, and give the agent CA_ADDR and CA_ROOT_CA.",
        )
    epoch = max((item.progress.token_epoch or 0) if item.progress else 0 for item, _ in servers)
    record = JoinRecord(*identity[1:], expiry, request.uses, epoch, request.grant)
    return NewJoinToken(text, record)


def _join_facts(reports: list[CaReport]) -> list[tuple[CaReport, JoinFacts]]:
    """An older replica would refuse the token, and could not keep its certificates' limits."""
    if older := [report.server for report in reports if report.join is None]:
        raise MeshpassError(
            f"the istiod {older[0]} is of a release that has no join tokens",
            "Upgrade every replica first.",
        )
    if not any(report.issuer for report in reports):
        raise MeshpassError("no istiod of this mesh can sign", "See 'meshpass ca status'.")
    return [(report, report.join) for report in reports if report.join and report.issuer]


def _server_at(host: str, servers: list[tuple[CaReport, JoinFacts]]) -> tuple[CaReport, JoinFacts]:
    """Returns the newest replica of a revision in which every replica's certificate has `host`."""
    lacking = [(report, facts) for report, facts in servers if not _has_host(facts, host)]
    revisions = {report.revision for report, _ in lacking}
    if not (fitting := [item for item in servers if item[0].revision not in revisions]):
        report, facts = lacking[0]
        raise MeshpassError(
            f"the certificate of the istiod {report.server} does not name {host}, but only "
            f"{', '.join(facts.hosts)}",
            f"Use one of those, or add {host} to istiod's ISTIOD_CUSTOM_HOST (in the chart, "
            "machines.host) and restart it.",
        )
    return max(fitting, key=lambda item: (mesh_status.generation_of(item[0]), item[0].reported_at))


def _aliases(host: str) -> list[str]:
    """The CA also keeps the other usual forms of a Service's name from workloads."""
    is_service = host.endswith(".svc")
    return [host, host.removesuffix(".svc"), f"{host}.cluster.local"] if is_service else [host]


def _has_host(facts: JoinFacts, host: str) -> bool:
    try:
        return str(ip_of(host)) in facts.hosts
    except ValueError:
        return any(covers(name, host) for name in facts.hosts)
