"""Reduces a filter chain's access policies to facts.

These say which rules are enforced, and how tokens and providers are checked. The two control planes
spell a rule differently, so what it matches is compared by requests, in the authorization tests.
"""

import json
import re

from tests.golden.istio.facts import flat, kind_of, without

# How a provider is tied to the rules that call it.
_WIRING = ("filter_enabled_metadata", "transport_api_version")
_NEVER = [{"not_rule": {"any": True}}]  # Istio's rule for an ALLOW that has none


def enforced_by(chain, sent, verb):
    *network_filters, last = chain["filters"]
    filters = last["typed_config"].get("http_filters", network_filters)
    facts = {}
    for item in filters:
        item = sent["filters"][item["name"]] if "config_discovery" in item else item
        settings = item.get("typed_config", {})
        match kind_of(item):
            case "RBAC":
                facts |= rules_in(settings)
            case "ExtAuthz":
                facts |= flat(without(settings, *_WIRING), "provider")
            case "JwtAuthentication":
                facts |= _tokens(settings)
    # A sidecar has one route to its application, so choosing again changes nothing.
    return {k: v for k, v in facts.items() if verb != "accept" or "clear_route_cache" not in k}


def rules_in(rbac):
    facts = {}
    for part, prefix in (("rules", "enforced"), ("shadow_rules", "evaluated")):
        if part in rbac:
            action = rbac[part].get("action", "ALLOW")
            rules = rbac[part].get("policies", {}).items()
            names = [_plain(name) for name, rule in rules if rule["permissions"] != _NEVER]
            if action == "ALLOW":
                facts[f"{prefix}.{action}"] = True  # with no rules, it refuses everyone
            facts |= {f"{prefix}.{action}.{name}": True for name in names}
    return facts


def _plain(name):
    """Istio names a rule in one way for Envoy, and in another for gRPC."""
    name = name.removeprefix("istio-ext-authz-")
    return re.sub(r"ns\[(.*)\]-policy\[(.*)\]-rule\[(.*)\]", r"\1-\2-\3", name)


def _tokens(settings):
    facts = flat(without(settings, "providers"), "jwt")
    for name, provider in settings["providers"].items():
        keys = json.loads(provider["local_jwks"]["inline_string"])
        facts |= flat(provider | {"local_jwks": keys}, f"jwt.{name}")
    return facts
