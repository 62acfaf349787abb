"""Turns the registry's changes into snapshots, and wakes the streams that each one concerns."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, Protocol

from meshpass._internal.logs import get_logger
from meshpass._internal.revoked import Revoked
from meshpass._internal.watched import Watched
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import EMPTY, Table
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.revocation.revocation_list import Account, RevocationList
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.credentials.controller import Credentials
from meshpass_istiod.sources.registry import Registry
from meshpass_istiod.translate.outbound.view import table_of
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from meshpass_istiod.xds.generators.tls.server_identities import spiffe_ids
from meshpass_istiod.xds.generators.trust_bundle import root_bundle
from meshpass_istiod.xds.server import metrics
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys
from meshpass_istiod.xds.server.jwks_gate import JwksGate
from meshpass_istiod.xds.server.push_slots import SLOTS

log = get_logger("config")

_LOSSES_DELAY_SECONDS = 1


class Subscriber(Protocol):
    """A stream that the publisher wakes when its configuration may have changed."""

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
    ) -> None:
        self.registry = registry
        self.credentials = credentials
        self.snapshot: Snapshot | None = None
        self.root_bundle: Table = EMPTY
        self.roots = MeshRoots()  # that `root_bundle` has
        self.revoked: frozenset[Account] = frozenset()
        self.trust_domain = mesh.value.trust_domain
        self.slots = asyncio.Semaphore(SLOTS)
        self._mesh = mesh
        self._roots = roots
        self._revoked = revoked
        self._keys = keys
        self._policies = JwksGate(keys, registry.changed.set)
        self._make_rules = make_rules
        self._bundled: tuple[object, ...] = ()
        self._listed: RevocationList | None = None  # that `revoked` has
        self._subscribers: set[Subscriber] = set()
        self._logged_losses: set[Diagnostic] = set()
        self._losses_timer: asyncio.TimerHandle | None = None

    @contextmanager
    def subscribed(self, subscriber: Subscriber) -> Iterator[None]:
        self._subscribers.add(subscriber)
        try:
            yield
        finally:
            self._subscribers.remove(subscriber)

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
                changed.clear()
                self._publish_roots()
                if (revoked := self._revoked.value) is not None:
                    self._publish_revocations(revoked)
                    self._publish_model()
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

    def _publish_model(self) -> None:
        changes, mesh, last = self.registry.refresh(), self._mesh.value, self.snapshot
        if (config := self.registry.rules) is None:
            return
        if (access := self._policies.current(self.registry.policies, mesh, self.revoked)) is None:
            return
        if last and access.config is not self.registry.policies:
            # They are waiting for keys, and may make up for a rule that was loosened with them.
            config, mesh = last.rules.config, last.rules.mesh
        catalog, cause = self.registry.catalog, "config"
        is_current = last and last.rules.config is config and last.rules.mesh is mesh
        if not (last and is_current and last.rules.revoked is self.revoked):
            make_rules = last.rules.updated if last else self._make_rules
            rules = make_rules(config, mesh, revoked=self.revoked)
            self.snapshot = Snapshot(rules, access, catalog)
            for warning in sorted(
                {*rules.warnings}.difference(last.rules.warnings if last else ()), key=str
            ):
                log.warning("%s", warning)
        elif changes.services:
            cause = "service"
            self.snapshot = Snapshot(last.rules, access, catalog)
        elif access is not last.access:
            last.move_endpoints(changes.endpoints)
            self.snapshot = last.with_access(access)
        elif changes.endpoints or changes.workloads:
            cause = "endpoint"
            last.move_endpoints(changes.endpoints)
        else:
            return
        self._log_losses_soon()
        metrics.SERVICES.set(len(self.registry.catalog.services))
        metrics.UPDATES.add(cause)
        metrics.TRIGGERS.add(cause, amount=len(self._subscribers))
        for subscriber in self._subscribers:
            subscriber.look_again(
                type_urls.ENDPOINTS if changes.endpoints else None, at_workload=changes.workloads
            )

    def _log_losses_soon(self) -> None:
        """Finding them reads every service, so it follows the push, once for many snapshots."""
        if not self._losses_timer:
            loop = asyncio.get_running_loop()
            self._losses_timer = loop.call_later(_LOSSES_DELAY_SECONDS, self._log_new_losses)

    def _log_new_losses(self) -> None:
        known, self._losses_timer = self._logged_losses, None
        self._logged_losses = set(self.snapshot.losses if self.snapshot else ())
        for loss in sorted(map(str, self._logged_losses - known)):
            log.warning("%s", loss)
