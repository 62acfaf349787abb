"""Every service and workload, kept current as its sources change.

Each `put_*` notes the services that it touches, and `settle` recomputes those alone.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

from meshpass._internal.logs import get_logger
from meshpass._internal.pacing import Steps, at_once
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import NO_CLAIMS, ClaimTimes, Config, ConfigResource, Key
from meshpass_istiod.config.service_entry import ServiceEntry
from meshpass_istiod.config.workload_entry import WorkloadEntry
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.definitions import Definition, ServiceMember, ServiceTarget
from meshpass_istiod.model.index import Index, Selectors
from meshpass_istiod.model.instances import ENTRY, ChangedWorkload, Instance, Instances
from meshpass_istiod.model.kube_services import Slice
from meshpass_istiod.model.membership import members_of
from meshpass_istiod.model.pod_addresses import PodAddresses, PodPort
from meshpass_istiod.model.service_entries import definition_of_entry
from meshpass_istiod.model.services import (
    Endpoint,
    InboundPort,
    Port,
    Service,
    ServiceKey,
    Workload,
)

log = get_logger("config")

KINDS = ("ServiceEntry", ENTRY)  # those that `put_resource` takes

_Place = tuple[str, str]  # a namespace and an address


class Changes(NamedTuple):
    services: bool = False  # `Catalog.services`, or an answer of `inbound_ports` or `pods`
    endpoints: frozenset[ServiceKey] = frozenset()
    workloads: frozenset[ChangedWorkload] = frozenset()  # `workload_of` may answer otherwise
    # Kubernetes Services that differ only by who is behind them. These do not set `services`.
    members: frozenset[ServiceKey] = frozenset()
    ports: frozenset[int] = frozenset()  # at which `pods` has another answer for a member
    # With `services`: some view depends on `pods`, and must be built again to be told of changes.
    forgets_lookups: bool = False


# It is given the services that were recomputed, and returns their endpoints' new times.
DateMembers = Callable[[set[ServiceKey]], dict[ServiceKey, ClaimTimes]]


def _log(diagnostic: Diagnostic) -> None:
    log.warning("%s", diagnostic)


class Catalog:
    """Every service of the mesh, with its endpoints and the workloads behind them.

    The `put_` methods take changed objects, and `settle` recomputes only the services that those
    touch. `report` is called once for each ServiceEntry that another definition overrules.
    """

    def __init__(self, trust_domain: str, report: Callable[[Diagnostic], None] = _log) -> None:
        self._report = report
        self.services: dict[ServiceKey, Service] = {}  # where two compete, the first wins
        self.instances = Instances()
        self.pods = PodAddresses()
        self._trust_domain = trust_domain
        self._endpoints: dict[ServiceKey, tuple[Endpoint, ...]] = {}
        self._ranks: dict[ServiceKey, tuple[bool, float, Key]] = {}
        self._members_claimed: dict[ServiceKey, ClaimTimes] = {}
        self._definitions: dict[Key, Definition] = {}
        self._defined: dict[Key, dict[ServiceKey, Service]] = {}  # an entry can have many hosts
        self._definers: Index[ServiceKey, Key] = Index()
        self._overruled: Index[ServiceKey, Key] = Index()  # and reported as such
        self._selectors: Selectors[Key] = Selectors()
        self._definers_by_address: Index[str, Key] = Index()
        self._slices: dict[Key, Slice] = {}
        self._slices_by_service: Index[Key, Key] = Index()
        self._slices_by_member: Index[Key | _Place, Key] = Index()
        self._listings: dict[ServiceKey, dict[str, set[InboundPort]]] = {}  # by address
        self._listers: Index[_Place, ServiceKey] = Index()
        # Since services last changed. Most listed addresses have no proxy, and concern nobody.
        self._asked_about: set[int] = set()  # the buckets of places that proxies have
        self._from_config: set[Key] = set()
        self._revoked: frozenset[tuple[str, str]] = frozenset()
        self._stale: set[ServiceKey] = set()
        self._changed_workloads: set[ChangedWorkload] = set()
        self._changed_members: set[ServiceKey] = set()
        self._services_changed = self._order_changed = False

    def endpoints_of(self, key: ServiceKey) -> tuple[Endpoint, ...]:
        """Sorted."""
        return self._endpoints.get(key, ())

    def workload_of(self, claims: NodeClaims) -> Workload | None:
        return self.instances.workload_of(claims)

    def owners_of(self, address: str) -> Iterator[tuple[Key, tuple[str, str]]]:
        """Each object that gives `address` to a namespace and account, and those."""
        for key in self.instances.at(address):
            yield key, self.instances.by_key[key].owner
        for key in self._definers_by_address[address]:
            for instance in self._definitions[key].listed:
                if instance.account and address in instance.addresses:
                    yield key, instance.owner

    def accounts(self) -> Iterator[tuple[str, str]]:
        """The namespace and service account of each Pod, WorkloadEntry and listed endpoint."""
        listed = (item for definition in self._definitions.values() for item in definition.listed)
        return (item.owner for item in (*self.instances.by_key.values(), *listed) if item.account)

    def inbound_ports(
        self, workload: Workload, addresses: tuple[str, ...]
    ) -> tuple[InboundPort, ...]:
        """Sorted, and each number once."""
        found: dict[int, InboundPort] = {}
        for host, target, number in self._targets_on(workload):
            found.setdefault(
                number, InboundPort(number, target.protocol, host, target.service_port)
            )
        for address in addresses:
            place = (workload.namespace, address)
            self._asked_about.add(_bucket_of(place))
            for key in sorted(self._listers[place]):
                for port in sorted(self._listings[key][address], key=str):
                    found.setdefault(port.number, port)
        return tuple(found[number] for number in sorted(found))

    def target_ports(self, workload: Workload) -> tuple[tuple[int, int], ...]:
        """The workload's port for each port of the services that select it."""
        found: dict[int, int] = {}
        for _, target, number in self._targets_on(workload):
            found.setdefault(target.service_port, number)
        return tuple(found.items())

    def hosts_selecting(self, workload: Workload) -> frozenset[str]:
        """The hosts of the services whose selectors match the workload."""
        keys = self._selectors.selecting(workload.namespace, dict(workload.labels))
        return frozenset(item.host for key in keys for item in self._definitions[key].services)

    def _targets_on(self, workload: Workload) -> Iterator[tuple[str, ServiceTarget, int]]:
        is_entry = self.instances.is_entry(workload)
        keys = self._selectors.selecting(workload.namespace, dict(workload.labels))
        for definition in sorted(map(self._definitions.__getitem__, keys), key=_rank_of):
            for target in definition.targets:
                if number := definition.port_on(workload, target, is_entry=is_entry):
                    yield definition.services[0].host, target, number

    def update(self, config: Config) -> Changes:
        """Take these ServiceEntries and WorkloadEntries in place of the last call's."""
        resources = {item.key: item for item in config if item.key.kind in KINDS}
        for key in self._from_config | resources.keys():
            self.put_resource(key, resources.get(key))
        self._from_config = set(resources)
        return self.settle()

    def put_resource(self, key: Key, resource: ConfigResource[Model] | None) -> None:
        if key.kind == ENTRY:
            entry = cast(ConfigResource[WorkloadEntry] | None, resource)
            self.put_instance(key, Instance.of_entry(entry) if entry else None)
        else:
            service = cast(ConfigResource[ServiceEntry] | None, resource)
            self.put_definition(key, definition_of_entry(service) if service else None)

    def put_definition(self, key: Key, new: Definition | None) -> None:
        if (old := self._definitions.get(key)) == new:
            return
        self._touch(key)
        if new:
            self._definitions[key] = new
            self._defined[key] = {service.key: service for service in reversed(new.services)}
        else:
            del self._definitions[key], self._defined[key]
        self._definers.file(key, [service.key for service in new.services] if new else [])
        self._overruled.file(key, [])
        listed = new.listed if new else ()
        self._definers_by_address.file(key, [item.addresses[0] for item in listed])
        self._selectors.file(key, key.namespace, new.selector if new else ())
        self._touch(key)
        self._services_changed |= _selection_of(old) != _selection_of(new)

    def put_slice(self, key: Key, new: Slice | None) -> None:
        if old := self._slices.pop(key, None):
            self._touch(old.service)
        if new:
            self._slices[key] = new
            self._touch(new.service)
        entries = new.endpoints if new else ()
        self._slices_by_service.file(key, [new.service] if new else [])
        self._slices_by_member.file(
            key, [entry.pod or (key.namespace, entry.address) for entry in entries]
        )

    def put_instance(self, key: Key, new: Instance | None) -> None:
        if (old := self.instances.by_key.get(key)) == new:
            return
        self.instances.put(key, new)
        is_another = _identification_of(old) != _identification_of(new)
        for instance in filter(None, (old, new)):
            if is_another:
                self._changed_workloads.add(
                    ChangedWorkload(key.namespace, key.name, instance.account)
                )
            for definer in self._selectors.selecting(key.namespace, dict(instance.workload.labels)):
                self._touch(definer)
            terms: list[Key | _Place] = [(key.namespace, item) for item in instance.addresses]
            for term in [*terms, key]:
                for name in self._slices_by_member[term]:
                    self._touch(self._slices[name].service)

    def put_revoked(self, accounts: frozenset[tuple[str, str]]) -> None:
        """The workloads of these namespaces and service accounts are nobody's endpoints."""
        self._revoked = accounts
        self._stale.update(self.services)

    def settle(self) -> Changes:
        return at_once(self.settling())

    def settling(self, date_members: DateMembers | None = None) -> Steps[Changes]:
        """Does what `settle` does, one service at a time. No view may be built meanwhile."""
        recomputed = set(self._stale)
        moved = yield from self._recomputing()
        for key, times in date_members(recomputed).items() if date_members else ():
            if times != self._members_claimed.pop(key, NO_CLAIMS):
                self._stale.add(key)
            if times:
                self._members_claimed[key] = times
        moved |= yield from self._recomputing()
        if self._order_changed:
            ordered = sorted(self.services, key=lambda key: (self._ranks[key], key))
            self.services = {key: self.services[key] for key in ordered}
        changes = Changes(
            self._services_changed or self._order_changed,
            frozenset(moved),
            frozenset(self._changed_workloads),
            frozenset(self._changed_members),
            self.pods.take_changed_ports(),
        )
        if changes.services:
            changes = changes._replace(forgets_lookups=self.pods.has_lookups)
            self._asked_about.clear()
            self.pods.forget_lookups()
        self._changed_workloads, self._changed_members = set(), set()
        self._services_changed = self._order_changed = False
        return changes

    def _recomputing(self) -> Steps[set[ServiceKey]]:
        """Returns the services whose endpoints have changed."""
        moved = set()
        while self._stale:
            if self._recompute(key := self._stale.pop()):
                moved.add(key)
            yield
        return moved

    def _touch(self, definer: Key) -> None:
        self._stale.update(self._definers.terms_of(definer))

    def _recompute(self, key: ServiceKey) -> bool:
        """Whether its endpoints have changed."""
        before = self.endpoints_of(key)
        definitions = sorted(map(self._definitions.__getitem__, self._definers[key]), key=_rank_of)
        if not definitions:
            self._services_changed |= self.services.pop(key, None) is not None
            self._ranks.pop(key, None)
            self._endpoints.pop(key, None)
            self._list(key, {})
            self.pods.put(key, None)
            return bool(before)
        parts = list(self._parts_of(key, definitions))
        members = [member for _, found in parts for member in found]
        endpoints = tuple(sorted({*self._endpoints_among(members, parts[0][0])}))
        identities = self._identities_of(members)
        service = _merged([part for part, _ in parts], identities, endpoints)
        if times := self._members_claimed.get(key):
            service = service._replace(members_claimed=times)
        if self._revoked and not identities:  # only then is a first endpoint worth a new cluster
            service = service._replace(
                has_unnamed_endpoints=bool(endpoints),
                has_unnamed_sidecars=any(item.has_sidecar for item in endpoints),
            )
        if service != (old := self.services.get(key)):
            self.services[key] = service
            if old and old.short_name and old.with_members_of(service) == service:
                self._changed_members.add(key)
            else:
                self._services_changed = True
        rank = (*service.seniority, definitions[0].key)
        self._order_changed |= self._ranks.get(key) != rank
        self._ranks[key], self._endpoints[key] = rank, endpoints
        self._list(key, _listed_ports(service, members))
        self._services_changed |= self.pods.put(key, service, _pod_ports(service, members))
        return endpoints != before

    def _parts_of(
        self, key: ServiceKey, definitions: list[Definition]
    ) -> Iterator[tuple[Service, list[ServiceMember]]]:
        """A Service stands alone. ServiceEntries join the oldest, if they resolve as it does."""
        first = definitions[0]
        for definition in definitions:
            service = self._defined[definition.key][key]
            can_join = (
                not first.is_kubernetes and service.resolution == first.services[0].resolution
            )
            if definition is first or can_join:
                slices = map(self._slices.__getitem__, self._slices_by_service[definition.key])
                yield service, list(members_of(service, definition, slices, self.instances))
            elif definition.key not in self._overruled[key]:
                self._overruled.file(
                    definition.key, [*self._overruled.terms_of(definition.key), key]
                )
                message = f"has no effect on {key[1]}: {first.key} defines it"
                self._report(
                    Code.OVERRULED.at(
                        definition.key, (), message, related=first.key, is_predicate=True
                    )
                )

    def _endpoints_among(
        self, members: list[ServiceMember], service: Service
    ) -> Iterator[Endpoint]:
        for member in members:
            if not (member.instance.account and member.instance.owner in self._revoked):
                yield from member.endpoints
            elif service.resolution == "NONE":
                # Callers dial these themselves. Its address must keep leading to the cluster that
                # refuses its certificate, or the call would pass through in plain text.
                yield from (item._replace(is_healthy=False) for item in member.endpoints)

    def _identities_of(self, members: list[ServiceMember]) -> set[str]:
        owners = {member.instance.owner for member in members if member.instance.account}
        return {f"spiffe://{self._trust_domain}/ns/{ns}/sa/{account}" for ns, account in owners}

    def _list(self, key: ServiceKey, new: dict[str, set[InboundPort]]) -> None:
        if (old := self._listings.pop(key, {})) != new:
            self._listers.file(key, [(key[0], address) for address in new])
            self._services_changed |= any(
                _bucket_of((key[0], address)) in self._asked_about
                and old.get(address) != new.get(address)
                for address in old.keys() | new.keys()
            )
        if new:
            self._listings[key] = new


def _merged(parts: list[Service], identities: set[str], endpoints: tuple[Endpoint, ...]) -> Service:
    ports: dict[int, Port] = {}
    target_ports: list[tuple[int, int]] = []
    for part in parts:
        target_ports += (pair for pair in part.target_ports if pair[0] not in ports)
        for port in part.ports:
            ports.setdefault(port.number, port)
    return parts[0]._replace(
        ports=tuple(ports.values()),
        target_ports=tuple(target_ports),
        claimed=_times_of(parts) if len(parts) > 1 else parts[0].claimed,
        addresses=tuple(dict.fromkeys(address for part in parts for address in part.addresses)),
        identities=tuple(sorted(identities.union(*(part.identities for part in parts)))),
        is_partial=any(part.is_partial for part in parts),
        members=() if parts[0].resolution == "STATIC" else endpoints,
    )


def _times_of(parts: list[Service]) -> ClaimTimes:
    """What a newer entry adds to a host does not get the age of the oldest."""
    times = {
        name: part.claimed.get(name, part.created)
        for part in reversed(parts)
        for name in (*part.addresses, *part.status_addresses, *(str(x.number) for x in part.ports))
    }
    return ClaimTimes((name, time) for name, time in times.items() if time != parts[0].created)


def _listed_ports(service: Service, members: list[ServiceMember]) -> dict[str, set[InboundPort]]:
    protocols = {port.number: port.protocol for port in service.ports}
    found: dict[str, set[InboundPort]] = {}
    for member in members:
        for endpoint in member.endpoints if member.is_listed else ():
            number = endpoint.service_port
            port = InboundPort(endpoint.port, protocols[number], service.host, number)
            found.setdefault(endpoint.address, set()).add(port)
    return found


def _pod_ports(service: Service, members: list[ServiceMember]) -> Iterator[PodPort]:
    """A headless Service has its pods' addresses among its own members."""
    for member in members if service.short_name and service.addresses else ():
        if member.instance.is_pod_of(service.namespace):
            for endpoint in member.endpoints:
                yield from (PodPort(item, endpoint.port) for item in member.instance.addresses)


def _rank_of(definition: Definition) -> tuple[bool, float, Key]:
    return definition.rank


def _selection_of(item: Definition | None) -> object:
    return (item.selector, item.targets, item.created) if item and item.selector else None


def _identification_of(item: Instance | None) -> object:
    return item and (item.workload, item.addresses, item.account)


def _bucket_of(place: _Place) -> int:
    """Proxies name their own addresses, so a set of those has no end. A clash costs a rebuild."""
    return hash(place) % 2**18
