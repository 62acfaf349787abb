"""The namespaces that a rotation waits for, as a new Pod trusts what its root ConfigMap holds."""

from collections.abc import Iterator, Mapping
from typing import Self

import msgspec

from meshpass_istiod.ca.keys.keyring import Step

STEPS_THAT_WAIT = Step.SPREADING, Step.RETIRING  # each follows a change of the roots

_MOST_NAMED = 10


class PendingNamespaces(msgspec.Struct, frozen=True):
    """Those whose root ConfigMap does not hold the present roots. Only the leader knows of any."""

    count: int = 0
    unwritable: int = 0  # of those
    named: dict[str, str] = {}  # the first few of the unwritable, each with its cause

    @classmethod
    def of(cls, obstacles: Mapping[str, str]) -> Self:
        """An obstacle is empty for a namespace whose turn has not come yet."""
        failing = sorted((name, cause) for name, cause in obstacles.items() if cause)
        return cls(len(obstacles), len(failing), dict(failing[:_MOST_NAMED]))

    @property
    def are_being_written(self) -> bool:
        return self.count > self.unwritable

    def lines(self) -> Iterator[str]:
        if self.count:
            yield f"the root ConfigMap is out of date in {_namespaces(self.count)}"
        for name, cause in self.named.items():
            yield f"the namespace {name} cannot be written: {cause}"

    def names(self) -> Iterator[str]:
        """As a forced rotation records what it has left behind."""
        yield from (f"the root ConfigMap in the namespace {name}" for name in self.named)
        if unnamed := self.count - len(self.named):
            yield f"the root ConfigMap in {_namespaces(unnamed)}{' more' * bool(self.named)}"


def _namespaces(count: int) -> str:
    return f"{count:,} namespace{'s' * (count != 1)}"
