"""Reads what replicas tell the operator's command, which may be of another release."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import msgspec

from meshpass._internal.errors import MeshpassError

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class ReplicaReply(_Versioned):
    """The base of each versioned JSON reply that a replica gives."""

    subject: ClassVar[str]

    @classmethod
    def parse(cls, content: bytes | str, source: object) -> Self:
        try:
            if (version := msgspec.json.decode(content, type=_Versioned).version) != VERSION:
                raise MeshpassError(
                    f"{source} has format version {version}, and this release reads {VERSION}",
                    "Use the command of istiod's release.",
                )
            return msgspec.json.decode(content, type=cls)
        except (ValueError, RecursionError) as error:
            raise MeshpassError(f"{source} is not {cls.subject}: {error}") from None

    @classmethod
    def parse_each(
        cls, by_source: Mapping[Any, bytes | str | MeshpassError]
    ) -> tuple[list[Self], list[str]]:
        """Returns the replies that can be read, and why each of the others cannot."""
        replies, problems = [], []
        for source, content in by_source.items():
            try:
                if isinstance(content, MeshpassError):
                    raise content
                replies.append(cls.parse(content, source))
            except MeshpassError as error:
                problems.append(str(error))
        return replies, problems
