"""Deploys Gateways and writes status, on the replica that holds the Lease."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import first_of
from meshpass_istiod.config.kinds import GATEWAY_API_GROUP, GATEWAY_CLASS, KUBERNETES_GATEWAY
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.classes import Classes, class_kind
from meshpass_istiod.controllers.deployer.deployer import Deployer
from meshpass_istiod.controllers.deployer.deployments import Deployments
from meshpass_istiod.controllers.deployer.objects import Template
from meshpass_istiod.controllers.revisions import Revisions
from meshpass_istiod.controllers.secret_readers import SecretReaders, secret_readers
from meshpass_istiod.controllers.services import Services
from meshpass_istiod.controllers.status.ingresses import IngressStatuses
from meshpass_istiod.controllers.status.listener_sets import OrphanedListenerSets
from meshpass_istiod.controllers.status.statuses import Statuses
from meshpass_istiod.controllers.status.writer import StatusWriter
from meshpass_istiod.credentials.check import NOBODY
from meshpass_istiod.credentials.controller import Reading
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Name
from meshpass_istiod.sources.cluster_source import ClusterSource
from meshpass_istiod.translate.gateway_api.backend_tls_outcomes import (
    policy_credential_names,
    policy_outcomes,
)
from meshpass_istiod.translate.snapshot import Snapshot
from meshpass_istiod.xds.server.publisher import Publisher

# Status waits so long, which lets the push go first and merges a burst of changes.
_DELAY_SECONDS = 0.1
_REST_FACTOR = 10  # times as long as the last look took, as a look reads every route
_CREDENTIAL_SECONDS = 2  # that status waits for a first look at a Secret


async def until_needed(source: ClusterSource, publisher: Publisher) -> None:
    """Returns once the cluster has anything for the controller, which otherwise does not start."""
    changed, version = asyncio.Event(), publisher.registry.version
    with version.waking(changed):
        while True:
            changed.clear()
            await publisher.until_settled()
            has_ingresses = publisher.snapshot and publisher.snapshot.rules.ingresses.served
            if version.value and (class_kind(source) or has_ingresses):
                return
            await changed.wait()


class GatewayController:
    """Reads the snapshot that proxies are served from, so status never runs ahead of them."""

    def __init__(
        self,
        cluster: Cluster,
        publisher: Publisher,
        template: Callable[[], Template],
        revision: str | None,
        resolve_tag: Callable[[str], str],
        domain: str,
        may_write: Callable[[], bool],
    ) -> None:
        assert publisher.registry.cluster
        self._source = source = publisher.registry.cluster
        self._publisher = publisher
        self._wake, self._decided = asyncio.Event(), asyncio.Event()
        self._seen: tuple[Snapshot, int] | None = None
        self._gateway_namespaces: set[str] = set()
        self._unread_since: dict[Reading, float] = {}
        self._revisions = Revisions(revision, resolve_tag, source.stored, cluster.namespaces)
        self._services = Services(cluster, self.look_again)
        self._ingresses = IngressStatuses(cluster, self._services)
        self._listener_sets = OrphanedListenerSets()
        self._classes = Classes(cluster, source, may_write)
        self._writer = StatusWriter(cluster.api, source.stored, may_write)
        self._deployer = Deployer(cluster.api, self._services, may_write, self.look_again)
        self._deployments = Deployments(
            self._deployer, self._services, cluster.namespaces, template, domain, self.look_again
        )
        source.stored.on_change(lambda _: self._wake.set())
        cluster.namespaces.on_change(lambda _: self.look_again())
        cluster.pods.on_change(self._note_pod)

    def look_again(self) -> None:
        self._seen = None
        self._wake.set()

    async def run(self) -> None:
        """Runs for one term as the leader. No write is made from an earlier term's decisions."""
        self._services.informer.synced.clear()
        try:
            await first_of(self._services.informer.run(), self._lead())
        finally:
            self._publisher.credentials.follow(self.look_again, frozenset())

    async def _lead(self) -> None:
        await self._services.informer.synced.wait()
        self._seen = None
        self._decided.clear()
        await first_of(self._follow(), self._classes.run(), self._write())

    async def _write(self) -> None:
        await self._decided.wait()
        await first_of(self._deployer.run(), self._writer.run())

    async def _follow(self) -> NoReturn:
        with self._publisher.registry.version.waking(self._wake):
            seconds = 0.0
            while True:
                await asyncio.sleep(max(_DELAY_SECONDS, seconds * _REST_FACTOR))
                seconds = await self._look()
                await self._wake.wait()

    def _note_pod(self, name: Name) -> None:
        if name[0] in self._gateway_namespaces:
            self.look_again()

    async def _look(self) -> float:
        """Returns how much CPU time it took."""
        await self._publisher.until_settled()
        self._wake.clear()
        began, snapshot = time.thread_time(), self._publisher.snapshot
        self._classes.create_missing()
        # Rules are held back while a policy waits for its keys.
        if not snapshot or snapshot.rules.config is not self._publisher.registry.rules:
            return 0
        if self._seen != (current := (snapshot, self._source.stored.version)):
            self._seen = current
            api, domain = snapshot.rules.gateway_api, self._publisher.trust_domain
            readers = secret_readers(api.gateways.values(), self._services, domain)
            granted = api.credential_names | policy_credential_names(snapshot.rules)
            if self._has_read({(NOBODY, name) for name in granted}.union(*readers.values())):
                self._decide(snapshot, readers)
                self._decided.set()
        return time.thread_time() - began

    def _has_read(self, readings: set[Reading]) -> bool:
        """Is False for a moment after a new Secret is named, so as not to call it missing."""
        credentials = self._publisher.credentials
        credentials.follow(self.look_again, readings)
        now, loop = time.monotonic(), asyncio.get_running_loop()
        unread = [(x, name) for x, name in readings if credentials.fault_of(name, x) is None]
        self._unread_since = {item: self._unread_since.get(item, now) for item in unread}
        if (seconds := min(self._unread_since.values(), default=0) + _CREDENTIAL_SECONDS - now) > 0:
            loop.call_later(seconds, self.look_again)
            return False
        return True

    def _fault_of(self, reader: SpiffeId, name: str) -> str:
        fault = self._publisher.credentials.fault_of(name, reader)
        return "istiod has not read it yet" if fault is None else fault

    def _decide(self, snapshot: Snapshot, readers: SecretReaders) -> None:
        def reader_fault(gateway: Key, name: str) -> str:
            faults = (self._fault_of(*item) for item in readers.get((gateway, name), ()))
            return next(filter(None, faults), "")

        credential_fault = partial(self._fault_of, NOBODY)
        outcomes = snapshot.gateway_outcomes(credential_fault, reader_fault)
        policies = policy_outcomes(snapshot.rules, snapshot.find_service, credential_fault)
        registry, stored = self._publisher.registry, self._source.stored.items
        own = {
            key: item
            for key, item in stored.items()
            if key.kind == KUBERNETES_GATEWAY.name
            and not (item.is_terminating or self._source.is_pending(key))
            and self._revisions.owns(key)
        }
        served = {
            key: gateway
            for key, gateway in snapshot.rules.gateway_api.gateways.items()
            if key in own and GATEWAY_CLASS.key("", gateway.class_name) in outcomes.classes
        }
        self._gateway_namespaces = {key.namespace for key in served}
        if snapshot.rules.ingresses.served:  # Istio's istiod may come or go there
            self._gateway_namespaces.add(snapshot.rules.mesh.root_namespace)
        statuses = Statuses(
            outcomes,
            self._deployments.update(own, served),
            self._revisions,
            {item.key: item for item in policies},
            self._ingresses.update(snapshot.rules, stored),
            self._listener_sets.update(
                filter(self._revisions.owns, outcomes.listener_sets), stored
            ),
        )
        for key, item in stored.items():
            if self._source.is_pending(key):
                self.look_again()  # the snapshot has an older spec
            elif key.group == GATEWAY_API_GROUP and not self._source.serves_gateway_api:
                continue
            elif registry.is_in_files(key) or (key.namespace and not registry.is_discovered(key)):
                self._writer.want(key, None)
            else:
                self._writer.want(key, statuses.of(key, item))
