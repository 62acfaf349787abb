"""Who holds which roots, and whom a rotation's step is waiting for, as one replica sees it."""

from collections.abc import Collection, Iterator
from enum import StrEnum

from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.keys.mesh_roots import ids_of
from meshpass_istiod.ca.ledger import Leaf, Ledger, WorkloadInstance
from meshpass_istiod.connections.registry import (
    Connection,
    EndableStream,
)

# An agent that gives no answer has this long to pass a CA's reply on to its Envoy.
SETTLING_SECONDS = 5
_RECONNECT_SECONDS = 10


class Reason(StrEnum):
    SLOW = "has not acknowledged the roots yet"
    AWAY = "is not connected, and its certificate is still valid"
    NOT_RENEWED = "does not acknowledge roots, and has not renewed its certificate yet"
    UNKNOWN = "does not acknowledge roots, and has no valid certificate on record"


def holders(
    connections: Collection[Connection[EndableStream]], ledger: Ledger
) -> dict[WorkloadInstance, frozenset[str]]:
    """Of those that are connected. The set is empty where it is not known."""
    ids = {
        roots: ids_of(roots)
        for roots in {item.acked_roots.trusted for item in connections if item.acked_roots}
    }
    found = {
        item.instance: ids[item.acked_roots.trusted] for item in connections if item.acked_roots
    }
    for item in connections:
        if item.instance not in found:
            leaf = next(filter(None, map(ledger.known.leaves.get, item.instances)), None)
            found[item.instance] = leaf.roots if leaf else frozenset()
    return found


def awaited(
    keyring: Keyring,
    connections: Collection[Connection[EndableStream]],
    ledger: Ledger,
    now: float,
    started: float = 0,
) -> dict[WorkloadInstance, Reason]:
    """`started` is when this replica did."""
    if not keyring.step.counts_workloads:
        return {}
    pending = _PendingWorkloads(keyring, ledger, now)
    may_return = now < max(started, keyring.rotation.since) + _RECONNECT_SECONDS
    counts_the_absent = keyring.step is not Step.RETIRING or may_return
    found = dict.fromkeys(pending.behind() if counts_the_absent else (), Reason.AWAY)
    # Last, as that reason is the most exact.
    for item in sorted(connections, key=lambda item: item.acks_for_consumers):
        if not item.acks_for_consumers:
            found |= pending.of_silent(item)
        elif not (item.acked_roots and item.acked_roots.generation == keyring.generation):
            found[item.instance] = Reason.SLOW
    return found


class _PendingWorkloads:
    def __init__(self, keyring: Keyring, ledger: Ledger, now: float) -> None:
        self._keyring, self._ledger, self._now = keyring, ledger, now
        self._trusted, self._signing = ids_of(keyring.issuer.roots), ids_of(keyring.signer.roots)
        self._retired = ids_of(keyring.mesh_roots.retired)

    def behind(self) -> Iterator[WorkloadInstance]:
        """Those under a retired root were left behind before."""
        for party, leaf in self._ledger.known.leaves.items():
            counts = leaf.anchor not in self._retired and self._ledger.is_live(party, leaf)
            if counts and not self._is_up_to_date(party, leaf):
                yield party

    def of_silent(self, connection: Connection[EndableStream]) -> dict[WorkloadInstance, Reason]:
        """A proxy's stream. If its agent is ours, that answers on another, maybe elsewhere."""
        leaves = self._ledger.known.leaves
        if self._has_answered(connection.instance):
            return {}
        party = next((key for key in connection.instances if key in leaves), None)
        if party is None:
            return (
                {} if self._keyring.step is Step.RETIRING else {connection.instance: Reason.UNKNOWN}
            )
        if self._is_up_to_date(party, leaves[party]) or leaves[party].anchor in self._retired:
            return {}
        return {party: Reason.NOT_RENEWED if leaves[party].speaks_in is None else Reason.SLOW}

    def _is_up_to_date(self, party: WorkloadInstance, leaf: Leaf) -> bool:
        if self._has_answered(party):
            return True
        is_in_doubt = leaf.speaks_in not in (None, self._keyring.generation)
        if is_in_doubt or self._now < leaf.since + SETTLING_SECONDS:
            return False
        if self._keyring.step is Step.RENEWING:
            return leaf.anchor in self._signing
        return leaf.roots == self._trusted

    def _has_answered(self, party: WorkloadInstance) -> bool:
        return self._ledger.known.has_answered(party, self._keyring.generation)
