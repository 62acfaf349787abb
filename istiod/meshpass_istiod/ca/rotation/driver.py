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
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step, fraction_left
from meshpass_istiod.ca.keys.keys import KeyringSource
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
    new_root: Callable[[], Issuer]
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

    def with_outcomes(self, progress: Progress | None) -> Progress | None:
        if progress is None:
            return None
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
                    await self._move(keyring)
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

            def carried_out(keyring: Keyring) -> Keyring:
                now = self.clock.read().wall
                after = order.carried_out(keyring, self.new_root, now, others, self.verify_issuer)
                if others and replace(after, orders=keyring.orders) == keyring:
                    unstored[order.id] = dict(after.orders)[order.id]
                    return keyring  # the Secret may be Istio's, so a mere refusal leaves it alone
                unstored.clear()
                return after.numbered_at(self.clock.ordering_time(), keyring)

            await self.source.change(carried_out)
            await self.orders.update(lambda now: NO_ORDER.encode() if now == content else None)
            self._unstored = dict([*self._unstored.items(), *unstored.items()][-MOST_REMEMBERED:])

    async def _move(self, seen: Keyring) -> None:
        if seen.step is not Step.DONE:
            reports, outgoing = await self._gather(), seen.outgoing or seen.signer
            is_sure = self._is_sure_of_time(outgoing)
            moved = advanced(seen, reports, self.clock.read().wall, is_sure=is_sure)
            may_wait = moved is not seen and seen.rotation.waits_for_neighbours
            if may_wait and await self._is_shared():
                return
        elif self._is_due(seen) and not await self._is_shared():
            log.warning("the root expires soon, and is being replaced")
            moved = seen.begin(self.new_root(), self.clock.read().wall)
        else:
            return
        if moved is not seen:
            moved = moved.numbered_at(self.clock.ordering_time(), seen)
            await self.source.change(lambda keyring: moved if keyring == seen else keyring)
            if names := set(moved.rotation.left_behind) - set(seen.rotation.left_behind):
                log.warning("the rotation goes on without %s", ", ".join(sorted(names)))

    async def _gather(self) -> list[Progress | None]:
        """Collects the replicas' progress. A silent one counts as long as its Pod is ready."""
        *others, own = await self.reports()
        if self.neighbours:
            self._silent_pods = self.neighbours.ready_replicas() - self.heard_from()
        own = own and own.with_namespaces(self.lagging_namespaces)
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
