"""Gives each claim of the cluster's resources its time, with no I/O and no clock.

A claim has the time in the shared record. One that is not there yet comes after all that are, and
this replica keeps the time that it chose until the record has one. With no record at the start,
claims have their resources' creation times, so the first start changes no owner.
"""

import math
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from meshpass_istiod.config.claims import ENDPOINTS, claims_of, is_key_pair
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import ClaimTimes, ConfigResource, Key
from meshpass_istiod.model.index import Index
from meshpass_istiod.sources.claim_record import Claim, ClaimRecord, claim_by

_PER_SECOND = 1000


class _Claimant(NamedTuple):
    resource: ConfigResource[Model]
    claims: dict[str, Claim]  # by name

    @property
    def created(self) -> int:
        return round(self.resource.created * _PER_SECOND)


class ClaimOrder:
    """Call `put` for each changed resource, then `settle`, and then `dated`.

    Services' endpoints are known only once the resources are dated, so they may be settled apart.
    """

    def __init__(self) -> None:
        self._began: int | None = None
        self._times: dict[Claim, int] = {}
        self._latest = 0
        self._newest_service = 0
        self._claimants: dict[Key, _Claimant] = {}
        self._holders: Index[Claim, Key] = Index()
        self._dated: dict[Key, ConfigResource[Model]] = {}
        self._stale: set[Key] = set()

    @property
    def has_changes(self) -> bool:
        return bool(self._stale)

    def put(self, key: Key, resource: ConfigResource[Model] | None) -> None:
        """A resource that must come first or last has no real age, and claims nothing."""
        if (last := self._claimants.get(key)) and last.resource is resource:
            return
        names = claims_of(resource) if resource and 0 < resource.created < math.inf else ()
        claims = {name: claim_by(key.namespace, name) for name in names}
        if resource and claims:
            self._claimants[key] = _Claimant(resource, claims)
        elif not self._claimants.pop(key, None):
            return
        self._holders.file(key, list(claims.values()))
        self._stale.add(key)

    def note_service(self, created: float) -> None:
        """A Service makes no claim but has an age, so what an edit claims must come after it."""
        self._newest_service = max(self._newest_service, round(created * _PER_SECOND))

    def adopt(self, record: ClaimRecord) -> None:
        """Takes the record's times. If another replica added to it, unrecorded claims follow."""
        old, self._times = self._times, dict(record.times)
        recorded = max([record.began, *record.times.values()])
        has_news = not record.times.items() <= old.items()
        unrecorded = sorted(
            (time, claim)
            for claim, time in old.items()
            if claim not in record.times and self._holders[claim]
        )
        latest = recorded if has_news else 0
        for time, group in groupby(unrecorded, itemgetter(0)):
            latest = max(time, latest + 1)
            self._times.update((claim, latest) for _, claim in group)
        self._latest = max(latest, recorded)
        for claim, _ in self._times.items() - old.items() if has_news else ():
            self._stale.update(self._holders[claim])
        if self._began != record.began:
            self._began = record.began
            self._stale.update(self._claimants)

    def settle(self, *, of_endpoints: bool | None = None) -> set[Key]:
        """Gives new claims their times. Returns the keys for which `dated` may have changed.

        `of_endpoints` limits it to the resources, or to the endpoints, which must then follow.
        """
        stale = {key for key in self._stale if of_endpoints in (None, key.kind == ENDPOINTS)}
        self._stale -= stale
        claimants = [self._claimants[key] for key in stale if key in self._claimants]
        if self._began is None:
            for item in sorted(claimants, key=lambda item: item.created):
                self._add([item], item.created)
            self._began = None if of_endpoints is False else self._latest
        else:
            self._add_after_all(claimants)
        for key in stale:
            self._dated.pop(key, None)
        self._dated.update((item.resource.key, self._with_times(item)) for item in claimants)
        return stale

    def dated(self, resource: ConfigResource[Model]) -> ConfigResource[Model]:
        """Returns the resource with the times of its claims."""
        return self._dated.get(resource.key, resource)

    def merged_with(self, stored: ClaimRecord | None) -> ClaimRecord:
        """Returns the record with all the claims that resources make now."""
        stored = stored or ClaimRecord(self._began or 0, {}, {})
        made = {claim: time for claim, time in self._times.items() if self._holders[claim]}
        lapsed = {claim: mark for claim, mark in stored.lapsed.items() if claim not in made}
        return ClaimRecord(stored.began, made | stored.times, lapsed)

    def swept(self, record: ClaimRecord, last_marks: dict[Claim, int], mark: int) -> ClaimRecord:
        """Marks the claims that no resource makes, and drops those marked since the last sweep.

        Meanwhile their owner may recreate a resource, and a replica that sees one clears the mark.
        """
        gone = {claim for claim, _ in record.lapsed.items() & last_marks.items()}
        times = {claim: time for claim, time in record.times.items() if claim not in gone}
        lapsed = {x: record.lapsed.get(x, mark) for x in times if not self._holders[x]}
        return ClaimRecord(record.began, times, lapsed)

    def _add_after_all(self, claimants: list[_Claimant]) -> None:
        """Of claims that are first seen together, a new resource's come before an edit's.

        A new resource's have its creation time where they can, so that replicas choose alike.
        """
        before = self._latest

        def order(item: _Claimant) -> tuple[bool, bool, int]:
            return item.resource.is_edited, item.created < before, item.created

        for (is_edited, _, created), group in groupby(sorted(claimants, key=order), order):
            may_tie = created == self._latest and not is_edited
            last = max(self._latest, self._newest_service) if is_edited else self._latest
            self._add(group, created if may_tie else max(created, last + 1))

    def _add(self, claimants: Iterable[_Claimant], time: int) -> None:
        for claim in (claim for item in claimants for claim in item.claims.values()):
            if claim not in self._times:
                self._times[claim], self._latest = time, max(time, self._latest)

    def _with_times(self, item: _Claimant) -> ConfigResource[Model]:
        times = {name: self._times[claim] for name, claim in item.claims.items()}
        created, began = item.created, self._latest if self._began is None else self._began
        others = ClaimTimes((k, v / _PER_SECOND) for k, v in times.items() if v != created)
        # An edit casts no doubt on a claim to a key pair that istiod has seen being made.
        are_seen = min((v for k, v in times.items() if is_key_pair(k)), default=0) > began
        is_edited = item.resource.is_edited and not are_seen
        if not others and is_edited == item.resource.is_edited:
            return item.resource
        return replace(item.resource, claimed=others, is_edited=is_edited)
