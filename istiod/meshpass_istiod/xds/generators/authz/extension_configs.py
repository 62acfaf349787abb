"""ECDS: the filter configurations that fill a proxy's authorization slots."""

from functools import cached_property, partial
from typing import Any

from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.extensions.filters.network.set_filter_state.v3 import set_filter_state_pb2

from meshpass._internal.pacing import Steps, at_once
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.config.authorization_policy.spec import Action
from meshpass_istiod.config.mesh.providers import Authorizer, HttpAuthorizer
from meshpass_istiod.ir.authz import EffectivePolicy, Traffic
from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER
from meshpass_istiod.ir.connection_conditions import Condition, all_of, any_of
from meshpass_istiod.xds.generators.authz import ext_authz as authorizers
from meshpass_istiod.xds.generators.authz.admitted_connections import unknown
from meshpass_istiod.xds.generators.authz.federated_names import admitting_domains
from meshpass_istiod.xds.generators.authz.handshake import choosing_cluster, handshake_filter
from meshpass_istiod.xds.generators.authz.jwt_authn import jwt_filter
from meshpass_istiod.xds.generators.authz.rbac import RbacRules, rbac_rules
from meshpass_istiod.xds.generators.authz.reserved_headers import reserved_headers_filter
from meshpass_istiod.xds.generators.authz.slots import (
    DOMAIN_SLOTS,
    HANDSHAKE_SLOT,
    SLOTS,
    FilterSlot,
    rbac_filter,
)
from meshpass_istiod.xds.generators.fragments import extension
from meshpass_istiod.xds.generators.sharing import shared_in_steps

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

    def __init__(
        self,
        effective_policy: EffectivePolicy,
        reserved_headers: Any,
        admitted: dict[Traffic, Condition],
        table: Table,
    ) -> None:
        self.effective_policy = effective_policy
        self.reserved_headers = reserved_headers
        self.admitted = admitted
        self.table = table

    @cached_property
    def doubled(self) -> Table:
        """The table for a changeover, with DENY and ALLOW in their spare slots as well."""
        resources = dict(self.table.resources)
        for traffic in SLOTS:
            for _, slot, spare in _PAIRS:
                held = TypedExtensionConfig.FromString(resources[slot.name_for(traffic)].body.value)
                copy = type(rbac_filter(traffic)).FromString(held.typed_config.value)
                copy.ClearField("shadow_rules")
                copy.ClearField("shadow_rules_stat_prefix")
                name = spare.name_for(traffic)
                resources[name] = _resource(name, traffic, copy)
        return Table(resources)


@shared_in_steps
def building_filters(effective_policy: EffectivePolicy) -> Steps[AuthorizationFilters]:
    reserved_headers = reserved_headers_filter(effective_policy)
    admitted, resources = {}, []
    for traffic, slots in SLOTS.items():
        filled, admitted[traffic] = yield from _filling(effective_policy, traffic)
        if traffic is Traffic.HTTP:
            filled[FilterSlot.RESERVED_HEADERS] = reserved_headers
        for slot in slots:
            resources.append(_resource(slot.name_for(traffic), traffic, filled.get(slot)))
            yield
    domains = effective_policy.trust_domains + effective_policy.federated_domains
    for traffic, name in DOMAIN_SLOTS.items():
        resources.append(_resource(name, traffic, admitting_domains(traffic, domains)))
    at_handshake = yield from handshake_filter(admitted[Traffic.TCP])
    resources.append(_resource(HANDSHAKE_SLOT, Traffic.TCP, at_handshake))
    table = Table({item.name: item for item in resources})
    return AuthorizationFilters(effective_policy, reserved_headers, admitted, table)


def filters_for(effective_policy: EffectivePolicy) -> AuthorizationFilters:
    return at_once(building_filters(effective_policy))


def _filling(
    effective_policy: EffectivePolicy, traffic: Traffic
) -> Steps[tuple[dict[FilterSlot, Any], Condition]]:
    """Returns the filters of one chain, and the connections that they let through."""
    enforced, domains = effective_policy.enforced, effective_policy.trust_domains
    rules_of = partial(
        rbac_rules,
        traffic=traffic,
        trust_domains=domains,
        is_federated=bool(effective_policy.federated_domains),
    )
    authorizer, admitted = effective_policy.authorizer, []
    custom = yield from rules_of("DENY", enforced("CUSTOM"))
    filled = _custom(custom, authorizer, traffic)
    if traffic is Traffic.TCP:
        unasked = custom.admitted
        if authorizer and not isinstance(authorizer, HttpAuthorizer):
            unasked = any_of([unasked, unknown(f"{authorizer.service}:{authorizer.port}")])
        admitted.append(unasked)
    elif effective_policy.issuers:
        filled[FilterSlot.JWT] = jwt_filter(effective_policy.issuers)
    if audited := (yield from rules_of("LOG", enforced("AUDIT"))).fields:
        # Envoy only marks an audited request for its access log. The copy counts them.
        counted = audited | {"action": "ALLOW"}
        filled[FilterSlot.AUDIT] = rbac_filter(
            traffic, rules=audited, shadow_rules=counted, shadow_rules_stat_prefix="audit_"
        )
    for action, slot, _ in _PAIRS:
        rules = yield from rules_of(action, enforced(action))
        tried = yield from rules_of(action, effective_policy.dry_runs(action))
        prefix = f"istio_dry_run_{action.lower()}_" if tried.fields else ""
        filled[slot] = rbac_filter(
            traffic, rules=rules.fields, shadow_rules=tried.fields, shadow_rules_stat_prefix=prefix
        )
        admitted.append(rules.admitted)
        if traffic is Traffic.TCP and rules.stops_everyone:
            filled[FilterSlot.CUSTOM] = _TO_NOWHERE
    return filled, all_of(admitted)


def _custom(
    rules: RbacRules, authorizer: Authorizer | None, traffic: Traffic
) -> dict[FilterSlot, Any]:
    if not rules.fields:
        return {}
    if authorizer and traffic is Traffic.HTTP:
        asking = authorizers.request_filter(authorizer)
    elif authorizer and not isinstance(authorizer, HttpAuthorizer):
        asking = authorizers.connection_filter(authorizer)
    elif traffic is Traffic.TCP and rules.stops_everyone:
        asking = _TO_NOWHERE
    else:
        asking = rbac_filter(traffic, rules=rules.fields)  # nobody can be asked
    matching = rbac_filter(
        traffic, shadow_rules=rules.fields, shadow_rules_stat_prefix=authorizers.MATCH_PREFIX
    )
    return {FilterSlot.CUSTOM_MATCH: matching, FilterSlot.CUSTOM: asking}


def _resource(name: str, traffic: Traffic, content: Any) -> Resource:
    content = rbac_filter(traffic) if content is None else content
    return Resource(name, TypedExtensionConfig(**extension(name, content)))
