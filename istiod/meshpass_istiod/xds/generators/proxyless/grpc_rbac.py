"""What a proxyless gRPC server enforces. It can check no token and ask no provider."""

from collections.abc import Iterator

from meshpass._internal.pacing import Steps
from meshpass_istiod.config.authorization_policy.attributes import Attribute, AttributeCondition
from meshpass_istiod.config.request_authentication.spec import JwtRule, TokenHeader
from meshpass_istiod.ir.authz import EffectivePolicy, Policy, PolicyRule, Traffic
from meshpass_istiod.xds.generators.authz.rbac import rbac_rules
from meshpass_istiod.xds.generators.fragments import Fields

_USUAL_PLACE = TokenHeader(name="authorization")


def proxyless_rules(effective_policy: EffectivePolicy) -> Steps[dict[str, Fields | None]]:
    """Returns the RBAC rules for DENY and for ALLOW."""
    refused = effective_policy.enforced("DENY", "CUSTOM")
    if headers := [
        item for issuer in effective_policy.issuers for item in _token_headers(issuer.rule)
    ]:
        # The application would take these for checked.
        rule = PolicyRule(tuple((item,) for item in dict.fromkeys(headers)), ((),), ())
        refused.append(Policy("", "unchecked token", "DENY", (rule,)))
    domains, found = effective_policy.trust_domains, {}
    for action, policies in (("DENY", refused), ("ALLOW", effective_policy.enforced("ALLOW"))):
        found[action] = (yield from rbac_rules(action, policies, Traffic.PROXYLESS, domains)).fields
    return found


def _token_headers(rule: JwtRule) -> Iterator[AttributeCondition]:
    is_elsewhere = rule.from_params or rule.from_cookies
    places = rule.from_headers or (() if is_elsewhere else (_USUAL_PLACE,))
    for name in (*(item.name.lower() for item in places), *rule.output_headers):
        yield AttributeCondition(Attribute.HEADER, ("*",), (), (name,))
    if rule.from_cookies:
        yield AttributeCondition(Attribute.HEADER, ("*",), (), ("cookie",))
