"""Decides whether a stream is served on demand, and if so joins its loader to its view."""

import asyncio
import time
from collections.abc import Callable, Mapping, Set

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.on_demand.loader import TYPES, Loader
from meshpass._internal.xds.subscription import Request, Subscription
from meshpass._internal.xds.table import EMPTY, Table
from meshpass._internal.xds.variants import DELTA, Variant
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.view import View
from meshpass_istiod.translate.view_source import ViewSource
from meshpass_istiod.xds.generators.authz.extension_configs import AuthorizationFilters

# An older Envoy restarts a request that waited for its virtual host, and fails one with a body.
_FIRST_ENVOY = (1, 40)
_NO_TYPES: frozenset[str] = frozenset()


def _why_everything(node: ProxyNode, variant: Variant) -> str:
    if node.is_proxyless:
        return "proxyless gRPC asks for each service by name"
    if variant is not DELTA:
        return "it uses state-of-the-world xDS"
    if not node.resume_socket:
        return "its agent does not offer discovery on demand"
    if node.envoy_version < _FIRST_ENVOY:
        return "its Envoy is older than {}.{}".format(*_FIRST_ENVOY)
    return ""


class OnDemandDelivery:
    """Gives one stream its tables: those that it has asked for, or else its whole view."""

    def __init__(
        self,
        node: ProxyNode,
        variant: Variant,
        subscriptions: Mapping[str, Subscription],
        wake: Callable[[], None],
    ) -> None:
        self._node, self._subscriptions, self._wake = node, subscriptions, wake
        self.why_everything = _why_everything(node, variant)
        self.loader = None if self.why_everything else Loader(node.resume_socket, subscriptions)
        self._source: ViewSource | None = None
        self._filters: AuthorizationFilters | None = None  # that the proxy is known to hold
        self._timer: asyncio.TimerHandle | None = None

    def receive(self, request: Request) -> None:
        if self.loader and request.type_url == type_urls.CLUSTER and not self._node.is_gateway:
            held = (
                () if request.type_url in self._subscriptions else request.initial_resource_versions
            )
            if held and names.MARKER not in held:
                # Its open connections have no filter that could ask for a virtual host.
                self.loader, self.why_everything = None, "its Envoy already held everything"
        if self.loader:
            self.loader.receive(request, time.time())

    def advance(self, view: View) -> Set[str]:
        """Returns the types whose tables have changed."""
        if not self.loader:
            return _NO_TYPES
        last = self._source  # it keeps the resources alive that the next one will find again
        if last is None or not last.follow(view):
            self._source = ViewSource(view, self._node.resume_socket)
        assert self._source is not None
        filters, wanted = self._subscriptions.get(type_urls.FILTERS), view.authorization_filters
        if filters and filters.is_accepted and self._filters is not wanted:
            self._filters = None if filters.lacking(wanted.table) else wanted
        is_changing = filters is not None and self._filters is not wanted and not filters.rejection
        changed = self.loader.advance(self._source, now := time.time(), keeps_clusters=is_changing)
        self.close()
        if self.loader.deadline is not None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(max(self.loader.deadline - now, 0), self._wake)
        return changed

    def tables(self, view: View, type_url: str) -> tuple[Table, ...] | None:
        if not self.loader:
            return view.tables(type_url)
        if type_url == type_urls.FILTERS and not self.loader.has_required_clusters:
            return None
        if type_url not in TYPES:
            return view.tables(type_url)
        if (table := self.loader.table(type_url)) is None:
            return None
        if view.merged_gateway:
            return view.finished(type_url, EMPTY, table)
        return view.finished(type_url, table, view.inbound.get(type_url, EMPTY))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
