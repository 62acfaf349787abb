"""Which connections a policy admits, as a boolean formula that can be compared with another.

A comparison may fail to prove what is true, but never proves what is false.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, lru_cache
from ipaddress import ip_network

import re2

from meshpass._internal.xds.resource import content_version

# A policy's author must not be able to keep istiod busy.
_MOST_STEPS = 20_000


class ConditionSubject(Enum):
    """The attribute of a connection that a test looks at."""

    PEER = "peer"  # its SPIFFE id
    PEER_PATTERN = "peer pattern"  # the same, by regular expressions
    PORT = "port"
    SOURCE = "source"
    CLIENT = "client"  # as X-Forwarded-For or the PROXY protocol gives it
    DESTINATION = "destination"
    OTHER = "other"  # each value stands for a check that only Envoy can make


_ADDRESSES = (ConditionSubject.SOURCE, ConditionSubject.CLIENT, ConditionSubject.DESTINATION)


@dataclass(frozen=True)
class Test:
    """A comparison that is true if any of the values matches or, when negated, if none does."""

    subject: ConditionSubject
    values: frozenset[str]
    is_negated: bool = False

    @cached_property
    def digest(self) -> str:
        texts = [self.subject.value, str(self.is_negated), *sorted(self.values)]
        return content_version(f"{text}\0".encode() for text in texts)


@dataclass(frozen=True)
class Group:
    """An AND (`needs_all`) or an OR of tests and other groups."""

    needs_all: bool
    parts: frozenset["Test | Group"]

    @cached_property
    def digest(self) -> str:
        texts = [str(self.needs_all), *sorted(part.digest for part in self.parts)]
        return content_version(text.encode() for text in texts)


Condition = bool | Test | Group


def digest_of(condition: Condition) -> str:
    """Returns a hash that is equal on every replica, and empty for the condition `True`."""
    if isinstance(condition, bool):
        return "" if condition else "0"
    return condition.digest


def all_of(parts: Iterable[Condition]) -> Condition:
    return _joined(parts, needs_all=True)


def any_of(parts: Iterable[Condition]) -> Condition:
    return _joined(parts, needs_all=False)


def _joined(parts: Iterable[Condition], *, needs_all: bool) -> Condition:
    kept: set[Test | Group] = set()
    merged: dict[ConditionSubject, list[frozenset[str]]] = {}
    for part in parts:
        if isinstance(part, bool):
            if part is not needs_all:
                return part
            continue
        for item in _members(part, needs_all=needs_all):
            if isinstance(item, Test) and item.is_negated is needs_all:
                merged.setdefault(item.subject, []).append(item.values)
            else:
                kept.add(item)
    for subject, (first, *others) in merged.items():
        kept.add(Test(subject, first.union(*others) if others else first, needs_all))
    return Group(needs_all, frozenset(kept)) if len(kept) > 1 else next(iter(kept), needs_all)


def _members(condition: Test | Group, *, needs_all: bool) -> Iterable[Test | Group]:
    is_alike = isinstance(condition, Group) and condition.needs_all is needs_all
    return condition.parts if isinstance(condition, Group) and is_alike else (condition,)


def rewritten(condition: Condition, rewrite: Callable[[Test], Condition]) -> Condition:
    if isinstance(condition, Group):
        parts = (rewritten(part, rewrite) for part in condition.parts)
        return _joined(parts, needs_all=condition.needs_all)
    return condition if isinstance(condition, bool) else rewrite(condition)


def given(condition: Condition, *, port: str | None = None, peer: str | None = None) -> Condition:
    """Simplifies a condition for a known port or peer. With no certificate, the peer is empty."""

    def answer(test: Test) -> Condition:
        if test.subject is ConditionSubject.PORT and port is not None:
            return (port in test.values) != test.is_negated
        if test.subject is ConditionSubject.PEER and peer is not None:
            return (peer in test.values) != test.is_negated
        if test.subject is ConditionSubject.PEER_PATTERN and peer is not None:
            return any(re2.fullmatch(pattern, peer) for pattern in test.values) != test.is_negated
        return test

    return rewritten(condition, answer)


@lru_cache(1024)
def implies(old: Condition, new: Condition, *, has_one_identity: bool = False) -> bool:
    """Says whether `new` admits every connection that `old` admits."""
    proof = _Proof()
    if proof.implies(old, new):
        return True
    if not has_one_identity or isinstance(new, bool):
        return False
    # A revoked identity that no ALLOW ever admitted shows only when it is tried by name.
    doubtful = all_of(x for x in _members(new, needs_all=True) if not proof.implies(old, x))
    names = _peers_in(old) | _peers_in(doubtful)
    return proof.implies(_for_others(old), _for_others(doubtful)) and all(
        proof.affords(old, doubtful)
        and proof.implies(given(old, peer=name), given(doubtful, peer=name))
        for name in sorted(names - _refused_by_name(old))
    )


def _tests_in(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Group):
        for part in condition.parts:
            yield from _tests_in(part)
    elif isinstance(condition, Test):
        yield condition


def _peers_in(condition: Condition) -> set[str]:
    tests = (test for test in _tests_in(condition) if test.subject is ConditionSubject.PEER)
    return set[str]().union(*(test.values for test in tests))


def _refused_by_name(condition: Condition) -> set[str]:
    members = () if isinstance(condition, bool) else _members(condition, needs_all=True)
    return _peers_in(all_of(x for x in members if isinstance(x, Test) and x.is_negated))


def _for_others(condition: Condition) -> Condition:
    """Simplifies a condition for any peer that it does not name."""
    return rewritten(condition, lambda x: x.is_negated if x.subject is ConditionSubject.PEER else x)


class _Proof:
    """Tries to prove implications within a fixed number of steps."""

    def __init__(self) -> None:
        self._steps_left = _MOST_STEPS

    def affords(self, *conditions: Condition) -> bool:
        tests = (test for item in conditions for test in _tests_in(item))
        self._steps_left -= sum(
            len(test.values) if test.subject is ConditionSubject.PEER_PATTERN else 1
            for test in tests
        )
        return self._steps_left > 0

    def implies(self, old: Condition, new: Condition) -> bool:
        if old is False or new is True or old == new:
            return True
        self._steps_left -= 1
        if isinstance(old, bool) or isinstance(new, bool) or self._steps_left < 0:
            return False
        if isinstance(old, Group) and not old.needs_all:
            return all(self.implies(part, new) for part in old.parts)
        if isinstance(new, Group) and new.needs_all:
            return all(self.implies(old, part) for part in new.parts)
        if isinstance(old, Test) and isinstance(new, Test):
            return self._is_within(old, new)
        known = _members(old, needs_all=True)
        enough = _members(new, needs_all=False)
        return (
            new in known
            or old in enough
            or (isinstance(old, Group) and any(self.implies(part, new) for part in known))
            or (isinstance(new, Group) and any(self.implies(old, part) for part in enough))
        )

    def _is_within(self, old: Test, new: Test) -> bool:
        if replace(old, values=new.values) != new:
            return False
        inner, outer = (new.values, old.values) if old.is_negated else (old.values, new.values)
        if not (rest := inner - outer) or old.subject not in _ADDRESSES:
            return not rest
        self._steps_left -= len(rest) * 32
        return self._steps_left > 0 and all(not outer.isdisjoint(_supernets(x)) for x in rest)


def _supernets(subnet: str) -> Iterator[str]:
    network = ip_network(subnet)
    return (str(network.supernet(new_prefix=length)) for length in range(network.prefixlen))
