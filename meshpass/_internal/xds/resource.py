"""A resource that is serialised once and sent to many."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

from google.protobuf.any_pb2 import Any as AnyMessage
from google.protobuf.message import Message

from meshpass._internal.xds import type_urls
from meshpass._proto import discovery_pb2

# What follows this in a version is state that a client keeps for the server, and not a digest.
VERSION_SUFFIX = ";"


def content_version(parts: Iterable[bytes]) -> str:
    """Equal content has an equal version, on every replica and after every restart."""
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


class Resource:
    """Protobuf messages merge when joined, so a response is its header plus these entries."""

    def __init__(self, name: str, message: Message | bytes, type_url: str = "") -> None:
        """Bytes need their `type_url`, and so do the messages of `meshpass._proto`."""
        if not isinstance(message, bytes):
            type_url = type_url or type_urls.PREFIX + message.DESCRIPTOR.full_name
            message = message.SerializeToString(deterministic=True)
        self.name = name
        self.body = AnyMessage(type_url=type_url, value=message)
        self.version = content_version([message])

    @cached_property
    def sotw_entry(self) -> bytes:
        entry: bytes = discovery_pb2.DiscoveryResponse(resources=[self.body]).SerializeToString()
        return entry

    @cached_property
    def delta_entry(self) -> bytes:
        named = discovery_pb2.Resource(name=self.name, version=self.version, resource=self.body)
        entry: bytes = discovery_pb2.DeltaDiscoveryResponse(resources=[named]).SerializeToString()
        return entry
