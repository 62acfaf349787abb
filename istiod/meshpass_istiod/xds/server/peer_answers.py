"""Answers a stream's queries about its peers, at a pace that one agent cannot raise."""

import asyncio
import time
from collections.abc import Callable

from meshpass._internal.sidecar.workload_labels import WorkloadLabels
from meshpass._internal.xds import peer_lookup
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import Variant
from meshpass_istiod.translate.telemetry.peers import Owner, PeerDirectory
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.server.publisher import Publisher

_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.1, 2.0  # an agent waits 3 s for a name
_SHARE = 0.05  # of a core, that one stream's queries may take


class PeerAnswers:
    """Keeps only the latest request, as an agent waits for each response."""

    def __init__(self, variant: Variant, publisher: Publisher, wake: Callable[[], None]) -> None:
        self._variant, self._publisher, self._wake = variant, publisher, wake
        self._queries: list[peer_lookup.PeerQuery] = []
        self._not_before = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def has_queries(self) -> bool:
        return bool(self._queries)

    def receive(self, request: Request) -> None:
        self._queries = peer_lookup.queries_in(request)
        if not self._timer and (wait := self._not_before - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(wait, self._end_wait)

    def responses(self, view: View) -> list[list[bytes]]:
        if self._timer or not self._queries:
            return []
        started = time.thread_time()
        directory = PeerDirectory(
            self._publisher.registry.catalog,
            view.outbound.services,
            view.outbound.scope.rules.trust_domains,
            self._unlisted_proxies,
            self._publisher.serial_secrets(),
        )
        answers = {query: directory.answer(query) for query in self._queries}
        response = peer_lookup.response_with(self._variant, answers)
        gap = max(_GAP_SECONDS, min((time.thread_time() - started) / _SHARE, _LONGEST_GAP_SECONDS))
        self._queries, self._not_before = [], time.monotonic() + gap
        return [[response]]

    def _end_wait(self) -> None:
        self._timer = None
        self._wake()

    def _unlisted_proxies(self) -> dict[Owner, set[WorkloadLabels]]:
        found: dict[Owner, set[WorkloadLabels]] = {}
        for item in self._publisher.subscribers:
            if item.node.is_proven and item.served and not item.served.has_record:
                found.setdefault(item.node.claims.identity[1:], set()).add(item.node.own_labels)
        return found
