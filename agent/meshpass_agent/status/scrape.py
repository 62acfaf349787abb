"""One page of metrics: the agent's, Envoy's, the application's, and then those of the traffic."""

import asyncio
import re
import zlib
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress

from meshpass._internal.addresses import Address
from meshpass._internal.sidecar import ports
from meshpass_agent.http.client import HttpReply
from meshpass_agent.http.redirects import Url
from meshpass_agent.http.server import HttpRequest, HttpResponse
from meshpass_agent.http.wire import Headers, header_value
from meshpass_agent.runtime import metrics
from meshpass_agent.settings.status import ScrapeTarget
from meshpass_agent.status.exposition import END, OPEN_METRICS, TEXT, as_text
from meshpass_agent.status.sources import MetricsSource

Page = Callable[[], AsyncGenerator[bytes, None]]

_TIMEOUT_HEADER = b"x-prometheus-scrape-timeout-seconds"
_DEFAULT_SECONDS, _LONGEST_SECONDS = 10, 600
# Shares of the scrape's timeout. One source may use the first. What is left, up to the second, is
# for the sources behind it, and the page is whole before Prometheus gives up.
_PATIENCE, _LAST_CALL = 0.8, 0.9


class MergedMetrics:
    """Scrapes Envoy and the application, and serves their metrics after the agent's."""

    def __init__(
        self,
        envoy: Address | None,
        applications: Sequence[ScrapeTarget],
        traffic: Page | None = None,
        *,
        has_agents: bool = True,
    ) -> None:
        self._traffic, self._has_agents = traffic, has_agents
        self._sources = [MetricsSource("envoy", Url(envoy, ports.METRICS_ROUTE))] if envoy else []
        self._sources += [
            MetricsSource("application", Url(Address("localhost", port), path))
            for port, path in applications
        ]

    async def handle(self, request: HttpRequest) -> HttpResponse:
        metrics.SCRAPES.add()
        page = self._page(request)
        content_type = (await anext(page)).decode()
        headers = (("vary", "accept, accept-encoding"),)
        if _accepted(request, b"accept-encoding", "gzip"):
            return HttpResponse(
                200, _gzip(page), content_type, (*headers, ("content-encoding", "gzip"))
            )
        return HttpResponse(200, page, content_type, headers)

    async def _page(self, request: HttpRequest) -> AsyncGenerator[bytes, None]:
        """First the content type, which depends on the sources' replies. Then the body."""
        now, seconds = asyncio.get_running_loop().time, _timeout(request)
        patience, last_call = now() + seconds * _PATIENCE, now() + seconds * _LAST_CALL
        async with AsyncExitStack() as stack:
            opened = await self._open(stack, request, patience)
            formats = [_format(reply) for source, reply in opened if not source.is_envoy]
            is_text = (
                not formats or TEXT in formats or not _accepted(request, b"accept", OPEN_METRICS)
            )
            yield (TEXT if is_text else max(formats)).encode()
            if self._has_agents:
                yield metrics.exposition()
            for done, (source, reply) in enumerate(opened):
                deadline = max(patience, now() + (last_call - now()) / (len(opened) - done))
                converts = is_text and _format(reply) != TEXT
                async with aclosing(source.read(reply, deadline)) as blocks:
                    async for block in blocks:
                        yield as_text(block) if converts else block
            if self._traffic:  # last, so that it takes none of the sources' time
                async with aclosing(self._traffic()) as blocks:
                    async for block in blocks:
                        yield block
            if not is_text:
                yield END

    async def _open(
        self, stack: AsyncExitStack, request: HttpRequest, deadline: float
    ) -> list[tuple[MetricsSource, HttpReply]]:
        """Opens all the targets at once. Each body then waits in its socket until it is read."""
        async with asyncio.TaskGroup() as group:
            replies = {
                source: group.create_task(
                    source.open(
                        stack,
                        request.query if source.is_envoy else "",
                        _headers_for(source, request),
                        deadline,
                    )
                )
                for source in self._sources
            }
        return [(source, reply) for source, task in replies.items() if (reply := task.result())]


def _headers_for(source: MetricsSource, request: HttpRequest) -> Headers:
    # Protocol buffers cannot be joined to text.
    formats = ["text/plain"] if source.is_envoy else ["text/plain", OPEN_METRICS]
    accept = ",".join(_accepted(request, b"accept", *formats)) or "text/plain"
    passed = [pair for pair in request.headers if pair[0] in (b"user-agent", _TIMEOUT_HEADER)]
    return [*passed, (b"accept", accept.encode("latin-1")), (b"accept-encoding", b"identity")]


def _accepted(request: HttpRequest, header: bytes, *names: str) -> list[str]:
    """Returns the header's entries that ask for one of `names`."""
    entries = (entry.strip(" \t") for entry in header_value(request.headers, header).split(","))
    return [
        entry
        for entry in entries
        if entry.partition(";")[0].strip().lower() in names
        and not re.search(r";\s*q=0(\.0*)?\s*(;|$)", entry)
    ]


def _format(reply: HttpReply) -> str:
    content_type = header_value(reply.headers, b"content-type").lower()
    if not content_type.startswith(OPEN_METRICS):
        return TEXT
    version = "1.0.0" if "1.0.0" in content_type else "0.0.1"
    return f"{OPEN_METRICS}; version={version}; charset=utf-8"


def _timeout(request: HttpRequest) -> float:
    with suppress(ValueError):
        if (seconds := float(header_value(request.headers, _TIMEOUT_HEADER))) > 0:
            return min(seconds, _LONGEST_SECONDS)
    return _DEFAULT_SECONDS


async def _gzip(page: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    packer = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=16 + zlib.MAX_WBITS)
    async with aclosing(page):
        async for block in page:
            yield packer.compress(block)
    yield packer.flush()
