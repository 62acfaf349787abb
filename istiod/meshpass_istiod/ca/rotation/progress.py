"""What each replica reports of a rotation, and the rule by which the reports end a step."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Self

import msgspec

from meshpass._internal.clock import format_time
from meshpass._internal.xds.consumer_report import ConsumerReport
from meshpass_istiod.ca.keys.keyring import Keyring, RootRotation, Step, fraction_left
from meshpass_istiod.ca.ledger import WorkloadInstance
from meshpass_istiod.ca.rotation.pending_namespaces import STEPS_THAT_WAIT, PendingNamespaces
from meshpass_istiod.ca.rotation.pending_workloads import Reason

MOST_NAMED = 20
# Even a forced rotation gives a connected agent this long, at each step.
FORCED_GRACE_SECONDS = 15
_REPLICA, _FEDERATION = "replica", "federation"
_EXPIRING_FRACTION = 0.05  # of the old root's life: at its end everyone is cut off


class RootHolders(msgspec.Struct, frozen=True):
    """The connected workloads that trust one set of roots."""

    roots: list[str]  # empty if they are not known
    count: int
    names: list[str]  # of the first few

    @classmethod
    def groups_of(cls, holders: Mapping[WorkloadInstance, frozenset[str]]) -> list[Self]:
        groups: dict[tuple[str, ...], list[WorkloadInstance]] = {}
        for workload, roots in holders.items():
            groups.setdefault(tuple(sorted(roots)), []).append(workload)
        return [
            cls([*roots], len(workloads), [*map(str, sorted(workloads)[:MOST_NAMED])])
            for roots, workloads in sorted(groups.items())
        ]


class Progress(msgspec.Struct, frozen=True):
    """What one replica reports of the rotation: its step, and whom it waits for."""

    rotation: RootRotation
    generation: int
    is_settled: bool  # the ledger has all that this replica signed before that generation
    waiting: dict[str, int]  # how many, by the name of the reason
    named: dict[str, str]  # the first few, each with its reason
    orders: dict[str, str]  # the last few ids, each with its refusal, if any
    token_epoch: int | None = None  # the keyring's; None from a release that voids no credential
    until: int = 0  # when the last of the agents' waits for their consumers ends
    namespaces: PendingNamespaces = PendingNamespaces()

    @classmethod
    def of(
        cls, keyring: Keyring, awaited: Mapping[WorkloadInstance, Reason], *, is_settled: bool
    ) -> Self:
        first = sorted(awaited, key=lambda workload: (awaited[workload] is Reason.AWAY, workload))
        return cls(
            keyring.rotation,
            keyring.generation,
            is_settled,
            dict(Counter(reason.name.lower() for reason in awaited.values())),
            {str(workload): str(awaited[workload]) for workload in first[:MOST_NAMED]},
            dict(keyring.orders),
            keyring.token_epoch,
        )

    def explained_by(self, reports: Mapping[WorkloadInstance, ConsumerReport]) -> Self:
        """Adds the agents' own words on why they have not acknowledged."""
        delays = {str(workload): report.delay for workload, report in reports.items()}
        named = {
            name: f"{reason}: {delays[name]}" if delays.get(name) else reason
            for name, reason in self.named.items()
        }
        until = max((report.until for report in reports.values()), default=0)
        return msgspec.structs.replace(self, named=named, until=until)

    def with_namespaces(self, lagging: Callable[[], Mapping[str, str]]) -> Self:
        if self.rotation.step not in STEPS_THAT_WAIT:
            return self
        return msgspec.structs.replace(self, namespaces=PendingNamespaces.of(lagging()))

    def awaiting_federation(self, until: int) -> Self:
        """Adds the other trust domains, which have until then to fetch the new root."""
        reason = f"have until {format_time(until)} to fetch the new root"
        return msgspec.structs.replace(
            self,
            waiting=self.waiting | {_FEDERATION: 1},
            named={"other trust domains": reason} | self.named,
            until=max(self.until, until),
        )

    def also_awaiting(self, pods: Collection[str]) -> Self:
        """Adds the Pods of replicas that have lost the API server, as they may still sign."""
        if not pods or self.rotation.step is Step.DONE:
            return self
        named = {f"istiod {pod}": "is ready, and has stopped reporting" for pod in sorted(pods)}
        return msgspec.structs.replace(
            self, waiting=self.waiting | {_REPLICA: len(pods)}, named=named | self.named
        )


def advanced(
    keyring: Keyring, reports: Collection[Progress | None], now: float, *, is_sure: bool = True
) -> Keyring:
    """Returns the keyring at its next step, if this one is over. None is a silent replica.

    Unless `is_sure` says that the clock is right, the old root's end forces nothing.
    """
    if keyring.why_held(now):
        return keyring
    current = [
        item
        for item in reports
        if item and item.generation == keyring.generation and item.is_settled
    ]
    if keyring.step is Step.DONE or not reports or len(current) < len(reports):
        return keyring
    if not any(item.waiting or item.namespaces.count for item in current):
        return keyring.advance(now)
    outgoing = keyring.outgoing
    is_expiring = (
        is_sure
        and outgoing
        and not outgoing.is_supplied
        and fraction_left(outgoing, now) < _EXPIRING_FRACTION
    )
    is_in_grace = abs(now - keyring.rotation.since) < FORCED_GRACE_SECONDS and (
        any(Reason.SLOW.name.lower() in item.waiting for item in current)
        or _is_answer_on_its_way(current)
        or any(item.namespaces.are_being_written for item in current)
    )
    # No workload can hold that up. A replica does, as it may still accept the old keys.
    is_urgent = keyring.rotation.is_compromised and not any(
        _REPLICA in item.waiting or item.namespaces.are_being_written for item in current
    )
    if is_in_grace or not (keyring.rotation.is_forced or is_expiring or is_urgent):
        return keyring
    left_behind = (
        *tuple(name for item in current for name in item.named)[:MOST_NAMED],
        *(name for item in current for name in item.namespaces.names()),
    )
    return keyring.forced().advance(now, left_behind)


def _is_answer_on_its_way(reports: Collection[Progress]) -> bool:
    """Whether one replica has a workload's ACK that the ledger has yet to bring to the rest."""
    away = {name for item in reports for name, why in item.named.items() if why == Reason.AWAY}
    whole = (item for item in reports if len(item.named) == sum(item.waiting.values()))
    return any(away - item.named.keys() for item in whole)
