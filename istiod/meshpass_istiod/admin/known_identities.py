"""Whether a mesh knows an identity, so that a mistyped one is not revoked in place of the real."""

from collections.abc import Iterator
from contextlib import suppress

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.ca import ledger
from meshpass_istiod.ca.revocation.revocation_list import Account
from meshpass_istiod.ca.rotation.tracker import RotationTracker
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.storage.documents import ClusterDocument

_ADVICE = "Check its spelling, or give --force to revoke it all the same."


async def verify_known_here(
    identity: SpiffeId, tracker: RotationTracker, catalog: Catalog, cluster: Cluster | None
) -> None:
    """Asks what this istiod has seen."""

    def accounts() -> Iterator[Account]:
        yield from (workload.account for workload in tracker.ledger.known.leaves)
        yield from (item.instance.account for item in tracker.connections.authenticated())
        yield from cluster.accounts.items if cluster else ()
        yield from catalog.accounts()

    with suppress(MeshpassError):  # which the ledger's own task reports
        await tracker.ledger.sync()  # another replica may have signed since
    if identity[1:] not in accounts():
        raise _unknown(identity, "no workload names its service account")


async def verify_known_in_cluster(identity: SpiffeId, api: Api, own_namespace: str) -> None:
    """Asks the API server, with the operator's permissions."""

    async def has_service_account() -> bool:
        return bool(await api.get_if_present(kinds.SERVICE_ACCOUNTS.path(*identity[1:])))

    async def is_in_ledger() -> bool:
        stored = ledger.Ledger(ClusterDocument(api, own_namespace, ledger.PLACE), lambda *_: True)
        await stored.sync()  # with nothing noted, this only reads
        return any(workload.account == identity[1:] for workload in stored.known.leaves)

    failures = []
    for is_known in (has_service_account, is_in_ledger):
        try:
            if await is_known():
                return
        except MeshpassError as error:
            failures.append(error.cause)
    if failures:
        raise MeshpassError(
            f"cannot tell whether the mesh knows {identity}: {'; '.join(failures)}",
            f"It needs to get service accounts and the ConfigMap {ledger.PLACE.name}. {_ADVICE}",
        )
    raise _unknown(identity, "the cluster has no such service account")


def _unknown(identity: SpiffeId, reason: str) -> MeshpassError:
    return MeshpassError(
        f"{identity} is unknown: the ledger has no certificate for it, and {reason}", _ADVICE
    )
