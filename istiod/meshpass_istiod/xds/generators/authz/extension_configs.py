"""ECDS: the filter configurations that fill a proxy's authorization slots."""

from functools import cached_property
from typing import Any

from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.extensions.filters.network.set_filter_state.v3 import set_filter_state_pb2

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.config.authorization_policy.spec import Action
from meshpass_istiod.config.mesh.providers import HttpAuthorizer
from meshpass_istiod.ir.authz import EffectivePolicy, Traffic
from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER
from meshpass_istiod.ir.connection_conditions import Condition, all_of, any_of
from meshpass_istiod.xds.generators.authz import ext_authz as authorizers
from meshpass_istiod.xds.generators.authz.admitted_connections import passing, unknown
from meshpass_istiod.xds.generators.authz.handshake import choosing_cluster, handshake_filter
from meshpass_istiod.xds.generators.authz.jwt_authn import jwt_filter
from meshpass_istiod.xds.generators.authz.rbac import rbac_rules, stops_everyone
from meshpass_istiod.xds.generators.authz.reserved_headers import reserved_headers_filter
from meshpass_istiod.xds.generators.authz.slots import (
    HANDSHAKE_SLOT,
    SLOTS,
    FilterSlot,
    rbac_filter,
)
from meshpass_istiod.xds.generators.fragments import Fields, extension
from meshpass_istiod.xds.generators.sharing import shared

_PAIRS: tuple[tuple[Action, FilterSlot, FilterSlot], ...] = (
    ("DENY", FilterSlot.DENY, FilterSlot.NEXT_DENY),
    ("ALLOW", FilterSlot.ALLOW, FilterSlot.NEXT_ALLOW),
)
# RBAC decides at the caller's first bytes, after a server's greeting has left. This acts before.
_TO_NOWHERE = set_filter_state_pb2.Config(on_new_connection=[choosing_cluster(BLACK_HOLE_CLUSTER)])


class AuthorizationFilters:
    """The ECDS resources that enforce one effective policy.

    `table` has a resource for every slot. `admitted` says which connections they let through, so
    that those which a new policy refuses can be drained.
    """

    def __init__(self, effective_policy: EffectivePolicy) -> None:
        self.effective_policy = effective_policy
        self.reserved_headers = reserved_headers_filter(effective_policy)
        self._written: dict[tuple[Action, Traffic, str], Fields | None] = {}
        self.admitted = {traffic: self._admitted(traffic) for traffic in SLOTS}
        resources = [
            _resource(slot.name_for(traffic), traffic, filled.get(slot))
            for traffic, filled in ((item, self._filled(item)) for item in SLOTS)
            for slot in SLOTS[traffic]
        ]
        at_handshake = handshake_filter(self.admitted[Traffic.TCP])
        resources.append(_resource(HANDSHAKE_SLOT, Traffic.TCP, at_handshake))
        self.table = Table({item.name: item for item in resources})
        self._written.clear()  # they are far larger than the resources

    @cached_property
    def doubled(self) -> Table:
        """Returns the table with DENY and ALLOW in their spare slots as well, for use in a
        changeover.
        """
        spares = (
            _resource(
                spare.name_for(traffic),
                traffic,
                rbac_filter(traffic, rules=self._rules(action, traffic)),
            )
            for traffic in SLOTS
            for action, _, spare in _PAIRS
        )
        table = Table(self.table.resources | {item.name: item for item in spares})
        self._written.clear()
        return table

    def _admitted(self, traffic: Traffic) -> Condition:
        """Returns the connections that these filters let through."""
        parts = [passing(self._rules(action, traffic), traffic) for action, _, _ in _PAIRS]
        if traffic is Traffic.TCP:
            authorizer = self.effective_policy.authorizer
            unasked = passing(self._rules("CUSTOM", traffic, "DENY"), traffic)
            if authorizer and not isinstance(authorizer, HttpAuthorizer):
                unasked = any_of([unasked, unknown(f"{authorizer.service}:{authorizer.port}")])
            parts.append(unasked)
        return all_of(parts)

    def _filled(self, traffic: Traffic) -> dict[FilterSlot, Any]:
        effective_policy, filled = self.effective_policy, self._custom(traffic)
        if traffic is Traffic.HTTP:
            filled[FilterSlot.RESERVED_HEADERS] = self.reserved_headers
        if effective_policy.issuers and traffic is Traffic.HTTP:
            filled[FilterSlot.JWT] = jwt_filter(effective_policy.issuers)
        if audited := self._rules("AUDIT", traffic, "LOG"):
            # Envoy only marks an audited request for its access log. The copy counts them.
            counted = audited | {"action": "ALLOW"}
            filled[FilterSlot.AUDIT] = rbac_filter(
                traffic, rules=audited, shadow_rules=counted, shadow_rules_stat_prefix="audit_"
            )
        for action, slot, _ in _PAIRS:
            rules = self._rules(action, traffic)
            tried = rbac_rules(
                action, effective_policy.dry_runs(action), traffic, effective_policy.trust_domains
            )
            prefix = f"istio_dry_run_{action.lower()}_" if tried else ""
            filled[slot] = rbac_filter(
                traffic, rules=rules, shadow_rules=tried, shadow_rules_stat_prefix=prefix
            )
            if traffic is Traffic.TCP and stops_everyone(rules):
                filled[FilterSlot.CUSTOM] = _TO_NOWHERE
        return filled

    def _custom(self, traffic: Traffic) -> dict[FilterSlot, Any]:
        if not (rules := self._rules("CUSTOM", traffic, "DENY")):
            return {}
        authorizer = self.effective_policy.authorizer
        if authorizer and traffic is Traffic.HTTP:
            asking = authorizers.request_filter(authorizer)
        elif authorizer and not isinstance(authorizer, HttpAuthorizer):
            asking = authorizers.connection_filter(authorizer)
        elif traffic is Traffic.TCP and stops_everyone(rules):
            asking = _TO_NOWHERE
        else:
            asking = rbac_filter(traffic, rules=rules)  # nobody can be asked
        matching = rbac_filter(
            traffic, shadow_rules=rules, shadow_rules_stat_prefix=authorizers.MATCH_PREFIX
        )
        return {FilterSlot.CUSTOM_MATCH: matching, FilterSlot.CUSTOM: asking}

    def _rules(self, action: Action, traffic: Traffic, in_envoy: str = "") -> Fields | None:
        if (key := (action, traffic, in_envoy)) not in self._written:
            policies, domains = (
                self.effective_policy.enforced(action),
                self.effective_policy.trust_domains,
            )
            self._written[key] = rbac_rules(in_envoy or action, policies, traffic, domains)
        return self._written[key]


filters_for = shared(AuthorizationFilters)


def _resource(name: str, traffic: Traffic, content: Any) -> Resource:
    content = rbac_filter(traffic) if content is None else content
    return Resource(name, TypedExtensionConfig(**extension(name, content)))
