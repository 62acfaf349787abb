"""What one istiod answers. Most of its text is a proxy's or a resource's own."""

from typing import Literal, Self

import msgspec

from meshpass._internal.errors import MeshpassError

VERSION = 1

State = Literal["synced", "pending", "rejected", "not sent"]
Kind = Literal["sidecar", "gateway", "proxyless", "agent"]


class Sync(msgspec.Struct, omit_defaults=True):
    state: State
    reason: str = ""  # of a rejection


class Item(msgspec.Struct):
    """Something that holds for a proxy."""

    subject: str
    resource: str | None  # None for a default
    lines: list[str]


class Detail(msgspec.Struct):
    labels: dict[str, str]
    has_record: bool  # a Pod or a WorkloadEntry; without one, its labels are its own word
    scope: list[Item]
    ports: list[Item]
    policies: list[Item]
    routes: list[Item]
    destinations: list[Item]


class Proxy(msgspec.Struct):
    name: str
    kind: Kind  # an agent that has no proxy still has a stream, for the roots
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


class _Versioned(msgspec.Struct):
    version: int


class Answer(_Versioned):
    server: str
    proxies: list[Proxy]
    errors: list[str]
    warnings: list[str]

    @classmethod
    def parse(cls, content: bytes, source: object) -> Self:
        try:
            if (version := msgspec.json.decode(content, type=_Versioned).version) != VERSION:
                raise MeshpassError(
                    f"{source} has format version {version}, and this release reads {VERSION}",
                    "Use the command of istiod's release.",
                )
            return msgspec.json.decode(content, type=cls)
        except msgspec.DecodeError as error:
            raise MeshpassError(f"{source} is not a mesh's status: {error}") from None
