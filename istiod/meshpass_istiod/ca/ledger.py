"""Each workload's latest certificate, and its answers to a rotation, from all replicas.

Signing only notes an entry in memory. `sync` merges those into a shared document.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.steady_clock import SteadyClock, Times
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import (
    Content,
    DocumentLocation,
    SharedDocument,
    TooLargeError,
    read_document,
)
from meshpass_istiod.storage.state_directory import Record, decode_record

PLACE = DocumentLocation(kinds.CONFIG_MAPS, "meshpass-ca-ledger", "ledger.json", is_large=True)
MOST_ENTRIES = 30_000  # a ConfigMap holds 1 MiB
MANY = "*"  # stands for an identity's workloads past that limit, or that do not fit

_VERSION = 1
_TIME_KEPT_WITHIN = 600  # seconds, in a mesh so quiet that nothing else is written
_LARGEST_SKEW = 24 * 3600  # between replicas


class TokenUse(NamedTuple):
    """A mesh token that an agent depends on."""

    epoch: int  # of the key that signed it
    digest: str = ""  # empty where it is not known, or not needed for a renewal
    is_for_start_only: bool = False  # its agent renews by a certificate that a restart loses


class WorkloadInstance(NamedTuple):
    """One Pod or VM. It chooses only `instance` itself, so it cannot pose as another identity."""

    identity: str
    pod: str  # that its token is bound to
    instance: str  # with no pod: our agent's node id, or else its address

    @property
    def account(self) -> tuple[str, str]:
        """Its namespace and its service account's name."""
        *_, namespace, _, name = self.identity.split("/")
        return namespace, name

    def __str__(self) -> str:
        match self.instance.split("~"):
            case [_, address, name, *_] if name:  # a node id, which may lack its namespace
                place = f"{name.removesuffix('.')} at {address}"
            case _:
                place = self.instance
        return f"{self.identity} ({self.pod or place})"


class Leaf(NamedTuple):
    """What the ledger keeps of a workload's latest certificate."""

    issued: float
    since: float  # when it got its first with this anchor and these roots
    expiry: float
    anchor: str  # roots go by their ids
    roots: frozenset[str]  # that came with it
    # Our agent may hold another, if a reply or an entry was lost. So it must answer for itself,
    # except in this generation: the one in which it asked for its first certificate, if it did.
    speaks_in: int | None = None
    token: TokenUse | None = None

    @classmethod
    def of(
        cls, issuer: Issuer, generation: int, now: float, lifetime: float, is_renewal: bool | None
    ) -> Self:
        """`is_renewal` is None for an agent that does not say."""
        speaks_in = None if is_renewal is None else 0 if is_renewal else generation
        expiry = math.ceil(min(now + lifetime, issuer.expiry))
        return cls(now, math.ceil(now), expiry, issuer.anchor_id, issuer.root_ids, speaks_in)

    def may_be_valid(self, times: Times) -> bool:
        """Goes by both clocks, so a step neither drops an entry nor leaves one from the future."""
        return any(self.issued - _LARGEST_SKEW < now < self.expiry for now in times)


_StoredLeaf = tuple[float, float, float, str, frozenset[str], int | None]


class RevocationCount(NamedTuple):
    """The newest revocation list's serial and size, so that a lost list is noticed."""

    serial: int = 0
    identities: int = 0


class _Stored(Record):
    leaves: list[tuple[WorkloadInstance, _StoredLeaf]]
    generation: int
    answered: list[WorkloadInstance]
    # By position in `leaves`. They are apart, so that a release without them can read the rest.
    tokens: dict[int, TokenUse] | None = None
    revocations: RevocationCount = RevocationCount()
    steady_time: float = 0  # as of this write

    def __post_init__(self) -> None:
        for identity in {workload.identity for workload, _ in self.leaves}:
            SpiffeId.parse(identity)


class Entries:
    """The ledger's contents: certificates, and acknowledgements of the trust bundle."""

    def __init__(self) -> None:
        self.leaves: dict[WorkloadInstance, Leaf] = {}
        self.generation = 0
        self.answered: set[WorkloadInstance] = set()  # that generation's bundle
        self.revocations = RevocationCount()
        self.steady_time = 0.0

    @property
    def is_empty(self) -> bool:
        return not (self.leaves or self.answered or self.revocations.serial)

    def note_leaf(self, workload: WorkloadInstance, leaf: Leaf) -> None:
        last = self.leaves.get(workload, leaf)
        if last.issued <= leaf.issued:
            is_alike = (last.anchor, last.roots) == (leaf.anchor, leaf.roots)
            since = min(last.since, leaf.since) if is_alike else leaf.since
            self.leaves[workload] = Leaf(leaf.issued, since, *leaf[2:])

    def note_answers(self, generation: int, *workloads: WorkloadInstance) -> None:
        if generation > self.generation:
            self.generation, self.answered = generation, set()
        if generation == self.generation:
            self.answered.update(workloads)

    def has_answered(self, workload: WorkloadInstance, generation: int) -> bool:
        return generation == self.generation and workload in self.answered

    def merge(self, other: "Entries") -> None:
        for workload, leaf in other.leaves.items():
            self.note_leaf(workload, leaf)
        self.note_answers(other.generation, *other.answered)
        self.revocations = max(self.revocations, other.revocations)

    def largest_identity(self) -> list[str]:
        """The identity whose instances take the most room, if any has some."""
        room = Counter[str]()
        for workload in (*self.leaves, *self.answered):
            if not workload.pod and workload.instance != MANY:
                room[workload.identity] += len(workload.instance)
        return [identity for identity, _ in room.most_common(1)]

    def fold(self, identity: str) -> None:
        """Leave one entry for all its instances."""
        workloads = {x for x in (*self.leaves, *self.answered) if x[:2] == (identity, "")}
        self.answered -= workloads
        if leaves := [
            self.leaves.pop(workload) for workload in workloads if workload in self.leaves
        ]:
            self.leaves[WorkloadInstance(identity, "", MANY)] = _for_many(*leaves)


class Ledger:
    """This replica's copy of the shared record of certificates, with its own unsaved entries."""

    def __init__(
        self,
        document: SharedDocument,
        is_live: Callable[[WorkloadInstance, Leaf], bool],
        clock: SteadyClock | None = None,
        first_time: Callable[[], Awaitable[float]] | None = None,
    ) -> None:
        """It sets `clock` from the stored time, or from `first_time` if none is stored."""
        self._clock, self._first_time = clock, first_time
        self.known = Entries()
        self.is_live = is_live
        self._document = document
        self._unsaved = Entries()
        self._to_fold: list[str] = []  # so that the next sync fits
        self._moves = self._saved_moves = 0  # counts of certificates under another root than before
        self._syncing = asyncio.Lock()  # or one sync would leave out what another is saving

    @property
    def has_news(self) -> bool:
        return not self._unsaved.is_empty

    @property
    def has_unsaved_moves(self) -> bool:
        return self._saved_moves != self._moves

    def note_leaf(self, workload: WorkloadInstance, leaf: Leaf) -> None:
        self._moves += self.known.leaves.get(workload, leaf).anchor != leaf.anchor
        if len(self.known.leaves) >= MOST_ENTRIES and workload not in self.known.leaves:
            workload = WorkloadInstance(workload.identity, "", MANY)
            leaf = _for_many(leaf, self.known.leaves.get(workload, leaf))
        for entries in (self.known, self._unsaved):
            if (last := entries.leaves.get(workload)) and last.issued > leaf.issued + _LARGEST_SKEW:
                del entries.leaves[workload]  # it was signed under a wrong clock
            entries.note_leaf(workload, leaf)

    def note_answer(self, workload: WorkloadInstance, generation: int) -> None:
        for entries in (self.known, self._unsaved):
            entries.note_answers(generation, workload)

    def note_revocations(self, count: RevocationCount) -> None:
        if count > self.known.revocations:
            self.known.revocations = self._unsaved.revocations = count

    async def sync(self) -> None:
        """Afterwards the document has all that was noted before, and `known` has all of it."""
        async with self._syncing:
            moves = self._moves
            await self._resume_clock()
            await self._merge()
            self._saved_moves = moves

    async def _resume_clock(self) -> None:
        if not (self._clock and self._first_time) or self._clock.is_set:
            return
        with suppress(MeshpassError):  # the next sync tries again
            stored = _decode(await read_document(self._document), self._document.origin)
            # An earlier release stores no time, but its last certificate has one.
            signed = max((leaf.issued for leaf in stored.leaves.values()), default=0)
            self._clock.resume_from(stored.steady_time or signed or await self._first_time())

    def _live(self, entries: Entries) -> dict[WorkloadInstance, Leaf]:
        return {key: leaf for key, leaf in entries.leaves.items() if self.is_live(key, leaf)}

    async def _merge(self) -> None:
        news, self._unsaved, shared = self._unsaved, Entries(), self.known

        def merged(content: Content) -> Content:
            nonlocal shared
            shared = _decode(content, self._document.origin)
            shared.leaves = self._live(shared)  # or an entry from the future would hide the news
            shared.merge(news)
            shared.leaves = self._live(shared)
            for identity in self._to_fold:
                shared.fold(identity)
            stored_time = shared.steady_time
            if self._clock and self._clock.is_set:
                shared.steady_time = self._clock.read().steady
            is_current = abs(shared.steady_time - stored_time) < _TIME_KEPT_WITHIN
            return None if news.is_empty and is_current else _encode(shared)

        try:
            await self._document.update(merged)
        except BaseException as error:
            self._unsaved.merge(news)
            if isinstance(error, TooLargeError):
                # An instance is a workload's own word, so one identity can make up any number.
                self._to_fold += shared.largest_identity()
            if isinstance(error, MeshpassError):
                self._adopt(shared)  # what was read counts even if nothing can be written
            raise
        self._to_fold = []
        self._adopt(shared)

    def _adopt(self, shared: Entries) -> None:
        shared.merge(self._unsaved)
        self.known = shared


def _for_many(*leaves: Leaf) -> Leaf:
    """Nobody can answer for these, so a rotation waits for the last of them, or is forced."""
    newest = max(leaves, key=lambda leaf: leaf.issued)
    return newest._replace(expiry=max(leaf.expiry for leaf in leaves), speaks_in=0)


def _encode(entries: Entries) -> bytes:
    leaves = sorted(entries.leaves.items())
    record = _Stored(
        [(workload, leaf[:-1]) for workload, leaf in leaves],
        entries.generation,
        sorted(entries.answered),
        {position: leaf.token for position, (_, leaf) in enumerate(leaves) if leaf.token},
        entries.revocations,
        entries.steady_time,
        version=_VERSION,
    )
    return msgspec.json.encode(record)


def _decode(content: Content, origin: str) -> Entries:
    entries = Entries()
    if content is not None:
        stored = decode_record(content, _Stored, [_VERSION], origin)
        for position, (workload, fields) in enumerate(stored.leaves):
            if stored.tokens is not None:
                token = stored.tokens.get(position)
            else:  # an earlier release wrote it, and any workload with no pod may depend on one
                token = None if workload.pod else TokenUse(epoch=0)
            entries.leaves[workload] = Leaf(*fields, token)
        entries.note_answers(stored.generation, *stored.answered)
        entries.revocations, entries.steady_time = stored.revocations, stored.steady_time
    return entries
