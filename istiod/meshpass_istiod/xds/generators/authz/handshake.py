"""Refuses a TCP caller when its TLS handshake ends, before the application is dialled.

RBAC acts only on a caller's first bytes. One that sends none could read all that a server sends.
This filter asks only about identities and ports, and RBAC still decides the rest.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import re2
from envoy.extensions.filters.network.set_filter_state.v3 import set_filter_state_pb2

from meshpass._internal.pacing import Steps
from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER
from meshpass_istiod.ir.connection_conditions import (
    Condition,
    ConditionSubject,
    Group,
    Test,
    rewritten,
)
from meshpass_istiod.xds.generators.fragments import Fields

_PEER = "connection.uri_san_peer_certificate"
_LARGEST_PROGRAM = 90  # Envoy's CEL takes regular expressions of up to 100 instructions
_LONGEST_EXPRESSION = 99_000  # and expressions of up to 100,000 characters
_UNSAFE = re.compile(r"[^A-Za-z0-9:/._-]")
_NAMES_IN_A_LIST = 200
_HANDSHAKE_FIELD = 2 << 3 | 2  # the tag of on_downstream_tls_handshake, which xds-protos lacks


def choosing_cluster(format_string: str) -> Fields:
    source = {"text_format_source": {"inline_string": format_string}}
    return {"object_key": "envoy.tcp_proxy.cluster", "format_string": source}


def handshake_filter(admitted: Condition) -> Steps[Any | None]:
    """Builds the filter, or returns None if it would refuse nobody."""
    entries: dict[str, bytes] = {}  # by expression
    for conjunct in _conjuncts(admitted):
        answerable = yield from _answerable_part(conjunct)
        least_length = sum(sum(map(len, test.values)) for test in _tests_in(answerable))
        yield
        if answerable is True or least_length > _LONGEST_EXPRESSION:
            continue
        if len(expression := _expression(answerable)) <= _LONGEST_EXPRESSION:
            entries[expression] = _entry(expression)
    joined = b"".join(entries[item] for item in sorted(entries))
    return set_filter_state_pb2.Config.FromString(joined) if entries else None


def _answerable_part(condition: Condition) -> Steps[Condition]:
    unanswerable = set()
    for test in _tests_in(condition):
        if not (yield from _can_ask(test)):
            unanswerable.add(test)
    return rewritten(condition, lambda test: test in unanswerable or test)


def _tests_in(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
    elif isinstance(condition, Group):
        for part in condition.parts:
            yield from _tests_in(part)


def _conjuncts(admitted: Condition) -> Iterator[Condition]:
    """Splits a condition into parts that must all be true.

    If one part is too large for Envoy, the others are then still checked.
    """
    if isinstance(admitted, Group) and admitted.needs_all:
        for part in admitted.parts:
            yield from _conjuncts(part)
    elif isinstance(admitted, Test) and admitted.is_negated:
        values = sorted(admitted.values)
        step = 1 if admitted.subject is ConditionSubject.PEER_PATTERN else _NAMES_IN_A_LIST
        for start in range(0, len(values), step):
            yield replace(admitted, values=frozenset(values[start : start + step]))
    else:
        yield admitted


def _entry(expression: str) -> bytes:
    setting = choosing_cluster(f"%CEL({expression} ? '' : '{BLACK_HOLE_CLUSTER}')%")
    config = set_filter_state_pb2.Config(on_new_connection=[setting | {"skip_if_empty": True}])
    return bytes([_HANDSHAKE_FIELD, *config.SerializeToString(deterministic=True)[1:]])


def _can_ask(test: Test) -> Steps[bool]:
    if test.subject is not ConditionSubject.PEER_PATTERN:
        return test.subject in (ConditionSubject.PEER, ConditionSubject.PORT)
    for pattern in test.values:
        if re2.compile(_compact(pattern)).programsize > _LARGEST_PROGRAM:
            return False
        yield
    return True


def _expression(condition: Condition) -> str:
    if isinstance(condition, bool):
        return str(condition).lower()
    if not isinstance(condition, Test):
        operator = " && " if condition.needs_all else " || "
        return f"({operator.join(sorted(map(_expression, condition.parts)))})"
    values = sorted(condition.values)
    if condition.subject is ConditionSubject.PORT:
        asked = f"destination.port in [{','.join(values)}]"
    elif condition.subject is ConditionSubject.PEER:
        asked = f"{_PEER} in [{','.join(map(_quoted, values))}]"
    else:
        asked = " || ".join(f"{_PEER}.matches({_quoted(_compact(x))})" for x in values)
    return f"{'!' * condition.is_negated}({asked})"


def _compact(pattern: str) -> str:
    """Shrinks a regex. A SPIFFE ID is ASCII, and a byte wildcard compiles to far less."""
    for wide, narrow in ((".*", r"\C*"), (".+", r"\C+"), ("[^/]*", "[ -.0-~]*")):
        pattern = pattern.replace(wide, narrow)
    return f"^{pattern}$"


def _quoted(text: str) -> str:
    """Quotes text so that no character of a policy can end the string or the `%CEL(...)%`."""
    return f"'{_UNSAFE.sub(lambda found: _escape(found[0]), text)}'"


def _escape(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() else f"\\U{ord(character):08x}"
