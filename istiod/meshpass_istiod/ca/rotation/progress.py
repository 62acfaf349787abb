"""What each replica reports of a rotation, and the rule by which the reports end a step."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Self

import msgspec

from meshpass_istiod.ca.keys.keyring import Keyring, RootRotation, Step, share_left
from meshpass_istiod.ca.ledger import WorkloadInstance
from meshpass_istiod.ca.rotation.pending_workloads import Reason

MOST_NAMED = 20
# Even a forced rotation gives a connected agent this long, at each step.
FORCED_PATIENCE = 15
_REPLICA = "replica"
_DESPERATE_SHARE = 0.05  # of the old root's life: at its end everyone is cut off


class Holding(msgspec.Struct, frozen=True):
    roots: list[str]  # empty if they are not known
    count: int
    names: list[str]  # of the first few

    @classmethod
    def groups_of(cls, holders: Mapping[WorkloadInstance, frozenset[str]]) -> list[Self]:
        groups: dict[tuple[str, ...], list[WorkloadInstance]] = {}
        for party, roots in holders.items():
            groups.setdefault(tuple(sorted(roots)), []).append(party)
        return [
            cls([*roots], len(parties), [*map(str, sorted(parties)[:MOST_NAMED])])
            for roots, parties in sorted(groups.items())
        ]


class Progress(msgspec.Struct, frozen=True):
    rotation: RootRotation
    generation: int
    is_settled: bool  # the ledger has all that this replica signed before that generation
    waiting: dict[str, int]  # how many, by the name of the reason
    named: dict[str, str]  # the first few, each with its reason
    orders: dict[str, str]  # the last few ids, each with its refusal, if any
    token_epoch: int | None = None  # the keyring's; None from a release that voids no credential

    @classmethod
    def of(
        cls, keyring: Keyring, awaited: Mapping[WorkloadInstance, Reason], *, is_settled: bool
    ) -> Self:
        first = sorted(awaited, key=lambda party: (awaited[party] is Reason.AWAY, party))
        return cls(
            keyring.rotation,
            keyring.generation,
            is_settled,
            dict(Counter(reason.name.lower() for reason in awaited.values())),
            {str(party): str(awaited[party]) for party in first[:MOST_NAMED]},
            dict(keyring.orders),
            keyring.token_epoch,
        )

    def also_awaiting(self, pods: Collection[str]) -> Self:
        """Those of replicas that have lost the API server, and may still sign under either root."""
        if not pods or self.rotation.step is Step.DONE:
            return self
        named = {f"istiod {pod}": "is ready, and has stopped reporting" for pod in sorted(pods)}
        return msgspec.structs.replace(
            self, waiting=self.waiting | {_REPLICA: len(pods)}, named=named | self.named
        )


def advanced(keyring: Keyring, reports: Collection[Progress | None], now: float) -> Keyring:
    """At its next step, if this one is over. None is a replica that gives no report."""
    current = [
        item
        for item in reports
        if item and item.generation == keyring.generation and item.is_settled
    ]
    if keyring.step is Step.DONE or not reports or len(current) < len(reports):
        return keyring
    if not any(item.waiting for item in current):
        return keyring.advance(now)
    outgoing = keyring.outgoing
    is_desperate = (
        outgoing and not outgoing.is_supplied and share_left(outgoing, now) < _DESPERATE_SHARE
    )
    is_patient = now < keyring.rotation.since + FORCED_PATIENCE and (
        any(Reason.SLOW.name.lower() in item.waiting for item in current)
        or _is_answer_on_its_way(current)
    )
    # No workload can hold that up. A replica does, as it may still accept the old keys.
    is_urgent = keyring.rotation.is_compromised and not any(
        _REPLICA in item.waiting for item in current
    )
    if is_patient or not (keyring.rotation.is_forced or is_desperate or is_urgent):
        return keyring
    left_behind = tuple(name for item in current for name in item.named)[:MOST_NAMED]
    return keyring.forced().advance(now, left_behind)


def _is_answer_on_its_way(reports: Collection[Progress]) -> bool:
    """Until the ledger brings it, a workload that has answered one replica is away to the rest."""
    away = {name for item in reports for name, why in item.named.items() if why == Reason.AWAY}
    whole = (item for item in reports if len(item.named) == sum(item.waiting.values()))
    return any(away - item.named.keys() for item in whole)
