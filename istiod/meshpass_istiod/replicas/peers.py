"""Remembers where the other replicas are, as the API server may be away when that matters."""

import time
from contextlib import suppress
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.resources import REVISION
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.replicas.status_store import ReplicaStatusStore
from meshpass_istiod.settings.environment import DEFAULT_REVISION

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


class Peer(NamedTuple):
    """Another replica of this revision."""

    server: str
    address: str
    silent_seconds: float  # for which its report was seen unchanged, so clocks need not agree
    has_ready_pod: bool


class Peers:
    """Finds this revision's other replicas by their reports, and by their Pods."""

    def __init__(
        self, cluster: Cluster, store: ReplicaStatusStore, server: str, revision: str
    ) -> None:
        self._pods, self._namespace = cluster.pods, cluster.own_namespace
        self._store, self._server, self._revision = store, server, revision
        self._reported: dict[str, tuple[float, float]] = {}  # its stamp, and when that was new
        self._read_at = 0.0

    async def refresh(self) -> None:
        with suppress(MeshpassError):  # the status store's own task reports it
            reports = await self._store.reports()
            self._read_at, earlier, self._reported = time.monotonic(), self._reported, {}
            for item in reports:
                if item.revision == self._revision and item.server != self._server:
                    last = earlier.get(item.server)
                    is_same = last and last[0] == item.reported_at
                    seen_at = last[1] if last and is_same else self._read_at
                    self._reported[item.server] = item.reported_at, seen_at

    def reporting(self) -> list[Peer]:
        """Those that have left a report, and whose address is known."""
        found = []
        for server, (_, seen_at) in self._reported.items():
            pod = self._pods.items.get((self._namespace, server.partition("/")[0]))
            if address := self._address_of(server, pod):
                is_ready = bool(pod and pod.is_ready and not pod.deleted_at)
                found.append(Peer(server, address, self._read_at - seen_at, is_ready))
        return found

    def addresses(self) -> list[str]:
        """Every place where one may answer, also if no report could ever be read or written."""
        found = [peer.address for peer in self.reporting()]
        if self.is_in_a_pod:
            own_name, _, bound = self._server.partition("/")
            found += (
                str(Address(pod.addresses[0], Address.parse(bound).port))
                for (namespace, name), pod in self._pods.items.items()
                if namespace == self._namespace and name != own_name and pod.addresses
                if pod.labels.get("app") == "istiod"
                if pod.labels.get(REVISION, DEFAULT_REVISION) == self._revision
            )
        return list(dict.fromkeys(found))

    @property
    def is_in_a_pod(self) -> bool:
        return (self._namespace, self._server.partition("/")[0]) in self._pods.items

    def _address_of(self, server: str, pod: Pod | None) -> str | None:
        name, _, text = server.partition("/")
        try:
            bound = Address.parse(text)
        except ValueError:
            return None
        if bound.host not in _EVERY_ADDRESS:
            return str(bound)
        if pod:
            return str(Address(pod.addresses[0], bound.port)) if pod.addresses else None
        # Outside Pods, a replica goes by its host's name.
        return None if self.is_in_a_pod else str(Address(name, bound.port))
