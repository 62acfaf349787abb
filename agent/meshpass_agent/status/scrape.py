"""One page of metrics: the agent's, then Envoy's."""

from collections.abc import AsyncGenerator

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import Outage, get_logger
from meshpass_agent import metrics
from meshpass_agent.http import client
from meshpass_agent.http.server import Request, Response

log = get_logger("status")

_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class MergedMetrics:
    def __init__(self, envoy: Address | None) -> None:
        self._envoy = envoy
        self._outage = Outage(log, "cannot scrape Envoy", "Envoy can be scraped again")

    async def handle(self, request: Request) -> Response:
        metrics.SCRAPES.add()
        return Response(200, self._page(request), _TEXT)

    async def _page(self, request: Request) -> AsyncGenerator[bytes, None]:
        yield metrics.exposition()
        if self._envoy:
            try:
                async with client.request(self._envoy, "GET", "/stats/prometheus") as reply:
                    async for chunk in reply.body:
                        yield chunk
            except MeshpassError as error:
                metrics.SCRAPE_FAILURES.add(type="envoy")
                self._outage.report(error)
