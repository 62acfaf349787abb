"""Authorization policies as Envoy's RBAC rules, which gRPC reads too.

A condition that cannot be evaluated, such as a path on a TCP port, counts against the caller.
"""

from collections.abc import Iterable, Sequence

from meshpass_istiod.config.authorization_policy.attributes import AttributeCondition
from meshpass_istiod.ir.authz import Conditions, Policy, PolicyRule, Traffic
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


def rbac_rules(
    action: str, policies: Sequence[Policy], traffic: Traffic, trust_domains: tuple[str, ...]
) -> Fields | None:
    """Returns RBAC rules with Envoy's `action`, or None, which passes all, for no policies."""
    found = {}
    for policy in policies:
        matchers = Matchers(traffic, policy.namespace, trust_domains)
        for index, rule in enumerate(policy.rules):
            if written := _RuleWriter(matchers, admits=policy.action == "ALLOW").write(rule):
                found[f"ns[{policy.namespace}]-policy[{policy.name}]-rule[{index}]"] = written
    return {"action": action, "policies": found} if policies else None


def stops_everyone(rules: Fields | None) -> bool:
    if rules is None:
        return False
    if rules["action"] == "ALLOW":
        return not rules["policies"]
    policies = rules["policies"].values()
    return any(ANY in item["permissions"] and ANY in item["principals"] for item in policies)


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
