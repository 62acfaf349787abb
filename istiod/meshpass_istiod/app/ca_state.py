"""Builds what the CA keeps beside its keys: revocations, the ledger and the operator's orders."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from prometheus_client import REGISTRY

from meshpass_istiod.app.assembly import Assembly
from meshpass_istiod.app.jwt_svids import start_jwt_keys
from meshpass_istiod.authn import join_records
from meshpass_istiod.ca import ledger
from meshpass_istiod.ca.keys import jwt_keys
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.keys.stored_root import RECORD
from meshpass_istiod.ca.revocation import revocation_list, revocations
from meshpass_istiod.ca.rotation import orders
from meshpass_istiod.ca.rotation.tracker import RotationTracker
from meshpass_istiod.kube import kinds
from meshpass_istiod.serving.metrics import Reading
from meshpass_istiod.storage.documents import (
    ClusterDocument,
    DocumentLocation,
    FileDocument,
    SharedDocument,
)

_WATCH_LAG = 2  # a pod may be signed for before the watch has it


class CaState(NamedTuple):
    """What the CA's replicas share besides their keys."""

    revocations: revocations.Revocations
    tracker: RotationTracker
    orders: SharedDocument
    join_records: SharedDocument
    jwt_keys: jwt_keys.JwtKeys


def start_ca_state(parts: Assembly, keys: Keys, trust_domain: str) -> CaState:
    def is_live(workload: ledger.WorkloadInstance, leaf: ledger.Leaf) -> bool:
        """Whether anyone may still depend on this certificate."""
        times, (namespace, account) = parts.steady_clock.read(), workload.account
        if not leaf.may_be_valid(times) or revoked.includes((namespace, account)):
            return False
        if not (workload.pod and parts.cluster and parts.cluster.pods.synced.is_set()):
            return True
        pod = parts.cluster.pods.items.get((namespace, workload.pod))
        is_running = pod is not None and pod.service_account == account and not pod.has_ended
        return is_running or abs(times.wall - leaf.issued) < _WATCH_LAG

    if parts.cluster:
        parts.steady_clock.cluster_time = parts.cluster.api.clock.now
    tracker = RotationTracker(
        keys.keyring,
        ledger.Ledger(
            shared_document(parts, ledger.PLACE),
            is_live,
            parts.steady_clock,
            partial(_first_time, parts),
        ),
        parts.connections,
        parts.clock,
    )
    revoked: revocations.Revocations = revocations.Revocations(
        shared_document(parts, revocation_list.PLACE),
        shared_document(parts, revocation_list.BACKUP_PLACE),
        tracker.ledger,
        parts.steady_clock,
    )
    REGISTRY.register(tracker)
    Reading(
        "meshpass_ca_revoked_identities",
        "Identities that are revoked.",
        lambda: len(revoked.listed),
    )
    parts.checks.append(revoked.why_unready)
    parts.run(revoked.run(), tracker.run())
    return CaState(
        revoked,
        tracker,
        shared_document(parts, orders.PLACE),
        shared_document(parts, join_records.PLACE),
        start_jwt_keys(parts, keys, shared_document(parts, jwt_keys.PLACE), trust_domain),
    )


async def _first_time(parts: Assembly) -> float:
    """The best evidence of the time for a CA that has no record of it."""
    if parts.cluster:
        trial = {"metadata": {"generateName": f"{ledger.PLACE.name}-"}}
        path = kinds.CONFIG_MAPS.path(parts.namespace)
        made = await parts.cluster.api.call("POST", path, trial, {"dryRun": "All"})
        return datetime.fromisoformat(made["metadata"]["creationTimestamp"]).timestamp()
    if parts.state:
        with suppress(OSError):
            return (parts.state.path / RECORD).stat().st_mtime
    return parts.clock.now()


def shared_document(parts: Assembly, place: DocumentLocation) -> SharedDocument:
    if parts.cluster:
        return ClusterDocument(parts.cluster.api, parts.namespace, place)
    assert parts.state is not None  # the command line needs one or the other
    return FileDocument(parts.state, place.key)
