"""Checks the commonest rules that Envoy's protos declare for their fields.

Envoy checks the others itself, when a proxy is sent the patch.
"""

import operator
from functools import cache
from importlib import import_module
from typing import Any

from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.diagnostics import FieldPath

_BOUNDS = {
    "gt": (operator.gt, "more than"),
    "gte": (operator.ge, "at least"),
    "lt": (operator.lt, "less than"),
    "lte": (operator.le, "at most"),
}
_NUMBERS = ("uint32", "uint64", "int32", "int64", "double", "float")


@cache
def rules_of(field: Any) -> Any:
    return field.GetOptions().Extensions[import_module("validate.validate_pb2").rules]


def check_constraints(message: Any, path: FieldPath, *, is_whole: bool) -> None:
    """Raises InvalidError. A message that is not whole is merged, so it may lack any field."""
    choices, fields = _required_in(message.DESCRIPTOR) if is_whole else ([], [])
    for choice in choices:
        if not message.WhichOneof(choice.name):
            raise InvalidError(path, f"give one of {', '.join(x.name for x in choice.fields)}")
    given = dict(message.ListFields())
    for field, value in given.items():
        _check_bounds(value, rules_of(field), (*path, field.name))
    for field in fields:
        if field not in given:
            raise InvalidError((*path, field.name), "this is missing")


@cache
def _required_in(descriptor: Any) -> tuple[list[Any], list[Any]]:
    """Returns the oneofs and the other fields that a whole message must have."""
    required = import_module("validate.validate_pb2").required
    return (
        [x for x in descriptor.oneofs if x.GetOptions().Extensions[required]],
        [x for x in descriptor.fields if not x.containing_oneof and _is_required(rules_of(x))],
    )


def _is_required(rules: Any) -> bool:
    has_text = (rules.string.min_len or rules.string.min_bytes) and not rules.string.ignore_empty
    has_items = rules.repeated.min_items and not rules.repeated.ignore_empty
    is_set = rules.message.required or rules.duration.required or rules.any.required
    return bool(has_text or has_items or is_set)


def _check_bounds(value: Any, rules: Any, path: FieldPath) -> None:
    if (kind := rules.WhichOneof("type")) in _NUMBERS:
        number = getattr(value, "value", value)  # it may be in a wrapper
        for field, bound in getattr(rules, kind).ListFields():
            if field.name in _BOUNDS and not _BOUNDS[field.name][0](number, bound):
                raise InvalidError(path, f"expected {_BOUNDS[field.name][1]} {bound}")
