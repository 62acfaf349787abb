"""How istiod learns from an agent who has a connection open at its Envoy.

Envoy lists no connections. But each TCP connection and HTTP stream adds to its caller's counter
every few seconds, so a counter that grows while the agent watches shows one that is open.

istiod sends an empty response of `TYPE_URL` to a node that has `METADATA`. The agent answers with
a request that has its nonce, and names each caller as `<chain>,<port>,<SPIFFE id or ->`.
"""

from collections.abc import Iterable

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Request

TYPE_URL = type_urls.PREFIX + "meshpass.v1.OpenConnections"
METADATA = "MESHPASS_REPORTS_CONNECTIONS"
SCOPE, COUNTER = "meshpass_connection", "ticks"
MOST_COUNTERS = 10_000
TICK_SECONDS = 2
WATCH_SECONDS = 2 * TICK_SECONDS
# With Envoy's default drain of 45 s, this still ends a connection within a minute.
ANSWER_SECONDS = 10


def callers_in(answer: Request) -> list[str]:
    """The field that holds them depends on the xDS variant."""
    return [
        *getattr(answer, "resource_names", ()),
        *getattr(answer, "resource_names_subscribe", ()),
    ]


def put_callers(answer: Request, callers: Iterable[str]) -> None:
    is_delta = hasattr(answer, "resource_names_subscribe")
    (answer.resource_names_subscribe if is_delta else answer.resource_names).extend(callers)


def by_chain(callers: Iterable[str]) -> dict[str, list[tuple[str | None, str | None]]] | None:
    """Returns each caller's port and identity, where they are known. None if one cannot be read."""
    found: dict[str, list[tuple[str | None, str | None]]] = {}
    for caller in callers:
        if caller.count(",") < 2:
            return None
        chain, port, peer = caller.split(",", 2)
        is_one_id = peer.startswith("spiffe://") and "," not in peer
        found.setdefault(chain, []).append(
            (port if port.isdecimal() else None, peer if is_one_id else None)
        )
    return found
