"""Istio's wildcards, as Envoy's string matchers.

Istio reads a few patterns more widely or more narrowly than its reference says. So each of those
has two readings here: a narrow one that admits no more than Istio does, and a wide one that refuses
no less.
"""

import re
from collections.abc import Sequence

from meshpass_istiod.config.authorization_policy.attributes import ANY_SEGMENTS, ONE_SEGMENT
from meshpass_istiod.xds.generators.fragments import Fields
from meshpass_istiod.xds.generators.tls.server_identities import NOBODY

_THIS_DOMAIN = "cluster.local"  # stands for the mesh's own, whatever that is
_SEGMENT = r"a-zA-Z0-9._~%!$&'()*+,;:@=\-"  # what Envoy's path templates take
_NARROW_OPERATORS = {ONE_SEGMENT: f"[{_SEGMENT}]+", ANY_SEGMENTS: f"[{_SEGMENT}/]*"}
_WIDE_OPERATORS = {ONE_SEGMENT: "[^/]+", ANY_SEGMENTS: ".*"}


def regex(pattern: str) -> Fields:
    return {"safe_regex": {"regex": pattern}}


def text(value: str) -> Fields:
    """Returns a string matcher. A star is a wildcard at the start, or else at the end."""
    if value == "*":
        return regex(".+")
    if value.startswith("*"):
        return {"suffix": value[1:]}
    return {"prefix": value[:-1]} if value.endswith("*") else {"exact": value}


def hosts(value: str, *, wide: bool) -> list[Fields]:
    """Routing ignores a Host's port and final dot, so adding either must not evade a DENY."""
    if not wide or value.endswith("*"):
        return [text(value)]
    name = re.sub(r":[0-9]+\Z", "", value)
    name, port = name.removesuffix("."), value.removeprefix(name)
    spellings = (name, f"{name}.")
    found = [text(item + port) for item in spellings if item]
    if not port:
        with_port = "contains" if name.startswith("*") else "prefix"
        found += ({with_port: f"{item.removeprefix('*')}:"} for item in spellings)
    return found


def principals(
    value: str, trust_domains: Sequence[str], *, wide: bool, is_exact: bool = False
) -> list[Fields]:
    """With `is_exact`, the star in `*.example/ns/a/sa/b` stays inside the trust domain."""
    is_ours_by_name = value.startswith(f"{_THIS_DOMAIN}/") and _THIS_DOMAIN not in trust_domains
    if is_exact and is_ours_by_name and value.endswith("*") and value.count("/") != 4:
        # Istio leaves this one as it is, so it would match only a foreign domain of that name.
        return [{"exact": NOBODY}]
    anything = "[^/]*" if is_exact and re.match(r"\*[^/]+/ns/", value) else ".*"
    return [
        regex(f"spiffe://{anything}{re.escape(name[1:])}")
        if name[0] == "*"
        else text(f"spiffe://{name}")
        for name in _in_each_domain(value, trust_domains, wide)
    ]


def _in_each_domain(value: str, trust_domains: Sequence[str], wide: bool) -> list[str]:
    domain, _, path = value.partition("/")
    if domain == "*" or not (path.count("/") == 3 or (wide and path)):
        return [value]
    ending = [name for name in trust_domains if domain[:1] == "*" and name.endswith(domain[1:])]
    starting = domain[-1:] == "*" and any(name.startswith(domain[:-1]) for name in trust_domains)
    if not (ending or starting or domain in (*trust_domains, _THIS_DOMAIN)):
        return [value]
    names = [value if name in ending else f"{name}/{path}" for name in trust_domains]
    return list(dict.fromkeys([*names, value] if wide else names))


def namespace(value: str, *, wide: bool, only_in: Sequence[str] = ()) -> Fields:
    """Istio's star runs on past the namespace, so that `*a` takes every id, by its `/sa`."""
    anything = ".*" if wide else "[^/]*"
    name = anything.join(map(re.escape, value.split("*")))
    return regex(f"spiffe://{_one_of(only_in) or anything}/ns/{name}/.*")


def service_account(value: str, own_namespace: str, only_in: Sequence[str] = ()) -> Fields:
    home, _, name = value.rpartition("/")
    home, name = re.escape(home or own_namespace), re.escape(name)
    return regex(f"spiffe://{_one_of(only_in) or '.+'}/ns/{home}/(.+/)?sa/{name}(/.+)?")


def _one_of(trust_domains: Sequence[str]) -> str:
    return f"({'|'.join(map(re.escape, trust_domains))})" if trust_domains else ""


def path_template(value: str, *, wide: bool) -> Fields:
    """Turns a path template into a regex matcher.

    In Istio no operator takes a character such as `|`, so one in a path evades a DENY.
    """
    operators = _WIDE_OPERATORS if wide else _NARROW_OPERATORS
    return regex("/".join(operators.get(part) or re.escape(part) for part in value.split("/")))


def issuers_and_subjects(value: str, *, wide: bool) -> list[tuple[Fields, Fields]]:
    """Splits `<issuer>/<subject>`. Istio cuts at the last slash, though a subject may have one."""
    anything = text("*")
    if value.startswith("*"):
        uncut = (anything, text(value))
    else:
        uncut = (text(value), anything if value.endswith("*") else {"exact": ""})
    readings = [uncut]
    for slash in re.finditer("/", value):
        issuer, subject = value[: slash.start()], value[slash.end() :]
        if value.startswith("*"):
            readings.append((text(issuer), {"exact": subject}))
        elif value.endswith("*"):
            rest = {"prefix": subject[:-1]} if subject != "*" else anything
            readings.append(({"exact": issuer}, rest))
        else:
            readings.append(({"exact": issuer}, {"exact": subject}))
    return readings if wide else readings[-1:]
