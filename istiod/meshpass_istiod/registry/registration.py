"""Registers VMs as they connect, and records their health."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from meshpass_istiod.assembly import Assembly
from meshpass_istiod.discovery.node import Node
from meshpass_istiod.registry.registry import Registry


class Registration:
    def __init__(self, parts: Assembly, registry: Registry) -> None:
        self._registry = registry

    @asynccontextmanager
    async def connected(self, node: Node) -> AsyncIterator[Callable[[str | None], None]]:
        """Held for the life of an authenticated proxy's stream. Raises `NodeError` to refuse it.

        Yields what takes each health report: None for healthy, or else the reason.
        """
        yield lambda _: None
