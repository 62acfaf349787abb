"""The model's values. They are hashable, so that equal ones share what is built from them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from meshpass_istiod.config.common.policies import GATEWAY_CLASS_LABEL, GATEWAY_LABEL
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.kinds import SERVICE_ENTRY
from meshpass_istiod.config.resources import NO_CLAIMS, ClaimTimes, Key
from meshpass_istiod.config.service_entry import Resolution

Pairs = tuple[tuple[str, str], ...]  # labels, sorted
Preference = Literal["", "zone", "node"]  # where callers should stay, if they can
ServiceKey = tuple[str, str]  # the namespace and the host

TOPOLOGY_LABELS = (
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
    "topology.istio.io/subzone",
)
_PREFERENCES: dict[str, Preference] = {
    "preferclose": "zone",
    "prefersamezone": "zone",
    "prefersamenode": "node",
}


def preference_in(*traffic_distributions: str) -> Preference:
    """Reads the first value that is known."""
    known = (_PREFERENCES.get(text.lower()) for text in traffic_distributions)
    return next(filter(None, known), "")


def pairs_of(labels: Mapping[str, str]) -> Pairs:
    return tuple(sorted(labels.items()))


class Port(NamedTuple):
    name: str
    number: int
    protocol: Protocol


class Endpoint(NamedTuple):
    """One workload behind one port of a service."""

    service_port: int
    address: str  # a DNS name, if its service is resolved by DNS
    port: int
    labels: Pairs = ()
    locality: str = ""
    weight: int = 1
    has_sidecar: bool = False  # so it takes mutual TLS, unless a policy turns that off
    is_healthy: bool = True
    hostname: str = ""  # its own name under a headless service
    is_pods_address: bool = False  # said only where callers dial members' own addresses
    node: str = ""  # the Kubernetes Node that it runs on


class Service(NamedTuple):
    """One host of a Service or a ServiceEntry, as translation sees it."""

    namespace: str
    host: str
    ports: tuple[Port, ...]
    addresses: tuple[str, ...] = ()  # IPs or CIDRs. A headless service has none
    resolution: Resolution = "STATIC"  # NONE passes a connection on to its original address
    in_mesh: bool = True
    exported_to: tuple[str, ...] = ()  # empty: as the mesh's default has it
    identities: tuple[str, ...] = ()  # whom a client accepts at the other end
    short_name: str = ""  # a Kubernetes Service's name; a ServiceEntry has none
    alias_for: str = ""  # the host that an ExternalName Service stands for
    # Unless it is STATIC: those travel by EDS, so that moving one changes no service.
    members: tuple[Endpoint, ...] = ()
    members_claimed: ClaimTimes = NO_CLAIMS  # the listed endpoints that are not of its own age
    # These are set only while some identity is revoked.
    has_unnamed_endpoints: bool = False  # it has endpoints, and no identity is known
    has_unnamed_sidecars: bool = False  # one of those endpoints takes mutual TLS
    entry_name: str = ""  # of the oldest ServiceEntry that defines it
    created: float = 0.0  # of an entry: when its namespace first claimed the host
    claimed: ClaimTimes = NO_CLAIMS  # the addresses and port numbers that it claimed at other times
    has_lost_addresses: bool = False  # to other namespaces, so having none left claims no port
    is_node_local: bool = False  # callers get only the endpoints on their own Node
    prefers: Preference = ""
    is_absolute: bool = False  # its host had a final dot, so a lookup skips the search domains
    wants_address: bool = False  # it is allocated one for the proxies that capture DNS
    status_addresses: tuple[str, ...] = ()  # that Istio allocated to it
    # With NONE: for each port that has one, the port to dial in place of the caller's.
    target_ports: tuple[tuple[int, int], ...] = ()
    is_partial: bool = False  # its entry is invalid, and too large to be closed whole

    @property
    def key(self) -> ServiceKey:
        return self.namespace, self.host

    @property
    def source(self) -> Key:
        if self.short_name:
            return Key("Service", self.namespace, self.short_name)
        return SERVICE_ENTRY.key(self.namespace, self.entry_name)

    @property
    def seniority(self) -> tuple[bool, float]:
        """Of two that claim a name, the lower owns it."""
        return not self.short_name, self.created

    def address_since(self, address: str) -> float:
        return self.claimed.get(address, self.created)

    def port_since(self, number: int) -> float:
        """Returns since when it has had its host, that port and all its addresses."""
        if not self.claimed:
            return self.created
        parts = (str(number), *self.addresses)
        return max(self.created, *(self.claimed.get(part, self.created) for part in parts))

    @property
    def depends_on_node(self) -> bool:
        """Whether a caller's Node decides which endpoints it uses."""
        return self.is_node_local or self.prefers == "node"

    @property
    def has_dns_members(self) -> bool:
        """Whether it resolves endpoints that a caller could tell apart by locality or labels."""
        return self.resolution.startswith("DNS") and any(
            item.locality or item.labels for item in self.members
        )

    @property
    def is_headless(self) -> bool:
        return self.resolution == "NONE" and bool(self.short_name) and not self.alias_for

    @property
    def dialled_members(self) -> tuple[Endpoint, ...]:
        """The members whose own addresses stand for the service, as it has none."""
        return self.members if self.resolution == "NONE" and not self.addresses else ()

    def with_members_of(self, other: "Service") -> "Service":
        """Returns a copy with all that `other` takes from the workloads behind it."""
        return self._replace(
            members=other.members,
            members_claimed=other.members_claimed,
            identities=other.identities,
            has_unnamed_endpoints=other.has_unnamed_endpoints,
            has_unnamed_sidecars=other.has_unnamed_sidecars,
        )


def wildcards_over(host: str) -> Iterator[str]:
    """Lists the wildcards that match a host, the narrowest first."""
    while host := host.partition(".")[2]:
        yield f"*.{host}"
    yield "*"


def end_of_aliases(host: str, find: Callable[[str], Service | None]) -> str:
    """Where a chain of aliases ends or loops."""
    seen = set()
    while (service := find(host)) and service.alias_for and host not in seen:
        seen.add(host)
        host = service.alias_for
    return host


class GatewayRole(NamedTuple):
    """One of the Gateway API's Gateways, as a proxy that serves it."""

    name: str
    class_name: str
    client_certificate: str = ""  # a credential's name
    is_draining: bool = False  # the proxy no longer serves it, but may have its connections

    @property
    def labels(self) -> dict[str, str]:
        return {GATEWAY_LABEL: self.name, GATEWAY_CLASS_LABEL: self.class_name}


class Workload(NamedTuple):
    """What a proxy stands in front of: by its Pod or WorkloadEntry, or else by its own word."""

    namespace: str
    labels: Pairs
    locality: str = ""
    named_ports: tuple[tuple[str, int], ...] = ()
    rival_labels: tuple[Pairs, ...] = ()  # other sets of labels that it may have
    is_guess: bool = False  # it has no Pod or WorkloadEntry of its own
    gateways: tuple[GatewayRole, ...] = ()  # only of a gateway proxy

    @property
    def readings(self) -> list[Pairs]:
        """The policies that select any of these apply. As in Istio, they can select by locality."""
        place = {
            name: part
            for name, part in zip(TOPOLOGY_LABELS, self.locality.split("/"), strict=False)
            if part
        }
        return [
            pairs_of(place | labels)
            for given in (self.labels, *self.rival_labels)
            for labels in self.as_each_gateway(given)
        ]

    def as_each_gateway(self, labels: Pairs) -> list[dict[str, str]]:
        """Returns the labels as they would be if the proxy served only one of its Gateways.

        A proxy that a Gateway binds to by address has none of that Gateway's labels.
        """
        own = dict(labels)
        found = [own | item.labels for item in self.gateways]
        is_another = GATEWAY_LABEL in own and all(
            own[GATEWAY_LABEL] != x.name for x in self.gateways
        )
        return [*found, own] if is_another or not found else found

    @property
    def backend_key_pair(self) -> str | None:
        """Its Gateways' client certificate. If they differ it is "", so none borrows another's."""
        serving = [item for item in self.gateways if not item.is_draining] or self.gateways
        names = {item.client_certificate for item in serving}
        return "" if len(names) > 1 else next(iter(names), None)

    def also_as(self, *labels: Pairs) -> "Workload":
        rivals = dict.fromkeys((*self.rival_labels, *labels))
        return self._replace(rival_labels=tuple(item for item in rivals if item != self.labels))


class InboundPort(NamedTuple):
    """A port of a workload that some service leads to."""

    number: int
    protocol: Protocol
    service: str  # the host of the first such service
    service_port: int


def cluster_name(host: str, port: int, subset: str = "") -> str:
    return f"outbound|{port}|{subset}|{host}"
