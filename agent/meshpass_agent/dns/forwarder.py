"""Passes a query to the outside nameservers, and brings back the first real answer."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from dns.rcode import Rcode

from meshpass._internal.addresses import Address
from meshpass_agent.dns import metrics
from meshpass_agent.dns.messages import Query, is_refusal
from meshpass_agent.dns.nameserver import Nameserver

MAX_IN_FLIGHT = 256  # each holds a socket for every nameserver that it has tried
MAX_WAITING = 768  # so that a burst is delayed and not refused
# Before a packet is sent again, and before the next server is tried. Clients wait 2 to 5 s.
_PATIENCE_SECONDS = 0.5


class Forwarder:
    def __init__(self, addresses: Iterable[Address], timeout: float, *, parallel: bool) -> None:
        self._servers = [Nameserver(address) for address in addresses]
        self._timeout = timeout
        self._parallel = parallel
        # However short the timeout, it leaves the last server time for a second packet.
        self._patience = min(_PATIENCE_SECONDS, timeout / (len(self._servers) + 2))
        self._slots = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._admitted = 0

    async def forward(self, query: Query) -> bytes:
        metrics.FORWARDED.add()
        started = time.monotonic()
        reply = await self._last_reply(query)
        metrics.FORWARD_SECONDS.add(time.monotonic() - started)
        metrics.FORWARDS_TIMED.add()
        if reply is None:
            metrics.FORWARD_FAILURES.add()
            return query.failure(Rcode.SERVFAIL)
        return query.fitted(reply)

    async def _last_reply(self, query: Query) -> bytes | None:
        if self._admitted >= MAX_IN_FLIGHT + MAX_WAITING:
            return None
        race = _Race(query, self._patience)
        self._admitted += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._timeout), self._slots:
                    await race.run(
                        sorted(self._servers, key=Nameserver.is_suspect), at_once=self._parallel
                    )
        finally:
            self._admitted -= 1
            await race.end()
        return race.reply


class _Race:
    """Each server gets a head start on the next, and may still answer once that is asked."""

    def __init__(self, query: Query, patience: float) -> None:
        self.reply: bytes | None = None  # an answer or, until there is one, a refusal
        self._query = query
        self._patience = patience
        self._asked: dict[asyncio.Task[bytes | None], Nameserver] = {}
        self._overdue: set[asyncio.Task[bytes | None]] = set()

    async def run(self, servers: list[Nameserver], *, at_once: bool) -> None:
        while servers or self._asked:
            if servers:
                server = servers.pop(0)
                self._asked[asyncio.create_task(server.ask(self._query, self._patience))] = server
                if at_once and servers:
                    continue
            done, _ = await asyncio.wait(
                self._asked, timeout=self._patience, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                self._overdue.update(self._asked)
            for task in done:
                del self._asked[task]
                if reply := task.result():
                    self.reply = reply
                    if not is_refusal(reply):
                        return

    async def end(self) -> None:
        for task, server in self._asked.items():
            task.cancel()
            if task in self._overdue:
                server.suspect("it did not answer in time")
        await asyncio.gather(*self._asked, return_exceptions=True)
