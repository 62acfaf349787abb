"""Closes a filter chain whose guard cannot be applied.

A policy alone would not do. Once it was lifted, the old listener's connections would pass.
"""

from collections.abc import Set
from typing import Any

from envoy.config.listener.v3.listener_components_pb2 import Filter
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (  # noqa: E501
    HttpConnectionManager,
    HttpFilter,
)

from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.authz.slots import rbac_filter
from meshpass_istiod.xds.generators.fragments import Fields, extension

NAME = "unapplied-envoy-filter"


def deny(chain: Any, *, is_http_only: bool, only_ports: Set[int] = frozenset()) -> None:
    """Answers requests with 403, and closes other connections."""
    configs = (item.typed_config for item in chain.filters)
    if config := next((x for x in configs if x.Is(HttpConnectionManager.DESCRIPTOR)), None):
        manager = HttpConnectionManager.FromString(config.value)
        manager.http_filters.insert(0, HttpFilter(**_refusal(Traffic.HTTP, only_ports)))
        config.Pack(manager, deterministic=True)
    elif is_http_only or not chain.filters:
        return
    elif only_ports:
        chain.filters.insert(0, Filter(**_refusal(Traffic.TCP, only_ports)))
    else:
        del chain.filters[:]  # RBAC would wait for the caller's first bytes


def _refusal(traffic: Traffic, ports: Set[int]) -> Fields:
    permissions = [{"destination_port": port} for port in sorted(ports)] or [{"any": True}]
    policy = {"permissions": permissions, "principals": [{"any": True}]}
    return extension(
        NAME, rbac_filter(traffic, rules={"action": "DENY", "policies": {NAME: policy}})
    )
