"""Carries out orders, and moves a rotation from step to step.

Each move is one atomic write, made only if the keyring is still as it was seen. So a crash loses
nothing, and two drivers at once do no harm.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import NoReturn

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass_istiod.ca.keys.hsm.messages import HsmError
from meshpass_istiod.ca.keys.issuer import Issuer, RootMaker
from meshpass_istiod.ca.keys.keyring import Keyring, Step, fraction_left
from meshpass_istiod.ca.keys.keys import KeyringSource
from meshpass_istiod.ca.rotation.key_changes import KeyChanges
from meshpass_istiod.ca.rotation.neighbours import Neighbours
from meshpass_istiod.ca.rotation.orders import MOST_REMEMBERED, NO_ORDER, Order
from meshpass_istiod.ca.rotation.progress import Progress, advanced
from meshpass_istiod.ca.steady_clock import CATCH_UP_RATE, SteadyClock
from meshpass_istiod.storage.documents import Content, SharedDocument

log = get_logger("rotation")

_LOOK_SECONDS = 0.2

Reports = Callable[[], Awaitable[list[Progress | None]]]  # of each live replica; its own is last


@dataclass
class Driver:
    """Advances a rotation once every replica reports its step done, and renews an ending root."""

    source: KeyringSource
    orders: SharedDocument
    reports: Reports
    new_root: RootMaker
    renewal_fraction: float  # of a self-signed root's life; with less left, it is replaced
    clock: SteadyClock
    neighbours: Neighbours | None = None
    verify_issuer: Callable[[Issuer], object] = bool  # raises if istiod cannot serve under it
    heard_from: Callable[[], set[str]] = set  # the pods that `reports` last spoke for
    lagging_namespaces: Callable[[], dict[str, str]] = dict  # each with why it cannot be written
    outage: Outage = field(
        default_factory=lambda: Outage(
            log, "cannot drive a rotation", "rotations can be driven", "write", drains=False
        )
    )
    _order: Content | MeshpassError = None
    _unstored: dict[str, str] = field(default_factory=dict)  # outcomes, as in `Progress.orders`
    _silent_pods: set[str] = field(default_factory=set)
    _is_running: bool = False

    def __post_init__(self) -> None:
        self._changes = KeyChanges(self.new_root)
        self._renewals = KeyChanges(self.new_root)

    def with_outcomes(self, progress: Progress | None) -> Progress | None:
        if progress is None:
            return None
        progress = _held_for_hsm(progress, self.source.keyring.value)
        if self._is_running:  # only the leader watches the namespaces' copies
            progress = progress.with_namespaces(self.lagging_namespaces)
        orders = self._unstored | progress.orders
        return msgspec.structs.replace(progress.also_awaiting(self._silent_pods), orders=orders)

    async def run(self) -> NoReturn:
        self._is_running = True
        try:
            with self.outage:
                await first_of(self.orders.follow(self._take), self._drive())
        finally:
            self._silent_pods, self._is_running = set(), False

    def _take(self, order: Content | MeshpassError) -> None:
        self._order = order

    async def _drive(self) -> NoReturn:
        while True:
            try:
                if keyring := self.source.keyring.value:
                    try:
                        await self._move(keyring)
                    except HsmError:  # an order may be the way out of a lost HSM
                        await self._carry_out_order()
                        raise
                    await self._carry_out_order()
                self.outage.clear()
            except MeshpassError as error:
                self.outage.report(error)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _carry_out_order(self) -> None:
        if isinstance(content := self._order, MeshpassError):
            raise content
        order = Order.parse(content, self.orders.origin)
        if order.id and order.id not in self._unstored:  # the watch may still show that one
            others = await self.neighbours.look() if self.neighbours else ()
            unstored: dict[str, str] = {}
            seen = await self._stored_keyring()

            def carried_out(new_root: Callable[[], Issuer]) -> Keyring:
                return order.carried_out(seen, new_root, now, others, self.verify_issuer)

            now = self.clock.read().wall
            after = await self._changes.work_out(seen, (order.id, others), carried_out, order.key)
            if others and replace(after, orders=seen.orders) == seen:
                # The Secret may be Istio's, so a mere refusal leaves it alone.
                unstored[order.id] = dict(after.orders)[order.id]
            elif not await self._store(after, seen, self._changes):
                return
            await self.orders.update(lambda now: NO_ORDER.encode() if now == content else None)
            self._unstored = dict([*self._unstored.items(), *unstored.items()][-MOST_REMEMBERED:])

    async def _move(self, seen: Keyring) -> None:
        if seen.step is not Step.DONE:
            reports, outgoing = await self._gather(seen), seen.outgoing or seen.signer
            is_sure = self._is_sure_of_time(outgoing)
            moved = advanced(seen, reports, self.clock.read().wall, is_sure=is_sure)
            may_wait = moved is not seen and seen.rotation.waits_for_neighbours
            if may_wait and await self._is_shared():
                return
        elif self._is_due(seen) and not await self._is_shared():
            if await self._stored_keyring() != seen:
                return
            now = self.clock.read().wall
            moved = await self._renewals.work_out(seen, None, lambda new: seen.begin(new(), now))
            log.warning("the root expires soon, and is being replaced")
        else:
            return
        if moved is not seen:
            # Only a renewal has made a key, which a lost race leaves unused.
            await self._store(moved, seen, self._renewals if seen.step is Step.DONE else None)
            if names := set(moved.rotation.left_behind) - set(seen.rotation.left_behind):
                log.warning("the rotation goes on without %s", ", ".join(sorted(names)))

    async def _stored_keyring(self) -> Keyring:
        """Reads it afresh, as the watch may be behind."""
        found: list[Keyring] = []

        def look(keyring: Keyring) -> Keyring:
            found.append(keyring)
            return keyring

        await self.source.change(look)
        return found[-1]

    async def _store(self, moved: Keyring, seen: Keyring, changes: KeyChanges | None) -> bool:
        """Returns whether the stored keyring was still `seen`, and so has been replaced."""
        numbered, found = moved.numbered_at(self.clock.ordering_time(), seen), seen

        def swap(keyring: Keyring) -> Keyring:
            nonlocal found
            found = keyring
            return numbered if keyring == seen else keyring

        await self.source.change(swap)
        if changes and found != seen:
            await changes.lost_to(found)
        return found == seen

    async def _gather(self, seen: Keyring) -> list[Progress | None]:
        """Collects the replicas' progress. A silent one counts as long as its Pod is ready."""
        *others, own = await self.reports()
        if self.neighbours:
            self._silent_pods = self.neighbours.ready_replicas() - self.heard_from()
        own = own and _held_for_hsm(own, seen).with_namespaces(self.lagging_namespaces)
        return [*others, own and own.also_awaiting(self._silent_pods)]

    async def _is_shared(self) -> bool:
        """Whether another control plane shares the root. A no is checked afresh."""
        return bool(self.neighbours and (self.neighbours.found or await self.neighbours.look()))

    def is_ending(self, keyring: Keyring) -> bool:
        # After an abort the operator has until half of the rest is gone.
        fraction = self.renewal_fraction / (2 if keyring.rotation.is_aborted else 1)
        signer = keyring.signer
        return (
            not signer.is_supplied and 0 < fraction_left(signer, self.clock.read().wall) < fraction
        )

    def why_waiting(self, keyring: Keyring) -> str | None:
        """Says what the time keeps istiod from doing, if anything."""
        if held := keyring.why_held(self.clock.read().wall):
            return f"{held}. Check istiod's clock, or run 'meshpass ca rotate --abort'."
        is_put_off = keyring.step is Step.DONE and self.is_ending(keyring)
        if is_put_off and not self._is_sure_of_time(keyring.signer):
            return (
                "the root is due for rotation only by a clock that has jumped ahead, so istiod "
                "waits. Check the clock. If it is right, run 'meshpass ca rotate'."
            )
        return None

    def _is_due(self, keyring: Keyring) -> bool:
        return self._is_sure_of_time(keyring.signer) and self.is_ending(keyring)

    def _is_sure_of_time(self, issuer: Issuer) -> bool:
        """After a very long stop, the root could end before steady time has caught up."""
        times = self.clock.read()
        has_lasted = (
            0 < issuer.expiry - times.wall < self.clock.seconds_without_step() * CATCH_UP_RATE
        )
        return self.clock.is_set and (times.agree or has_lasted)


def _held_for_hsm(progress: Progress, keyring: Keyring | None) -> Progress:
    """Not even force ends a step while a replica cannot sign with the rotation's new key."""
    key = keyring.target.hsm_key if keyring and keyring.other else None
    if key and (key.last_use.at is None or key.last_use.failure):
        return msgspec.structs.replace(progress, is_settled=False)
    return progress
