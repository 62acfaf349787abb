"""Builds what the CA keeps beside its keys: revocations, the ledger and the operator's orders."""

from typing import NamedTuple

from prometheus_client import REGISTRY

from meshpass_istiod.assembly import Assembly
from meshpass_istiod.ca import revocation_list, revocations
from meshpass_istiod.ca.keys import Keys
from meshpass_istiod.documents import ClusterDocument, Document, FileDocument, Place
from meshpass_istiod.metrics import Reading
from meshpass_istiod.rotation import ledger, orders
from meshpass_istiod.rotation.tally import Tally

_WATCH_LAG = 2  # a pod may be signed for before the watch has it


class Records(NamedTuple):
    revocations: revocations.Revocations
    tally: Tally
    orders: Document


def start_records(parts: Assembly, keys: Keys) -> Records:
    def is_live(party: ledger.Party, leaf: ledger.Leaf) -> bool:
        """Whether anyone may still depend on this certificate."""
        now, (namespace, account) = parts.clock.now(), party.account
        if now >= leaf.expiry or revoked.includes((namespace, account)):
            return False
        if not (party.pod and parts.cluster and parts.cluster.pods.synced.is_set()):
            return True
        pod = parts.cluster.pods.items.get((namespace, party.pod))
        is_running = pod is not None and pod.service_account == account and not pod.has_ended
        return is_running or now < leaf.issued + _WATCH_LAG

    tally = Tally(keys.keyring, ledger.Ledger(_document(parts, ledger.PLACE), is_live), parts.clock)
    revoked: revocations.Revocations = revocations.Revocations(
        _document(parts, revocation_list.PLACE),
        _document(parts, revocation_list.BACKUP_PLACE),
        tally.ledger,
        parts.clock,
    )
    REGISTRY.register(tally)
    Reading(
        "meshpass_ca_revoked_identities",
        "Identities that are revoked.",
        lambda: len(revoked.listed),
    )
    parts.checks.append(revoked.why_unready)
    parts.run(revoked.run(), tally.run())
    return Records(revoked, tally, _document(parts, orders.PLACE))


def _document(parts: Assembly, place: Place) -> Document:
    if parts.cluster:
        return ClusterDocument(parts.cluster.api, parts.namespace, place)
    assert parts.state is not None  # the command line needs one or the other
    return FileDocument(parts.state, place.key)
