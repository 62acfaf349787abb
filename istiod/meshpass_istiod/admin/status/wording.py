"""Routes and policies in a few words each."""

from collections.abc import Iterator

from meshpass_istiod.config.virtual_service.matches import HttpMatch, StringMatch
from meshpass_istiod.config.virtual_service.spec import HttpRoute
from meshpass_istiod.ir.authz import Conditions, Policy


def match_in_words(match: HttpMatch) -> str:
    named = {
        "path": match.uri,
        "method": match.method,
        "authority": match.authority,
        "scheme": match.scheme,
        **{f"header {name}": value for name, value in match.headers.items()},
        **{f"not header {name}": value for name, value in match.without_headers.items()},
        **{f"query {name}": value for name, value in match.query_params.items()},
    }
    terms = [f"{name} {_value_in_words(value)}" for name, value in named.items() if value]
    terms += [f"port {match.port}"] * bool(match.port)
    return " and ".join(terms) or "every request"


def extras_of(route: HttpRoute) -> Iterator[str]:
    """Describes what a route does besides forwarding the request."""
    if route.redirect:
        yield "a redirect"
    if route.direct_response:
        yield f"status {route.direct_response.status}"
    if route.timeout:
        yield f"timeout {route.timeout}"
    given = {
        "rewrite": route.rewrite,
        "retries": route.retries,
        "fault": route.fault,
        "mirror": route.mirrors,
        "CORS": route.cors_policy,
    }
    yield from (f"with {name}" for name, value in given.items() if value)


def rules_in_words(policy: Policy) -> list[str]:
    lines = []
    for rule in policy.rules:
        parts = {"from": rule.sources, "to": rule.operations, "when": (rule.conditions,)}
        terms = [
            f"{word} {' or '.join(map(_conditions_in_words, choices))}"
            for word, choices in parts.items()
            if all(choices)
        ]
        terms += ["HTTP requests"] * rule.is_http_only
        lines.append("; ".join(terms) or "everything")
    return lines or ["nothing"]


def _conditions_in_words(conditions: Conditions) -> str:
    terms = []
    for item in conditions:
        name = " ".join([item.attribute.value, *item.names])
        terms += [f"{name} {', '.join(item.values)}"] * bool(item.values)
        terms += [f"{name} not {', '.join(item.not_values)}"] * bool(item.not_values)
    return " and ".join(terms)


def _value_in_words(match: StringMatch) -> str:
    if match.takes_any_value:
        return "is there"
    if match.regex:
        return f"matches {match.regex}"
    return f"starts with {match.prefix}" if match.prefix else f"is {match.exact}"
