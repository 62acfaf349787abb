"""Refuses a TCP caller when its TLS handshake ends, before the application is dialled.

RBAC acts only on a caller's first bytes. One that sends none could read all that a server sends.
This filter asks only about identities and ports, and RBAC still decides the rest.
"""

from typing import Any

import re2
from envoy.extensions.filters.network.set_filter_state.v3 import set_filter_state_pb2

from meshpass_istiod.discovery.access.conditions import Condition, Subject, Test, rewritten
from meshpass_istiod.discovery.generators.fragments import Fields
from meshpass_istiod.discovery.routing import BLACK_HOLE_CLUSTER

_PEER = "connection.uri_san_peer_certificate"
_LARGEST_PROGRAM = 90  # Envoy's CEL takes regular expressions of up to 100 instructions
_LONGEST_EXPRESSION = 99_000  # and expressions of up to 100,000 characters
_HANDSHAKE_FIELD = 2 << 3 | 2  # the tag of on_downstream_tls_handshake, which xds-protos lacks


def choosing_cluster(format_string: str) -> Fields:
    source = {"text_format_source": {"inline_string": format_string}}
    return {"object_key": "envoy.tcp_proxy.cluster", "format_string": source}


def handshake_filter(admitted: Condition) -> Any | None:
    """None if it would refuse nobody."""
    answerable = rewritten(admitted, lambda test: test if _can_ask(test) else True)
    if answerable is True or len(expression := _expression(answerable)) > _LONGEST_EXPRESSION:
        return None
    choice = choosing_cluster(f"%CEL({expression} ? '' : '{BLACK_HOLE_CLUSTER}')%")
    config = set_filter_state_pb2.Config(on_new_connection=[choice | {"skip_if_empty": True}])
    encoded = config.SerializeToString(deterministic=True)
    return set_filter_state_pb2.Config.FromString(bytes([_HANDSHAKE_FIELD]) + encoded[1:])


def _can_ask(test: Test) -> bool:
    if test.subject is Subject.PEER_PATTERN:
        return all(re2.compile(_compact(x)).programsize <= _LARGEST_PROGRAM for x in test.values)
    return test.subject in (Subject.PEER, Subject.PORT)


def _expression(condition: Condition) -> str:
    if isinstance(condition, bool):
        return str(condition).lower()
    if not isinstance(condition, Test):
        operator = " && " if condition.needs_all else " || "
        return f"({operator.join(sorted(map(_expression, condition.parts)))})"
    values = sorted(condition.values)
    if condition.subject is Subject.PORT:
        asked = f"destination.port in [{','.join(values)}]"
    elif condition.subject is Subject.PEER:
        asked = f"{_PEER} in [{','.join(map(_quoted, values))}]"
    else:
        asked = " || ".join(f"{_PEER}.matches({_quoted(_compact(x))})" for x in values)
    return f"{'!' * condition.is_negated}({asked})"


def _compact(pattern: str) -> str:
    """An id is ASCII, and a wildcard for a byte is far smaller than one for a character."""
    for wide, narrow in ((".*", r"\C*"), (".+", r"\C+"), ("[^/]*", "[ -.0-~]*")):
        pattern = pattern.replace(wide, narrow)
    return f"^{pattern}$"


def _quoted(text: str) -> str:
    """No character of a policy can end the string, or the format's `%CEL(...)%`."""
    escaped = (x if x.isascii() and (x.isalnum() or x in ":/.-_") else _escape(x) for x in text)
    return f"'{''.join(escaped)}'"


def _escape(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() else f"\\U{ord(character):08x}"
