"""Which agents need a new token, as a rotation has voided their token or their certificate."""

from collections.abc import Iterator
from enum import StrEnum

from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.mesh_roots import ids_of
from meshpass_istiod.ca.ledger import Ledger, WorkloadInstance

MOST_LISTED = 500  # the reports of all replicas share a ConfigMap


class Need(StrEnum):
    """Why a workload needs a new token."""

    REJOIN = (
        "needs a new token now, as its root is retired (and first the new root file, "
        "unless it is a Meshpass agent that was connected)"
    )
    RESTART = "has not rejoined by its pod's token yet: restart it if that lasts"
    RENEWAL = "needs a new token before it next renews or reconnects"
    START = "renews by its certificate, and needs a new token only before it next starts"


def token_needs(
    keyring: Keyring, ledger: Ledger, *, has_mesh_tokens: bool
) -> dict[WorkloadInstance, Need]:
    """Returns the workloads that need a new token, the most urgent first."""
    order = list(Need)
    needs = _needs(keyring, ledger, has_mesh_tokens) if keyring.rotation.id else ()
    return dict(sorted(needs, key=lambda item: (order.index(item[1]), item[0])))


def _needs(
    keyring: Keyring, ledger: Ledger, has_mesh_tokens: bool
) -> Iterator[tuple[WorkloadInstance, Need]]:
    retired = ids_of(keyring.mesh_roots.retired)  # with those that an abort has withdrawn
    for workload, leaf in ledger.known.leaves.items():
        if leaf.anchor in retired:
            need = Need.RESTART if workload.pod else Need.REJOIN
        elif has_mesh_tokens and leaf.token and leaf.token.epoch < keyring.token_epoch:
            need = Need.START if leaf.token.is_for_start_only else Need.RENEWAL
        else:
            continue
        if ledger.is_live(workload, leaf):
            yield workload, need
