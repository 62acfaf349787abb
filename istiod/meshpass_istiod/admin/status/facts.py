"""What one istiod answers. Most of its text is a proxy's or a resource's own."""

from typing import Literal

import msgspec

from meshpass_istiod.replicas.replies import ReplicaReply

State = Literal["synced", "pending", "rejected", "not sent"]
Kind = Literal["sidecar", "gateway", "proxyless", "agent"]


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

    def answers_to(self, name: str) -> bool:
        return name in (self.name, self.name.rpartition(".")[0])


class ReplicaAnswer(ReplicaReply):
    subject = "a mesh's status"

    server: str
    proxies: list[Proxy]
    errors: list[str]
    warnings: list[str]
