"""Presents HTTPRoutes and GRPCRoutes to the rest of translation as resolved VirtualServices."""

from meshpass_istiod.config.resources import Key
from meshpass_istiod.ir.routes import RouteRule
from meshpass_istiod.translate.routes.resolved_virtual_service import ResolvedVirtualService


class ResolvedRoutes(ResolvedVirtualService):
    """Rules for some hosts at one gateway. No rule depends on the caller's labels or namespace."""

    def __init__(
        self,
        key: Key,
        created: float,
        gateway: str,
        hosts: tuple[str, ...],
        rules: tuple[RouteRule, ...],
    ) -> None:
        self.key, self.created = key, created
        self.namespace = self.imported_as = key.namespace
        self.hosts, self.gateways, self.rules = hosts, frozenset([gateway]), rules
        self.destination_hosts = frozenset(x.host for rule in rules for x in rule.destinations)
        self._is_same_for_all = True
        self.label_keys = self.source_namespaces = frozenset()
        self.warnings, self.dotted_hosts, self.subnets, self.subsets = [], [], [], set()
        self.tcp, self.tls = [], []
