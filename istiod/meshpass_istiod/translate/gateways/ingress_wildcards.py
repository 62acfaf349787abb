"""Protects the wildcard hosts of Ingresses.

A Gateway's wildcard is open to other namespaces by its owner's choice. An Ingress has no way to
make that choice, so its wildcard belongs to the namespace that claimed it first.
"""

import math
from collections.abc import Sequence, Set

from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateways.servers import GatewayServer


class IngressWildcards:
    """The owners of the Ingresses' wildcards at one gateway proxy."""

    def __init__(self, servers: Sequence[GatewayServer], unrestricted: Set[str]) -> None:
        self._unrestricted = unrestricted
        self._owners: dict[str, GatewayServer] = {}
        self._began: dict[tuple[str, str], float] = {}  # by namespace and host
        named = [
            (server.gateway.namespace not in unrestricted, server.host_since(host), rank, host)
            for rank, server in enumerate(servers)
            if server.binding
            for host in server.scopes
            if host.startswith("*.")
        ]
        for *_, rank, host in sorted(named):
            self._owners.setdefault(host, servers[rank])

    def __bool__(self) -> bool:
        return bool(self._owners)

    def note_route(self, server: GatewayServer, author: str, host: str, since: float) -> None:
        """Notes since when a namespace has routed a host. Call it for all before `holder`."""
        if server.binding and host in self._owners:
            return  # of two Ingresses with one wildcard only the owner has it, even if it is later
        for namespace in (author, server.gateway.namespace):
            self._began[namespace, host] = min(since, self._began.get((namespace, host), since))

    def holder(self, host: str, claimant: str) -> Key | None:
        """Returns another namespace's Ingress whose wildcard had the host before the claimant.

        An exempt namespace's wildcard leaves the names under it free, as a mesh's catch-all must.
        """
        if not self._owners or claimant in self._unrestricted:
            return None
        wildcard = host if host[0] == "*" else next(wildcards_over(host))
        if not (owner := self._owners.get(wildcard)) or owner.gateway.namespace == claimant:
            return None
        if host != wildcard and owner.gateway.namespace in self._unrestricted:
            return None
        is_later = self._began.get((claimant, host), math.inf) > owner.host_since(wildcard)
        return owner.gateway if is_later else None
