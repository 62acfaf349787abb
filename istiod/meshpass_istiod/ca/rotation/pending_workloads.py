"""Finds which roots each workload trusts, and which workloads a rotation's step waits for."""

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
    """Why a rotation waits for a workload. Names and texts appear in reports and metrics."""

    SLOW = "has not acknowledged the roots yet"
    AWAY = "is not connected, and its certificate is still valid"
    NOT_RENEWED = "does not acknowledge roots, and has not renewed its certificate yet"
    UNKNOWN = "does not acknowledge roots, and has no valid certificate on record"


def holders(
    connections: Collection[Connection[EndableStream]], ledger: Ledger
) -> dict[WorkloadInstance, frozenset[str]]:
    """Returns the ids of the roots that each connected workload trusts, or none if unknown."""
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
    absent_since: float = 0,
) -> dict[WorkloadInstance, Reason]:
    """Returns the workloads that hold up this step.

    A workload that was connected at `absent_since` gets time to reconnect, even in the last step.
    """
    if not keyring.step.counts_workloads:
        return {}
    pending = _PendingWorkloads(keyring, ledger, now)
    may_return = any(
        abs(now - at) < _RECONNECT_SECONDS for at in (absent_since, keyring.rotation.since)
    )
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
        """Yields the ledger's workloads that lag, but for those under a root retired earlier."""
        for workload, leaf in self._ledger.known.leaves.items():
            counts = leaf.anchor not in self._retired and self._ledger.is_live(workload, leaf)
            if counts and not self._is_up_to_date(workload, leaf):
                yield workload

    def of_silent(self, connection: Connection[EndableStream]) -> dict[WorkloadInstance, Reason]:
        """Judges a connection that does not ACK for consumers. Our agent does so on another."""
        leaves = self._ledger.known.leaves
        if self._has_answered(connection.instance):
            return {}
        workload = next((key for key in connection.instances if key in leaves), None)
        if workload is None:
            return (
                {} if self._keyring.step is Step.RETIRING else {connection.instance: Reason.UNKNOWN}
            )
        leaf = leaves[workload]
        if self._is_up_to_date(workload, leaf):
            return {}
        if leaf.speaks_in is not None:  # our agent, whose other stream is on its way
            return {workload: Reason.SLOW}
        return {} if leaf.anchor in self._retired else {workload: Reason.NOT_RENEWED}

    def _is_up_to_date(self, workload: WorkloadInstance, leaf: Leaf) -> bool:
        if self._has_answered(workload):
            return True
        is_in_doubt = leaf.speaks_in not in (None, self._keyring.generation)
        if is_in_doubt or self._now < leaf.since + SETTLING_SECONDS:
            return False
        if self._keyring.step is Step.RENEWING:
            return leaf.anchor in self._signing
        return leaf.roots == self._trusted

    def _has_answered(self, workload: WorkloadInstance) -> bool:
        return self._ledger.known.has_answered(workload, self._keyring.generation)
