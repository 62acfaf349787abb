"""The pages that go into the merged metrics. One that fails is counted, and ends there."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_agent.http.client import HttpReply
from meshpass_agent.http.redirects import Url, get
from meshpass_agent.http.wire import Headers
from meshpass_agent.runtime import metrics
from meshpass_agent.status.exposition import whole_lines

log = get_logger("status")


class MetricsSource:
    def __init__(self, kind: str, url: Url) -> None:
        self.is_envoy = kind == "envoy"
        self._kind = kind
        self._url = url
        self._outage = Outage(log, f"cannot scrape {url}", f"{url} can be scraped again")
        metrics.SCRAPE_FAILURES.add(0, type=kind)

    async def open(
        self, stack: AsyncExitStack, query: str, headers: Headers, deadline: float
    ) -> HttpReply | None:
        url = self._url._replace(target=f"{self._url.target}?{query}") if query else self._url
        with self._failures_counted():
            async with asyncio.timeout_at(deadline):
                reply = await stack.enter_async_context(get(url, headers))
            if reply.status != 200:
                raise MeshpassError(f"it answered {reply.status}")
            return reply
        return None

    async def read(self, reply: HttpReply, deadline: float) -> AsyncGenerator[bytes, None]:
        with self._failures_counted():
            async with aclosing(whole_lines(reply)) as blocks:
                while True:
                    async with asyncio.timeout_at(deadline):
                        block = await anext(blocks, None)
                    if block is None:
                        break
                    yield block
            self._outage.clear()

    @contextmanager
    def _failures_counted(self) -> Iterator[None]:
        try:
            yield
        except (MeshpassError, TimeoutError) as error:
            metrics.SCRAPE_FAILURES.add(type=self._kind)
            self._outage.report(str(error) or "it is too slow for the scrape's timeout")
