"""Joins the replicas' answers, for the operator's command."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.admin.status.facts import Proxy, ReplicaAnswer


class Overview(msgspec.Struct):
    servers: list[str]
    proxies: list[Proxy]
    errors: list[str]
    warnings: list[str]

    @classmethod
    def of(cls, replies: Mapping[Any, bytes | MeshpassError]) -> Self:
        answers, failures = ReplicaAnswer.parse_each(replies)
        if not answers:
            raise MeshpassError(failures[0])
        return cls(
            sorted(answer.server for answer in answers),
            _joined(proxy for answer in answers for proxy in answer.proxies),
            failures + sorted({line for answer in answers for line in answer.errors}),
            sorted({line for answer in answers for line in answer.warnings}),
        )

    def is_healthy(self, now: str) -> bool:
        return not self.errors and not any(
            (proxy.expiry and proxy.expiry <= now)
            or any(sync.state == "rejected" for sync in proxy.sync.values())
            for proxy in self.proxies
        )


def _joined(streams: Iterable[Proxy]) -> list[Proxy]:
    """An agent's trust bundle stream, which may be at another replica, fills in its proxy."""
    by_workload: dict[tuple[str, str, str], list[Proxy]] = {}
    for item in streams:
        namespace = item.name.rpartition(".")[2]
        by_workload.setdefault(
            (f"{namespace}/{item.name}", item.identity, item.address), []
        ).append(item)
    joined = []
    for _, group in sorted(by_workload.items()):
        group.sort(key=lambda item: item.connected_at)
        agents = [item for item in group if item.kind == "agent"]
        expiry = max(filter(None, (item.expiry for item in group)), default=None)
        for proxy in [item for item in group if item.kind != "agent"] or agents[-1:]:
            proxy.expiry, proxy.roots = expiry, (agents and agents[-1].roots) or proxy.roots
            joined.append(proxy)
    return joined
