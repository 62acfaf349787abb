"""What one istiod is asked and answers. Most of that text is a proxy's or a resource's own."""

from typing import Literal

import msgspec

from meshpass_istiod.replicas.replies import ReplicaReply

State = Literal["synced", "pending", "rejected", "not sent"]
Kind = Literal["sidecar", "gateway", "proxyless", "agent"]


class Question(msgspec.Struct, omit_defaults=True):
    proxy: str  # the name of those to show in detail, or "" to list all
    graph_of: str | None = None  # asks for the calls from this namespace, or with "" from all


class Sync(msgspec.Struct, omit_defaults=True):
    state: State
    reason: str = ""  # of a rejection


class DetailItem(msgspec.Struct):
    """Something that applies to a proxy."""

    subject: str
    resource: str | None  # None for a default
    lines: list[str]


class Detail(msgspec.Struct):
    labels: dict[str, str]
    has_record: bool  # a Pod or a WorkloadEntry; without one, its labels are its own word
    scope: list[DetailItem]
    ports: list[DetailItem]
    policies: list[DetailItem]
    routes: list[DetailItem]
    destinations: list[DetailItem]


class Destination(msgspec.Struct, frozen=True, order=True):
    """What an outbound cluster leads to."""

    host: str
    port: int
    subset: str


class Called(msgspec.Struct):
    """A host or an address that an application has called."""

    host: str
    port: int
    in_mesh: bool
    since: str
    routed_to: list[Destination]


class Loaded(msgspec.Struct, omit_defaults=True):
    """How much of its scope a proxy holds. Only a proxy's detail has more than the count."""

    on_demand: bool
    reason: str = ""  # why it holds everything
    services: int | None = None
    clusters: list[Destination] | None = None
    called: list[Called] | None = None
    whole_ports: list[str] | None = None  # for which it holds every virtual host or listener
    copy: str | None = None  # the version of its agent's copy of the rest, or "" before the first


class Proxy(msgspec.Struct):
    name: str
    kind: Kind  # an agent that has no proxy still has a stream, for the trust bundle
    identity: str
    address: str
    server: str
    connected_at: str
    expiry: str | None  # of the last certificate that this mesh's CA gave it
    roots: list[str]  # by the first 16 digits of their SHA-256
    sync: dict[str, Sync]
    warnings: list[str]
    detail: Detail | None = None
    loaded: Loaded | None = None

    def answers_to(self, name: str) -> bool:
        return name in (self.name, self.name.rpartition(".")[0])


class Call(msgspec.Struct):
    host: str
    port: int
    in_mesh: bool
    proxies: int


class Caller(msgspec.Struct):
    """One workload in the call graph, which stands for all its proxies."""

    name: str
    namespace: str
    identity: str
    proxies: int
    serves: list[str]  # the hosts of the services that lead to it
    calls: list[Call] = []
    period_seconds: float | None = None  # the shortest of its proxies that show calls
    has_more: bool = False  # some of its calls to hosts outside the mesh are left out
    unobserved: dict[str, int] = {}  # how many of its proxies show no calls, by reason


class ReplicaAnswer(ReplicaReply):
    subject = "a mesh's status"

    server: str
    proxies: list[Proxy]
    errors: list[str]
    warnings: list[str]
    callers: list[Caller] | None = None  # its part of the call graph, if that was asked for
    is_too_large: bool = False  # so that it holds nothing but that error
