"""Answers for one istiod."""

from collections.abc import Callable, Iterable

import msgspec

from meshpass._internal.clock import format_time
from meshpass._internal.expiry import ExpiryMonitor
from meshpass._internal.outage import Outage
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Subscription
from meshpass_istiod.admin.status import call_graph
from meshpass_istiod.admin.status.detail import detail_of
from meshpass_istiod.admin.status.facts import Kind, Proxy, Question, ReplicaAnswer, Sync
from meshpass_istiod.admin.status.loaded import loaded_by
from meshpass_istiod.ca.keys.mesh_roots import ids_of
from meshpass_istiod.ca.ledger import Ledger
from meshpass_istiod.config.diagnostics import Diagnostic, Severity
from meshpass_istiod.connections.registry import (
    Connection,
    ConnectionRegistry,
)
from meshpass_istiod.replicas.replies import VERSION
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.xds.server.metrics import short_name
from meshpass_istiod.xds.server.publisher import Publisher
from meshpass_istiod.xds.server.push_stream import Stream

LONGEST_REASON = 1000
_MOST_DETAILED = 5  # proxies may share a name


def sync_of(subscription: Subscription) -> Sync:
    if subscription.rejection is not None:
        return Sync("rejected", subscription.rejection[:LONGEST_REASON])
    if subscription.awaiting_answer:
        return Sync("pending")
    return Sync("synced" if subscription.was_shown else "not sent")


class Inspector:
    """Reports one istiod's connected proxies, and what is wrong with its configuration."""

    def __init__(
        self,
        server: str,
        publisher: Publisher,
        connections: ConnectionRegistry[Stream],
        ledger: Ledger,
        why_unready: Callable[[], str | None],
        expiry: ExpiryMonitor,
        label_problems: Callable[[], Iterable[Diagnostic]],
    ) -> None:
        self._label_problems = label_problems
        self._server, self._publisher, self._connections = server, publisher, connections
        self._ledger, self._why_unready, self.expiry = ledger, why_unready, expiry
        self.catalog = publisher.registry.catalog

    def answer(self, name: str) -> ReplicaAnswer:
        """Reports every proxy or, given a name, the proxies of that name in detail."""
        every = ((connection, self._proxy(connection)) for connection in self._connections)
        found = [
            (connection, proxy) for connection, proxy in every if not name or proxy.answers_to(name)
        ]
        for connection, proxy in found[:_MOST_DETAILED] if name else ():
            if served := connection.stream.served:
                proxy.detail = detail_of(served, self._publisher.registry.catalog)
                proxy.loaded = loaded_by(connection.stream, in_detail=True)
        errors, warnings = self.findings()
        errors += self.expiry.messages()
        for connection, proxy in found:
            reported = connection.stream.expiry_report.splitlines()
            reported += [f"it {fault}"] if (fault := connection.consumers.fault) else []
            errors += (f"{proxy.name} reports that {line}" for line in reported)
        return ReplicaAnswer(VERSION, self._server, [proxy for _, proxy in found], errors, warnings)

    def findings(self) -> tuple[list[str], list[str]]:
        """Errors and warnings. Expiries are apart, as they have alerts of their own."""
        found = [*self._publisher.registry.diagnostics(), *self._publisher.patch_findings()]
        found += self._label_problems()
        errors = [str(item) for item in found if item.severity is Severity.ERROR]
        warnings = [str(item) for item in found if item.severity is not Severity.ERROR]
        # Translation's findings are about valid resources, so none of them fails the status.
        if snapshot := self._publisher.snapshot:
            warnings += map(str, (*snapshot.rules.warnings, *snapshot.losses))
            warnings += map(str, snapshot.unmet_conditions(self._publisher.credentials.fault_of))
        if reason := self._why_unready():
            errors.append(f"{self._server} is not ready: {reason}")
        return errors + Outage.standing(), warnings

    def encoded(self, question: Question) -> bytes:
        if question.graph_of is None:
            return msgspec.json.encode(self.answer(question.proxy))
        streams = (item.stream for item in self._connections if not item.is_moving)
        part = call_graph.part_of(streams, self.catalog, question.graph_of)
        return msgspec.json.encode(ReplicaAnswer(VERSION, self._server, [], [], [], part))

    def _proxy(self, connection: Connection[Stream]) -> Proxy:
        stream, leaves = connection.stream, self._ledger.known.leaves
        node, served, held = stream.node, stream.served, stream.roots_held
        leaf = next(filter(None, map(leaves.get, connection.instances)), None)
        return Proxy(
            str(node),
            _kind_of(node) if stream.is_proxy else "agent",
            str(node.claims.identity),
            node.claims.addresses[0],
            self._server,
            format_time(connection.connected_at),
            format_time(leaf.expiry) if leaf else None,
            sorted(ids_of(held.trusted) if held else leaf.roots if leaf else ()),
            {
                short_name(type_url): self._sync(stream, type_url)
                for type_url in stream.subscriptions
                if stream.is_proxy and type_url != type_urls.ROOT_BUNDLE
            },
            list(map(str, served.view.warnings)) if served else [],
            loaded=loaded_by(stream),
        )

    def _sync(self, stream: Stream, type_url: str) -> Sync:
        """A gateway also accepts a response in which a credential is missing."""
        sync, served = sync_of(stream.subscriptions[type_url]), stream.served
        if type_url == type_urls.SECRET and sync.state == "synced" and served:
            identity, names = stream.node.claims.identity, served.view.secret_names
            if self._publisher.credentials.lacks_any(identity, names):
                return Sync("not sent")
        return sync


def _kind_of(node: ProxyNode) -> Kind:
    return "proxyless" if node.is_proxyless else "gateway" if node.is_gateway else "sidecar"
