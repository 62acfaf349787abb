"""What a proxyless gRPC server enforces. It can check no token and ask no provider."""

from collections.abc import Iterator

from meshpass_istiod.config.attributes import Attribute, Question
from meshpass_istiod.config.request_authentication import JwtRule, TokenHeader
from meshpass_istiod.discovery.access.policy import Demands, Policy, Rule, Traffic
from meshpass_istiod.discovery.access.rbac import rbac_rules
from meshpass_istiod.discovery.generators.fragments import Fields

_USUAL_PLACE = TokenHeader(name="authorization")


def proxyless_rules(demands: Demands) -> dict[str, Fields | None]:
    """By action."""
    refused = demands.enforced("DENY", "CUSTOM")
    if headers := [item for issuer in demands.issuers for item in _token_headers(issuer.rule)]:
        # The application would take these for checked.
        rule = Rule(tuple((item,) for item in dict.fromkeys(headers)), ((),), ())
        refused.append(Policy("", "unchecked token", "DENY", (rule,)))
    return {
        action: rbac_rules(action, policies, Traffic.PROXYLESS, demands.trust_domains)
        for action, policies in (("DENY", refused), ("ALLOW", demands.enforced("ALLOW")))
    }


def _token_headers(rule: JwtRule) -> Iterator[Question]:
    is_elsewhere = rule.from_params or rule.from_cookies
    places = rule.from_headers or (() if is_elsewhere else (_USUAL_PLACE,))
    for name in (*(item.name.lower() for item in places), *rule.output_headers):
        yield Question(Attribute.HEADER, ("*",), (), (name,))
    if rule.from_cookies:
        yield Question(Attribute.HEADER, ("*",), (), ("cookie",))
