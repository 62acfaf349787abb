"""Reads from Envoy's RBAC rules which connections they admit."""

import json
import re
from collections.abc import Callable

from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.connection_conditions import (
    Condition,
    ConditionSubject,
    Test,
    all_of,
    any_of,
)
from meshpass_istiod.xds.generators.fragments import Fields

_ADDRESSES = {
    "direct_remote_ip": ConditionSubject.SOURCE,
    "remote_ip": ConditionSubject.CLIENT,
    "destination_ip": ConditionSubject.DESTINATION,
}
_OF_REQUEST = ("header", "url_path", "sourced_metadata")


def passing(rules: Fields | None, traffic: Traffic) -> Condition:
    """Returns the connections that the rules admit: for HTTP, those where some request may pass."""
    if rules is None:
        return True
    matchers = [
        {"and_ids": {"ids": [{"or_ids": {"ids": side}} for side in policy.values()]}}
        for policy in rules["policies"].values()
    ]
    return _read({"or_ids": {"ids": matchers}}, traffic, rules["action"] != "ALLOW")


def unknown(description: str) -> Condition:
    return Test(ConditionSubject.OTHER, frozenset([description]))


def _read(matcher: Fields, traffic: Traffic, is_negated: bool) -> Condition:
    ((kind, content),) = matcher.items()
    word = kind.partition("_")[0]
    if word == "not":
        return _read(content, traffic, not is_negated)
    if word in ("and", "or"):
        (parts,) = content.values()
        join: Callable[[list[Condition]], Condition]
        join = all_of if (word == "and") != is_negated else any_of
        # A thousand identities may be revoked, and they make one test.
        names = frozenset(filter(None, map(_exact_peer, parts))) if word == "or" else frozenset()
        others = (part for part in parts if not (names and _exact_peer(part)))
        named: list[Condition] = [Test(ConditionSubject.PEER, names, is_negated)] if names else []
        return join([*named, *(_read(part, traffic, is_negated) for part in others)])
    if kind == "any":
        return not is_negated
    if traffic is Traffic.HTTP and kind in _OF_REQUEST:
        return True  # the next request may differ
    subject, value = _subject_and_value(kind, content)
    return Test(subject, frozenset([value]), is_negated)


def _exact_peer(matcher: Fields) -> str | None:
    peer = matcher.get("authenticated")
    return peer["principal_name"].get("exact") if peer else None


def _subject_and_value(kind: str, content: Fields) -> tuple[ConditionSubject, str]:
    if kind == "destination_port":
        return ConditionSubject.PORT, str(content)
    if kind in _ADDRESSES:
        return _ADDRESSES[kind], f"{content['address_prefix']}/{content['prefix_len']['value']}"
    if kind == "sourced_metadata":
        # Its older spelling keeps the digest that Envoy holds, so that an upgrade drains nothing.
        kind, content = "metadata", content["metadata_matcher"]
    match content if kind == "authenticated" else None:
        case {"principal_name": {"exact": name}}:
            return ConditionSubject.PEER, name
        case {"principal_name": {"prefix": start}}:
            return ConditionSubject.PEER_PATTERN, f"{re.escape(start)}.*"
        case {"principal_name": {"safe_regex": {"regex": pattern}}}:
            return ConditionSubject.PEER_PATTERN, pattern
    return ConditionSubject.OTHER, json.dumps([kind, content], sort_keys=True)
