"""Says which workload a proxy's peer is, from the Pods and WorkloadEntries.

A proxy learns only of the workloads behind services that it can see, and of those whose
certificate's serial it names. It could guess an address and an identity, so those prove nothing.
Nor does an address alone name a caller, as anyone outside the mesh may have it or spoof it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from meshpass._internal.sidecar.workload_labels import UNKNOWN, WorkloadLabels
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds.peer_lookup import PeerAnswer, PeerQuery
from meshpass_istiod.ca.keys.serials import is_serial_of
from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.services import Endpoint, Service

Owner = tuple[str, str]  # a namespace and a service account


class PeerDirectory:
    """Answers one batch of a proxy's queries. It must not outlive a change to the catalog."""

    def __init__(
        self,
        catalog: Catalog,
        services: Mapping[str, Service],
        trust_domains: tuple[str, ...],
        unlisted_proxies: Callable[[], Mapping[Owner, Iterable[WorkloadLabels]]],
        serial_secrets: Sequence[bytes],
    ) -> None:
        """`unlisted_proxies` has the connected proxies that have no Pod or WorkloadEntry."""
        self._catalog, self._services, self._trust_domains = catalog, services, trust_domains
        self._unlisted_proxies = cache(unlisted_proxies)
        self._serial_secrets = serial_secrets
        self._endpoints: dict[str, dict[tuple[str, str], Endpoint]] = {}  # by host
        self._elsewhere: dict[Owner, WorkloadLabels] = {}

    def answer(self, query: PeerQuery) -> PeerAnswer:
        service = self._services.get(query.host) if query.host else None
        endpoint = self._endpoint(service, query) if service else None
        if query.principal:
            found = self._proven(query, service, endpoint)
        elif service and endpoint:
            found = self._behind(service, endpoint)
        else:
            found = WorkloadLabels()
        return PeerAnswer(found, service.namespace if service else UNKNOWN)

    def _proven(
        self, query: PeerQuery, service: Service | None, endpoint: Endpoint | None
    ) -> WorkloadLabels:
        if not (owner := self._owner_of(query.principal)):
            return WorkloadLabels()
        own = [
            item
            for item in self._at(query.address)
            if item.workload.namespace == owner[0] and item.account in (owner[1], "")
        ]
        serial = query.certificate
        if pods := [item for item in own if is_serial_of(serial, *owner, item.uid.encode())]:
            return _common_to(map(_labels_of, pods), owner)
        own = [item for item in own if item.account] or own
        # Workloads of one service account can share a host.
        own = [item for item in own if endpoint and item.workload.labels == endpoint.labels] or own
        has_called = any(is_serial_of(serial, *owner, secret) for secret in self._serial_secrets)
        # A namespace can list any address and identity in a service of its own.
        served = service.identities if service and service.namespace == owner[0] else None
        is_listed = served is not None and endpoint is not None
        if own and (has_called or is_listed or all(map(self._is_in_scope, own))):
            return _common_to(map(_labels_of, own), owner)
        if not (has_called or owner in map(self._owner_of, served or ())):
            return _common_to((), owner)
        if owner not in self._elsewhere:
            # A VM may call from any address. A Pod does not, so the account's Pods are not this.
            entries = (
                _labels_of(self._named(x)) for x in self._catalog.instances.entries_of(owner)
            )
            proxies = self._unlisted_proxies().get(owner, ())
            self._elsewhere[owner] = _common_to((*entries, *proxies), owner)
        return self._elsewhere[owner]

    def _is_in_scope(self, item: Instance) -> bool:
        seen = map(self._services.get, self._catalog.hosts_selecting(item.workload))
        return any(service and service.namespace == item.workload.namespace for service in seen)

    def _behind(self, service: Service, endpoint: Endpoint) -> WorkloadLabels:
        found = [
            _labels_of(item)
            for item in self._at(endpoint.address)
            if (item.workload.namespace, item.workload.labels)
            == (service.namespace, endpoint.labels)
        ]
        return _common_to(found, (service.namespace, UNKNOWN)) if found else WorkloadLabels()

    def _owner_of(self, principal: str) -> Owner | None:
        """Another trust domain's namespaces are not this mesh's, whatever their names."""
        with suppress(ValueError):
            domain, namespace, account = SpiffeId.parse(principal)
            return (namespace, account) if domain in self._trust_domains else None
        return None

    def _at(self, address: str) -> list[Instance]:
        return [self._named(key) for key in self._catalog.instances.at(address)]

    def _named(self, key: Key) -> Instance:
        item = self._catalog.instances.by_key[key]
        return item if item.name else item._replace(name=key.name)

    def _endpoint(self, service: Service, query: PeerQuery) -> Endpoint | None:
        if query.host not in self._endpoints:
            listed = (*service.members, *self._catalog.endpoints_of(service.key))
            self._endpoints[query.host] = {(x.address, str(x.port)): x for x in listed}
        return self._endpoints[query.host].get((query.address, query.port))


def _labels_of(item: Instance) -> WorkloadLabels:
    return WorkloadLabels.of(item.name, item.workload.namespace, dict(item.workload.labels))


def _common_to(candidates: Iterable[WorkloadLabels], owner: Owner) -> WorkloadLabels:
    """Keeps what is true whichever of them the peer is. Kiali needs some name for the service."""
    columns = [set(values) for values in zip(*candidates, strict=True)]
    found = WorkloadLabels(*(values.pop() if len(values) == 1 else UNKNOWN for values in columns))
    service = owner[1] if found.canonical_service == UNKNOWN else found.canonical_service
    return found._replace(workload_namespace=owner[0], canonical_service=service)
