"""Finds who has a connection open at Envoy, so that a revocation need not end the others'."""

import asyncio

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import open_connections
from meshpass_agent.envoy.admin import Admin

_PREFIX = f"{open_connections.SCOPE}.{open_connections.COUNTER}.caller."


async def connected_callers(admin: Admin) -> list[str]:
    """Raises MeshpassError if Envoy cannot tell."""
    before = await admin.stats(f"^{_PREFIX}")
    await asyncio.sleep(open_connections.WATCH_SECONDS)
    after = await admin.stats(f"^{_PREFIX}")
    if len(after) >= open_connections.MOST_COUNTERS:
        raise MeshpassError("Envoy has seen more callers than it counts")
    return [name.removeprefix(_PREFIX) for name in after if after[name] != before.get(name)]
