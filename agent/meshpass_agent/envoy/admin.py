"""Envoy's admin port."""

import asyncio
from urllib.parse import quote

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB
from meshpass_agent.http.client import request

_DEADLINE_SECONDS = 5


class Admin:
    def __init__(self, address: Address) -> None:
        self.address = address

    async def stats(self, pattern: str) -> dict[str, int]:
        """Returns the counters and gauges whose names match."""
        text = await self._call("GET", f"/stats?usedonly&filter={quote(pattern)}")
        lines = (line.rpartition(": ") for line in text.splitlines())
        return {name: int(value) for name, _, value in lines if value.isdecimal()}

    async def post(self, target: str) -> None:
        await self._call("POST", target)

    async def _call(self, method: str, target: str) -> str:
        try:
            async with (
                asyncio.timeout(_DEADLINE_SECONDS),
                request(self.address, method, target) as reply,
            ):
                if reply.status != 200:
                    raise MeshpassError(f"{self.address} answered {reply.status}")
                return (await reply.read(16 * MIB)).decode(errors="replace")
        except TimeoutError:
            raise MeshpassError(f"{self.address} did not answer in {_DEADLINE_SECONDS} s") from None
