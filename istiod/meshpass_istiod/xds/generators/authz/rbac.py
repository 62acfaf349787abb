"""Authorization policies as Envoy's RBAC rules, which gRPC reads too.

A condition that cannot be evaluated, such as a path on a TCP port, counts against the caller.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envoy.config.rbac.v3 import rbac_pb2

from meshpass._internal.pacing import Steps
from meshpass_istiod.config.authorization_policy.attributes import AttributeCondition
from meshpass_istiod.ir.authz import Conditions, Policy, PolicyRule, Traffic
from meshpass_istiod.ir.connection_conditions import Condition, all_of, any_of
from meshpass_istiod.xds.generators.authz.admitted_connections import passing
from meshpass_istiod.xds.generators.authz.matchers import (
    ANY,
    PERMISSION,
    PRINCIPAL,
    Matchers,
    Side,
    can_evaluate,
    side_of,
)
from meshpass_istiod.xds.generators.fragments import Fields


class RbacRules(NamedTuple):
    """The rules of one RBAC filter, and what they mean for connections."""

    fields: Fields | None = None  # None passes all
    admitted: Condition = True
    stops_everyone: bool = False


def rbac_rules(
    action: str,
    policies: Sequence[Policy],
    traffic: Traffic,
    trust_domains: tuple[str, ...],
    *,
    is_federated: bool = False,
) -> Steps[RbacRules]:
    """Writes RBAC rules with Envoy's `action`. A step handles one rule, so its budget bounds it."""
    if not policies:
        return RbacRules()
    found, admitted, matches_everyone = {}, {}, False
    for policy in policies:
        matchers = Matchers(traffic, policy.namespace, trust_domains, is_federated)
        for index, rule in enumerate(policy.rules):
            written = _RuleWriter(matchers, admits=policy.action == "ALLOW").write(rule)
            yield
            if written:
                name = f"ns[{policy.namespace}]-policy[{policy.name}]-rule[{index}]"
                found[name] = rbac_pb2.Policy(**written)
                yield
                admitted[name] = passing({"action": action, "policies": {name: written}}, traffic)
                matches_everyone |= all(ANY in side for side in written.values())
                yield
    fields = {"action": action, "policies": found}
    if action == "ALLOW":
        return RbacRules(fields, any_of(admitted.values()), not found)
    return RbacRules(fields, all_of(admitted.values()), matches_everyone)


def unevaluable_conditions(policy: Policy, traffic: Traffic) -> list[AttributeCondition]:
    return [item for item in policy.all_conditions() if not can_evaluate(item, traffic)]


class _RuleWriter:
    def __init__(self, matchers: Matchers, *, admits: bool) -> None:
        self._matchers = matchers
        self._admits = admits

    def write(self, rule: PolicyRule) -> Fields | None:
        """Returns the rule as an RBAC policy, or None if it can never match."""
        if rule.is_http_only and self._matchers.traffic is Traffic.TCP:
            return None
        permissions = self._alternatives(PERMISSION, rule.operations, rule.conditions)
        principals = self._alternatives(PRINCIPAL, rule.sources, rule.conditions)
        if not (permissions and principals):
            return None
        return {"permissions": permissions, "principals": principals}

    def _alternatives(
        self, side: Side, entries: Iterable[Conditions], conditions: Conditions
    ) -> list[Fields]:
        traffic, found = self._matchers.traffic, []
        common = [item for item in conditions if side_of(item.attribute) is side]
        for entry in entries:
            known = [item for item in (*entry, *common) if can_evaluate(item, traffic)]
            if not self._admits or len(known) == len(entry) + len(common):
                found.append(
                    side.all_of([part for item in known for part in self._matchers_for(side, item)])
                )
            elif traffic is Traffic.TCP:
                return []  # Istio drops the whole rule, and not just this entry
        return found

    def _matchers_for(self, side: Side, condition: AttributeCondition) -> Iterable[Fields]:
        def any_of(values: Iterable[str], wide: bool) -> Fields:
            each = (self._matchers.of(condition, value, wide=wide) for value in values)
            return side.any_of([matcher for matchers in each for matcher in matchers])

        if condition.values:
            yield any_of(condition.values, wide=not self._admits)
        if condition.not_values:
            yield side.negated(any_of(condition.not_values, wide=self._admits))
