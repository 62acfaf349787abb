"""Turns the registry's changes into snapshots, and wakes the streams that each one concerns."""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Set
from contextlib import contextmanager
from typing import NoReturn, Protocol
from weakref import WeakValueDictionary

from meshpass._internal.logs import get_logger
from meshpass._internal.pacing import Steps, paced, take_turn
from meshpass._internal.revoked import Revoked
from meshpass._internal.watched import Watched
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import EMPTY, Table, table_of
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.revocation.revocation_list import Account, RevocationList
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.credentials.controller import Credentials
from meshpass_istiod.model.catalog import Changes
from meshpass_istiod.model.index import Index
from meshpass_istiod.model.instances import may_concern
from meshpass_istiod.model.services import Workload
from meshpass_istiod.sources.registry import Registry
from meshpass_istiod.translate.gateway_api.decisions import differs_in_gateway_routes_alone
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.on_demand.service_change import ServiceChange
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.view import OutboundView
from meshpass_istiod.translate.patches.findings import unmatched_patches
from meshpass_istiod.translate.patches.selection import envoy_filters_in
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.generators.tls.server_identities import spiffe_ids
from meshpass_istiod.xds.generators.trust_bundle import root_bundle
from meshpass_istiod.xds.server import metrics
from meshpass_istiod.xds.server.catching_up import CatchingUp
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys
from meshpass_istiod.xds.server.jwks_gate import JwksGate
from meshpass_istiod.xds.server.patch_trials import AcceptedFilters
from meshpass_istiod.xds.server.scope_copies import ScopeCopies

log = get_logger("config")

_LOSSES_DELAY_SECONDS = 1
_PATCH_FAULTS = (Code.PATCH_REJECTED, Code.PATCH_UNANCHORED)  # each stream logs its own
_MOST_PREPARATIONS = 3  # or a proxy would never be served while snapshots keep coming


class Served(Protocol):
    """What a proxy's configuration was last made from."""

    @property
    def snapshot(self) -> Snapshot: ...

    @property
    def workload(self) -> Workload: ...

    @property
    def view(self) -> View: ...

    @property
    def has_record(self) -> bool: ...


class Subscriber(Hashable, Protocol):
    """A stream that the publisher wakes when its configuration may have changed."""

    @property
    def node(self) -> ProxyNode: ...

    @property
    def served(self) -> Served | None: ...

    def due_workload(self) -> Workload | None:
        """Returns the workload that its next view is for, or None if it must wait for its Pod."""

    def uses(self, hosts: Set[str], ports: Set[int]) -> bool:
        """Says whether it has loaded one of these services, or a listener on one of these ports."""

    def may_notice(self, change: ServiceChange) -> bool:
        """Says whether it has asked for a name or a port of these services, or serves one."""

    def look_again(self, type_url: str | None, *, at_workload: bool = False) -> None:
        """Rechecks one type, or with None no particular one. A new snapshot concerns them all."""


class Publisher:
    """Holds the current snapshot and trust bundle, and rebuilds them as their inputs change."""

    def __init__(
        self,
        registry: Registry,
        mesh: Watched[MeshConfig],
        roots: Watched[MeshRoots],
        revoked: Watched[RevocationList | None],
        keys: IssuerKeys,
        credentials: Credentials,
        make_rules: Callable[..., Rules],
        serial_secrets: Callable[[], list[bytes]] = list,
    ) -> None:
        self.serial_secrets = serial_secrets
        self.registry = registry
        self.credentials = credentials
        self.snapshot: Snapshot | None = None
        self.root_bundle: Table = EMPTY
        self.roots = MeshRoots()  # that `root_bundle` has
        self.revoked: frozenset[Account] = frozenset()
        self.trust_domain = mesh.value.trust_domain
        self.copies = ScopeCopies(self.until_settled)
        self.accepted_filters = AcceptedFilters()
        self._mesh = mesh
        self._roots = roots
        self._revoked = revoked
        self._keys = keys
        self._policies = JwksGate(keys, registry.changed.set)
        self._make_rules = make_rules
        self._bundled: tuple[object, ...] = ()
        self._listed: RevocationList | None = None  # that `revoked` has
        self._subscribers: set[Subscriber] = set()
        self._catching_up: CatchingUp[Subscriber] = CatchingUp(lambda item: item.look_again(None))
        self._by_namespace: Index[str, Subscriber] = Index()
        self._is_settled = asyncio.Event()  # the catalog and the snapshot agree
        self._is_settled.set()
        self._preparing = asyncio.Lock()
        self._preparing_inbound: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._logged_losses: set[Diagnostic] = set()
        self._losses_timer: asyncio.TimerHandle | None = None

    @contextmanager
    def subscribed(self, subscriber: Subscriber) -> Iterator[None]:
        self._subscribers.add(subscriber)
        self._by_namespace.file(subscriber, [subscriber.node.claims.identity.namespace])
        try:
            yield
        finally:
            self._by_namespace.file(subscriber, [])
            self._subscribers.remove(subscriber)
            self._catching_up.discard(subscriber)

    @property
    def subscribers(self) -> Set[Subscriber]:
        return self._subscribers

    async def until_settled(self, *, is_push: bool = False) -> None:
        """Returns when it is this task's turn, and no change is half taken in."""
        await take_turn(is_push=is_push)
        while not self._is_settled.is_set():
            await self._is_settled.wait()
            await take_turn(is_push=is_push)

    async def prepare_view(self, subscriber: Subscriber, *, is_push: bool) -> object:
        """Returns when the proxy's view can be built without stalling the event loop.

        The caller must build it before it awaits anything else, and hold the result until then.
        """
        await self.until_settled(is_push=is_push)
        last, prepared = subscriber.served, None
        if last and last.snapshot is self.snapshot and last.workload == subscriber.due_workload():
            return None
        for _ in range(_MOST_PREPARATIONS):
            async with self._preparing:  # one at a time, as proxies share most of the work
                snapshot, workload = self.snapshot, subscriber.due_workload()
                outbound = None
                if snapshot and workload:
                    steps = snapshot.preparing_outbound(subscriber.node, workload)
                    outbound = await paced(steps, has_turn=True)
            if snapshot and outbound:
                # Only proxies with the same policies and servers wait for each other here.
                inputs = outbound.policy, outbound.gateway_key
                line = self._preparing_inbound.setdefault(inputs, asyncio.Lock())
                async with line:
                    prepared = await paced(snapshot.preparing_inbound(outbound), has_turn=True)
            await self.until_settled(is_push=is_push)
            if snapshot is self.snapshot and workload == subscriber.due_workload():
                break
        return prepared

    async def run(self) -> NoReturn:
        """Publishes with no debounce timer: changes merge while the last one is being sent."""
        changed = self.registry.changed
        with (
            self._mesh.waking(changed),
            self._roots.waking(changed),
            self._keys.held.waking(changed),
            self._revoked.waking(changed),
        ):
            while True:
                await take_turn()
                changed.clear()
                self._publish_roots()
                if (revoked := self._revoked.value) is not None:
                    self._publish_revocations(revoked)
                    self._is_settled.clear()
                    await paced(self._publish_model())
                    self._is_settled.set()
                await asyncio.sleep(0)
                await changed.wait()

    def _publish_roots(self) -> None:
        roots, mesh = self._roots.value, self._mesh.value
        listed = self._revoked.value
        inputs = (roots, mesh.ca_certificates, mesh.trust_domains, listed)
        if roots.trusted and self._bundled != inputs:
            self._bundled, self.roots = inputs, roots
            revoked = None
            if listed:
                # An id that was revoked under an alias stays so when the mesh drops that alias.
                names = spiffe_ids(listed.accounts, mesh.trust_domains).union(listed.revoked)
                revoked = Revoked(names, listed.serial)
            self.root_bundle = table_of([root_bundle(roots, mesh.extra_roots, revoked)])
            for subscriber in self._subscribers:
                subscriber.look_again(type_urls.ROOT_BUNDLE)

    def _publish_revocations(self, listed: RevocationList) -> None:
        last, self._listed = self._listed, listed
        if listed is not last and (accounts := listed.accounts) != self.revoked:
            self.revoked = accounts
            self.registry.catalog.put_revoked(accounts)
            for subscriber in self._subscribers:
                subscriber.look_again(type_urls.ROOT_BUNDLE)  # which wakes every stream

    def _publish_model(self) -> Steps[None]:
        mesh, last = self._mesh.value, self.snapshot
        changes = yield from self.registry.refresh()
        if (config := self.registry.rules) is None:
            return
        if (access := self._policies.current(self.registry.policies, mesh, self.revoked)) is None:
            return
        if last and access.config is not self.registry.policies:
            # They are waiting for keys, and may make up for a rule that was loosened with them.
            config, mesh = last.rules.config, last.rules.mesh
        last = self._with_gateway_routes(last, config) if last else None
        catalog, cause, concerned = self.registry.catalog, "config", self._subscribers
        is_current = last and last.rules.config is config and last.rules.mesh is mesh
        if not (last and is_current and last.rules.revoked is self.revoked):
            make_rules = last.rules.updated if last else self._make_rules
            yield
            rules = make_rules(config, mesh, revoked=self.revoked)
            self.snapshot = Snapshot(rules, access, catalog)
            for warning in sorted(
                {*rules.warnings}.difference(last.rules.warnings if last else ()), key=str
            ):
                log.warning("%s", warning)
        elif changes.services or (
            (views := (yield from last.moving_members(changes.members, changes.ports))) is None
        ):
            cause = "service"
            self.snapshot = Snapshot(last.rules, access, catalog)
            concerned = self._first_to_hear(self.snapshot, last, changes)
        else:
            assignments = yield from last.moving_endpoints(changes.endpoints)
            if views or access is not last.access:
                self.snapshot = last.with_access(access)
            if access is last.access:
                if any(changes):
                    self._wake("endpoint", self._concerned_by(changes, views, assignments), changes)
                return
        self.accepted_filters.forget_deleted(envoy_filters_in(access))
        self._wake(cause, concerned, changes)

    def _with_gateway_routes(self, last: Snapshot, config: Config) -> Snapshot:
        """Takes in a change of nothing but Gateways' routes, which wakes no sidecar."""
        old = last.rules.config
        if old is config or not differs_in_gateway_routes_alone(old, config):
            return last
        self.snapshot = last.with_gateway_routes(config)
        self._wake("config", {x for x in self._subscribers if x.node.is_gateway}, Changes())
        return self.snapshot

    def _first_to_hear(
        self, snapshot: Snapshot, last: Snapshot, changes: Changes
    ) -> set[Subscriber]:
        """Returns whom a change of services concerns. The other proxies on demand look later."""
        if not (changes.services and snapshot.access is last.access):
            return self._subscribers
        later = {x for x in self._subscribers if x.node.is_on_demand and not x.node.is_gateway}
        if later:
            change = snapshot.change_since(last)
            later -= self._concerned_by(changes, set(), set())
            later = {item for item in later if not item.may_notice(change)}
            is_urgent = changes.forgets_lookups or not change.is_contained()
            self._catching_up.add(later, is_urgent=is_urgent)
        return self._subscribers - later

    def _concerned_by(
        self, changes: Changes, views: Set[OutboundView], assignments: Set[Assignments]
    ) -> set[Subscriber]:
        found = {
            item
            for namespace in {workload.namespace for workload in changes.workloads}
            for item in self._by_namespace[namespace]
            if may_concern(changes.workloads, item.node.claims)
        }
        hosts = {host for _, host in changes.endpoints | changes.members}
        moved = (self.registry.catalog.services[key] for key in changes.members)
        ports = {*changes.ports, *(port.number for item in moved for port in item.ports)}
        for item in self._subscribers if hosts or ports else ():
            if item.node.is_on_demand:
                if item.uses(hosts, ports):
                    found.add(item)
            elif (view := item.served.view if item.served else None) and (
                view.outbound in views or view.assignments in assignments
            ):
                found.add(item)
        return found

    def _wake(self, cause: str, subscribers: Set[Subscriber], changes: Changes) -> None:
        self._log_losses_soon()
        self.copies.note_change()
        metrics.SERVICES.set(len(self.registry.catalog.services))
        metrics.UPDATES.add(cause)
        metrics.TRIGGERS.add(cause, amount=len(subscribers))
        type_url = type_urls.ENDPOINTS if changes.endpoints else None
        for subscriber in subscribers:
            subscriber.look_again(type_url, at_workload=bool(changes.workloads))

    def patch_findings(self) -> list[Diagnostic]:
        """Returns the patches that match nothing, and those that fail on a connected proxy."""
        if not (self.snapshot and self.snapshot.envoy_filters.keys):
            return []
        views = [item.served.view for item in self._subscribers if item.served]
        faults = {x: None for view in views for x in view.warnings if x.code in _PATCH_FAULTS}
        return [*faults, *unmatched_patches(views, is_thorough=False)]

    def _log_losses_soon(self) -> None:
        """Finding them reads every service, so it follows the push, once for many snapshots."""
        if not self._losses_timer:
            loop = asyncio.get_running_loop()
            self._losses_timer = loop.call_later(_LOSSES_DELAY_SECONDS, self._log_new_losses)

    def _log_new_losses(self) -> None:
        known, self._losses_timer = self._logged_losses, None
        if snapshot := self.snapshot:
            # A credential's own faults are logged where it is loaded.
            self._logged_losses = {*snapshot.losses, *snapshot.unmet_conditions(lambda _: None)}
            self._logged_losses.update(
                x for x in self.patch_findings() if x.code not in _PATCH_FAULTS
            )
        for loss in sorted(map(str, self._logged_losses - known)):
            log.warning("%s", loss)
