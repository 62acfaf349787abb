"""One proxy's ADS stream: it takes the requests, and sends each push."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Set
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NamedTuple

import grpc

from meshpass._internal import rpc
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass._internal.xds import open_connections, peer_lookup, type_urls
from meshpass._internal.xds.on_demand.loader import Loader
from meshpass._internal.xds.subscription import Request, Response
from meshpass._internal.xds.table import Table
from meshpass._internal.xds.variants import Variant
from meshpass_istiod.authn.caller import VOIDED, Caller
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.config.common.policies import AccessPolicy
from meshpass_istiod.credentials.credential import withdrawn
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.layers import Layer
from meshpass_istiod.translate.node import NodeError, ProxyNode
from meshpass_istiod.translate.on_demand.service_change import ServiceChange
from meshpass_istiod.translate.snapshot import Snapshot
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.server import compromise, metrics
from meshpass_istiod.xds.server.draining_gateways import DrainingGateways
from meshpass_istiod.xds.server.on_demand import OnDemandDelivery
from meshpass_istiod.xds.server.patch_trials import PatchTrials
from meshpass_istiod.xds.server.peer_answers import PeerAnswers
from meshpass_istiod.xds.server.publisher import Publisher
from meshpass_istiod.xds.server.push_writer import PushWriter
from meshpass_istiod.xds.server.scope_copies import CopySubscription
from meshpass_istiod.xds.server.session import Session

log = get_logger("ads")
_REJECTIONS = LimitedLog(log, "rejections")

_LONGEST_EXPIRY_REPORT = 2000


class _MovedError(Exception):
    """Ends a stream between two responses."""


class ServedConfig(NamedTuple):
    """What a proxy's configuration was last made from."""

    node: ProxyNode
    workload: Workload
    has_record: bool
    snapshot: Snapshot
    view: View


class Stream:
    """Serves one ADS stream.

    `receive` takes each request. Whenever a request or the publisher wakes the stream, it compares
    what the proxy has with the current snapshot, and pushes the difference.
    """

    def __init__(
        self,
        node: ProxyNode,
        variant: Variant,
        publisher: Publisher,
        report_health: Callable[[str | None], None],
        report_roots: Callable[[MeshRoots], None],
        caller: Caller | None = None,  # the plain-text port has none
    ) -> None:
        self.node = node
        self._caller = caller
        self._publisher = publisher
        self._report_health = report_health
        self._report_roots = report_roots
        self._roots_sent: MeshRoots | None = None
        self._session = Session(variant, node.capabilities, str(node))
        self._wake = asyncio.Event()
        self._has_answered = self._has_rejected = False
        self._rejections = metrics.Rejections(str(node))
        self._behind_since: float | None = None
        self.is_proxy = False  # each agent also has a stream for the roots alone
        self._workload: Workload | None = None
        self._workload_is_stale = True
        self._marker = ""
        self._is_moved = False
        self.served: ServedConfig | None = None
        self.subscriptions = self._session.subscriptions
        self.sent_at: dict[str, float] = {}  # by type URL
        self.owed_since: dict[str, float] = {}  # of the types for which an answer is due
        self.roots_held: MeshRoots | None = None
        self.expiry_report = ""  # on the files that only a gateway's agent reads
        self._secrets: frozenset[str] = frozenset()
        self._delivery = OnDemandDelivery(node, variant, self.subscriptions, self._wake.set)
        self.node = node._replace(is_on_demand=self.on_demand is not None)
        self.copy: CopySubscription | None = None
        self._peers = PeerAnswers(variant, publisher, self._wake.set)
        self._on_end = ExitStack()
        self._draining: DrainingGateways | None = None
        if node.is_gateway:
            self._draining = DrainingGateways(self._has_old_routes, partial(self.look_again, None))
            self._on_end.callback(self._draining.close)
        self._trials = PatchTrials(publisher.accepted_filters, node.claims.identity)
        self._has_new_patches = False
        self._may_resume: asyncio.Event | None = None
        self._is_resumed = False

    @property
    def on_demand(self) -> Loader | None:
        """What the proxy has asked for, unless it gets everything."""
        return self._delivery.loader

    @property
    def why_everything(self) -> str:
        return self._delivery.why_everything

    async def run(self, requests: AsyncIterator[Request], writer: PushWriter) -> None:
        send_due = partial(self._send_due, writer)
        with self._publisher.subscribed(self), closing(self._rejections), suppress(_MovedError):
            try:
                await rpc.converse(requests, self.receive, self._wake, send_due)
            finally:
                self._want_secrets(frozenset())
                self._delivery.close()
                self._on_end.close()

    def hold_if_resumed(self, until: asyncio.Event) -> None:
        """A proxy that already has clusters keeps them, and is sent nothing, until that event.

        A new Envoy is not held, as its agent reports no health before it has had an answer.
        """
        self._may_resume = until

    def end(self) -> None:
        """Ends the stream gracefully, so that the proxy reconnects at once and logs no error."""
        self._is_moved = True
        self._wake.set()

    def look_again(self, type_url: str | None, *, at_workload: bool = False) -> None:
        if self.is_proxy or type_url == type_urls.ROOT_BUNDLE:
            self._workload_is_stale |= at_workload
            if type_url:
                self._session.look_again(type_url)
            self._behind_since = self._behind_since or time.monotonic()
            self._wake.set()

    def receive(self, request: Request) -> None:
        type_url = request.type_url
        fault = request.error_detail.message if request.HasField("error_detail") else None
        if type_url == type_urls.HEALTH:
            self._report_health(fault)
            return
        if type_url == type_urls.EXPIRY_REPORT:
            self.expiry_report = (fault or "")[:_LONGEST_EXPIRY_REPORT]
            return
        if type_url == open_connections.TYPE_URL:
            callers = open_connections.callers_in(request)
            self._take_callers(request.response_nonce, callers if fault is None else None)
            return
        if type_url == peer_lookup.TYPE_URL:
            self._peers.receive(request)
            return
        self.is_proxy |= type_url != type_urls.ROOT_BUNDLE
        self._take_names(request)
        subscription = self._session.receive(request)
        self._rejections.set(type_url, subscription.rejection)
        if request.response_nonce:
            self.owed_since.pop(type_url, None)
            self._has_answered |= type_url in self.sent_at
        if fault is not None:
            self._has_rejected = True
            if _REJECTIONS.allows(self.node, f"{type_url[:200]} {fault[:2000]}"):
                log.warning("%s rejected %s: %.2000s", self.node, type_url, fault)
            metrics.REJECTS.add(metrics.short_name(type_url))
        elif subscription.is_stale(request.response_nonce):
            metrics.EXPIRED_NONCES.add(metrics.short_name(type_url))
        elif type_url == type_urls.ROOT_BUNDLE and self._roots_sent and subscription.is_accepted:
            self.roots_held = self._roots_sent
            self._report_roots(self._roots_sent)

    def _take_names(self, request: Request) -> None:
        if request.type_url == type_urls.CLUSTER and request.type_url not in self.subscriptions:
            self._is_resumed = _holds_resources(request)
        self._delivery.receive(request)
        if self.node.is_on_demand and not self.on_demand:
            self.node, self.served = self.node._replace(is_on_demand=False), None

    def _load_on_demand(self) -> None:
        for type_url in self._delivery.advance(self.served.view) if self.served else ():
            self._session.look_again(type_url)

    async def _send_due(self, writer: PushWriter) -> None:
        writer.has_answered = self._has_answered
        if self._is_resumed and self._may_resume:
            await self._may_resume.wait()
        if self._has_nothing_due():
            self._judge_patches()
        else:
            await self._push(writer)

    async def _push(self, writer: PushWriter) -> None:
        if self.is_proxy and not self.served:
            await writer.until_room()  # a stream that waits with nothing built costs little
        is_push = bool(self.served and self._behind_since)
        prepared = self.is_proxy and await self._publisher.prepare_view(self, is_push=is_push)
        if (identity := self.node.claims.identity)[1:] in self._publisher.revoked:
            await self._withdraw_secrets(writer)
            raise NodeError(f"{identity} has been revoked", grpc.StatusCode.PERMISSION_DENIED)
        if self._caller and self._caller.is_voided_by(self._publisher.roots.compromised_at):
            await self._send_last_roots(writer)
            raise NodeError(VOIDED, grpc.StatusCode.UNAUTHENTICATED)
        if self._is_moved:
            raise _MovedError
        behind_since, self._behind_since = self._behind_since, None
        started = time.monotonic()
        if self.is_proxy:
            self._catch_up()
        del prepared
        self._load_on_demand()
        filters = self.served and self.served.view.authorization_filters
        due = self._session.responses(self.tables, filters) if self._session.has_work else []
        self._judge_patches()
        answers = self._peers.responses(self.served.view) if self.served else []
        for parts in (*self._copy_responses(), *answers):
            await writer.write(parts)
        for type_url, response in due:
            if type_url == open_connections.TYPE_URL:
                await self._ask_for_callers(response, writer)
            else:
                await self._send(type_url, response, writer, started)
        if due and behind_since:
            metrics.CONVERGENCE.observe(time.monotonic() - behind_since)

    def _has_nothing_due(self) -> bool:
        """Most requests only acknowledge a response, and need not wait for a turn."""
        return self.served is not None and not (
            self._behind_since
            or self._session.has_work
            or self._is_moved
            or self._has_new_patches
            or self.on_demand
            or self._peers.has_queries
        )

    def _judge_patches(self) -> None:
        if not self.served or (self.on_demand and self.on_demand.deadline is not None):
            return  # more is about to be sent
        if self._trials.is_idle and not self._has_rejected:
            return
        refusals = self._trials.refusals
        if self._trials.judge(self.subscriptions, self.served.view):
            self._has_new_patches = True
            self._wake.set()
            if self._trials.refusals > refusals:
                self._session.forget_repairs()
            self._publisher.copies.note_change()

    def _copy_responses(self) -> list[list[bytes]]:
        """Only its request for clusters shows whether a proxy will be served on demand."""
        held, has_asked = self.node.held_shards, type_urls.CLUSTER in self.subscriptions
        if not self.copy and held is not None and has_asked and self.on_demand and self.served:
            self.copy = CopySubscription(held, self._layers, self._wake.set)
            self._on_end.enter_context(self._publisher.copies.subscribed(self.copy))
        return self.copy.responses() if self.copy else []

    def _layers(self) -> tuple[Layer, ...]:
        snapshot, served = self._publisher.snapshot, self.served
        assert snapshot is not None
        assert served is not None
        view = served.view
        if served.snapshot is not snapshot:
            view = snapshot.view_for(self.node, served.workload, self._trials.preview)
        return snapshot.layers_for(self.node, served.workload, view)

    async def _send_last_roots(self, writer: PushWriter) -> None:
        """Sends the public trust bundle, or the agent would go on trusting the stolen root."""
        subscription = self.subscriptions.get(type_urls.ROOT_BUNDLE)
        if subscription and (response := subscription.respond(self._publisher.root_bundle)):
            await writer.write(response.parts)

    async def _withdraw_secrets(self, writer: PushWriter) -> None:
        """A gateway would keep serving with them, and hear of no deletion, once it is refused."""
        table = Table({name: withdrawn(name) for name in self._secrets})
        subscription = self.subscriptions.get(type_urls.SECRET)
        if subscription and (response := subscription.respond(table)):
            await writer.write(response.parts)

    async def _send(
        self, type_url: str, response: Response, writer: PushWriter, started: float
    ) -> None:
        def note_start() -> None:
            self.sent_at[type_url] = time.time()
            self.owed_since.setdefault(type_url, self.sent_at[type_url])

        writing = await writer.write(response.parts, note_start)
        size = sum(map(len, response.parts))
        metrics.count_push(type_url, size, in_all=time.monotonic() - started, writing=writing)

    async def _ask_for_callers(self, query: Response, writer: PushWriter) -> None:
        give_up = partial(self._take_callers, self._session.drainer.open_query, None)
        asyncio.get_running_loop().call_later(open_connections.ANSWER_SECONDS, give_up)
        await writer.write(query.parts)

    def _take_callers(self, nonce: str, callers: list[str] | None) -> None:
        if self._session.drainer.take_report(nonce, callers):
            self.look_again(type_urls.LISTENER)

    def tables(self, type_url: str) -> tuple[Table, ...] | None:
        """Returns what the proxy is to hold, or None while nothing of that type may be sent."""
        if type_url == type_urls.ROOT_BUNDLE:
            self._roots_sent = self._publisher.roots
            return (self._publisher.root_bundle,)
        if type_url == type_urls.SECRET and self.served:
            table = self._publisher.credentials.table(self.node.claims.identity, self._secrets)
            return (table,) if table else None
        tables = self._delivery.tables(self.served.view, type_url) if self.served else None
        self._trials.note(type_url, tables)
        asked = self.subscriptions.get(type_url)
        if type_url == type_urls.ROUTES and self._draining and asked and tables is not None:
            return self._draining.with_inherited_emptied(tables, asked.names, self._may_be_targeted)
        return tables

    def _may_be_targeted(self) -> bool:
        """Says whether a policy with `targetRefs` may have applied to this proxy."""
        assert self.served
        root = self.served.snapshot.rules.mesh.root_namespace
        return any(
            item.spec.targets and item.key.namespace in (root, self.served.workload.namespace)
            for item in self._publisher.registry.policies.all(AccessPolicy)
        )

    def _want_secrets(self, names: frozenset[str]) -> None:
        """A proxy gets the secrets that its own servers and clusters name, whatever it asks for."""
        self._secrets = names if self.node.is_proven else frozenset()
        identity = self.node.claims.identity
        self._publisher.credentials.want(self._look_at_secrets, identity, self._secrets)

    def _look_at_secrets(self) -> None:
        self.look_again(type_urls.SECRET)

    def uses(self, hosts: Set[str], ports: Set[int]) -> bool:
        has_names = bool(ports) and type_urls.NAME_TABLE in self.subscriptions
        return has_names or not self.on_demand or self.on_demand.uses(hosts, ports)

    def may_notice(self, change: ServiceChange) -> bool:
        if not (self.served and self.on_demand) or type_urls.NAME_TABLE in self.subscriptions:
            return True
        view, catalog = self.served.view, self._publisher.registry.catalog
        # This also has the catalog go on watching the proxy's addresses.
        inbound = catalog.inbound_ports(self.served.workload, self.node.claims.addresses)
        return (
            inbound != view.inbound_ports
            or any(port.service in change.hosts for port in inbound)
            or not change.ports <= view.outbound.on_demand.ports.numbers
            or self.on_demand.uses(change.hosts, change.opaque_ports)
            or self.on_demand.has_asked_about(change.terms, change.ports)
        )

    def due_workload(self) -> Workload | None:
        claims = self.node.claims
        known = self._find_workload() if self._workload_is_stale else self._workload
        if known or claims.is_bound_to_pod:
            return known
        return self._claimed_workload()

    def _claimed_workload(self) -> Workload:
        claims = self.node.claims
        return Workload(claims.identity.namespace, claims.labels, is_guess=True)

    def _find_workload(self) -> Workload | None:
        """A proxy whose Pod or WorkloadEntry has gone keeps its policies while it is connected."""
        claims, last = self.node.claims, self._workload
        found = self._publisher.registry.catalog.workload_of(claims)
        if last is None or (found and not found.is_guess):
            return found
        if claims.is_bound_to_pod:
            return last
        return (found or self._claimed_workload()).also_as(*last.readings)

    def _has_old_routes(self) -> bool:
        """Envoy asks for a removed listener's routes until that listener has drained."""
        if not (self.served and (asked := self.subscriptions.get(type_urls.ROUTES))):
            return False
        return not asked.names <= self.served.view.inbound[type_urls.ROUTES].resources.keys()

    def _catch_up(self) -> None:
        snapshot, claims, known = self._publisher.snapshot, self.node.claims, self._workload
        assert snapshot is not None
        last = self.served
        if self._workload_is_stale:
            self._workload_is_stale = False
            known = self._find_workload()
        marker = compromise.marker_of(self._publisher.roots)
        is_current = last and snapshot is last.snapshot and marker == self._marker
        is_current = is_current and not (self._draining and self._draining.has_changed)
        is_current = is_current and not self._has_new_patches
        if (is_current and known == self._workload) or (claims.is_bound_to_pod and not known):
            return  # in the second case, the watch has yet to see the pod
        workload = with_draining = known or self._claimed_workload()
        if self._draining:
            former = self._draining.update(snapshot.as_served(self.node, workload).gateways)
            with_draining = workload._replace(gateways=former)
        view = snapshot.view_for(self.node, with_draining, self._trials.choose, last and last.view)
        if findings := tuple(self._trials.findings()):
            view = view._replace(warnings=(*view.warnings, *findings))
        view = compromise.with_marker(view, marker)
        self._marker, self._has_new_patches = marker, False
        for warning in sorted(
            set(view.warnings).difference(last.view.warnings if last else ()), key=str
        ):
            log.warning("%s: %s", self.node, warning)
        has_record = known is not None and not known.is_guess
        self._workload, self.served = (
            known,
            ServedConfig(self.node, workload, has_record, snapshot, view),
        )
        self._want_secrets(view.secret_names)
        self._session.look_again_at_all()


def _holds_resources(request: Request) -> bool:
    """Each variant has its own field for what the proxy has from an earlier stream."""
    return any(
        getattr(request, name, None) for name in ("initial_resource_versions", "version_info")
    )
