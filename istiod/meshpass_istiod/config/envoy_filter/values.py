"""Reads a patch's value into one of Envoy's protos, or says which field of it is wrong.

It takes all that Istio or Envoy takes: names in snake case or camel case, Go's durations, enums in
any case, and TypedStruct. Unlike them, it refuses an unknown field.
"""

import re
from contextlib import suppress
from functools import cache
from typing import Any

from google.protobuf import json_format

from meshpass._internal.durations import parse_duration
from meshpass._internal.xds import type_urls
from meshpass_istiod.config import budget, suggestions
from meshpass_istiod.config.conversion import InvalidError, is_deeper
from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.envoy_filter.constraints import check_constraints, rules_of
from meshpass_istiod.config.envoy_filter.envoy_types import message_class, why_envoy_lacks
from meshpass_istiod.config.virtual_service.matches import groups_in_regex

ROOTS_SCHEME = "kubernetes-roots://"  # Istio names a Secret's CAs as it does its key pair

_TYPED_STRUCTS = ("udpa.type.v1.TypedStruct", "xds.type.v3.TypedStruct")
_JSON = ("google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue")
_STEPS_PER_FIELD, _STEPS_PER_MESSAGE, _STEPS_PER_TYPE = 20, 20, 200
_DEEPEST = 85  # protobuf reads 100 levels, and the patched resource has some of its own


def parse_value(type_name: str, content: Any, path: FieldPath, *, is_whole: bool) -> Any:
    """Raises InvalidError. A value that is not whole will be merged into another."""
    message = message_class(type_name)()
    _fill(message, content, path, is_whole)
    return message


def _fill(message: Any, content: Any, path: FieldPath, is_whole: bool | None) -> None:
    """With None for `is_whole`, Envoy does not check the message's constraints."""
    name = message.DESCRIPTOR.full_name
    is_json = name in _JSON
    # Each level of free-form JSON takes three in a proto.
    if len(path) > _DEEPEST or (is_json and is_deeper(content, (_DEEPEST - len(path)) // 3)):
        raise InvalidError(path, "this is nested too deeply")
    budget.current().spend(_STEPS_PER_MESSAGE)
    message.SetInParent()
    if name == "google.protobuf.Any":
        _fill_any(message, _mapping(content, path), path, is_whole)
    elif name == "google.protobuf.Duration":
        _fill_duration(message, content, path)
    elif name.startswith("google.protobuf."):
        _parse(content, message, path)
    else:
        _fill_fields(message, _mapping(content, path), path, is_whole)


def _fill_fields(
    message: Any, content: dict[str, Any], path: FieldPath, is_whole: bool | None
) -> None:
    descriptor, seen = message.DESCRIPTOR, dict[str, str]()
    for name, item in content.items():
        budget.current().spend(_STEPS_PER_FIELD)
        if (field := _fields_of(descriptor).get(name)) is None:
            hint = suggestions.one_of(name, descriptor.fields_by_name)
            raise InvalidError((*path, name), f"{descriptor.name} has no such field", hint)
        if (other := seen.setdefault((field.containing_oneof or field).full_name, name)) != name:
            raise InvalidError((*path, name), f"give this or {other}, and not both")
        if item is not None:
            is_checked = is_whole is not None and not rules_of(field).message.skip
            _fill_field(message, field, item, (*path, name), is_whole if is_checked else None)
    if descriptor.name == "RegexMatcher" and message.regex:
        try:
            groups_in_regex(message.regex, "regex")
        except ValueError as error:
            raise InvalidError((*path, "regex"), str(error).removeprefix("regex: ")) from None
    if descriptor.name == "SdsSecretConfig" and str(path[-1]).lower().startswith("validation"):
        message.name = re.sub("^kubernetes://", ROOTS_SCHEME, message.name)
    if is_whole is not None:
        check_constraints(message, path, is_whole=is_whole)


@cache
def _fields_of(descriptor: Any) -> dict[str, Any]:
    return {**descriptor.fields_by_camelcase_name, **descriptor.fields_by_name}


def _fill_field(
    message: Any, field: Any, content: Any, path: FieldPath, is_whole: bool | None
) -> None:
    kind, target = field.message_type, getattr(message, field.name)
    of_items = None if is_whole is None else True  # a merge never merges into an item
    if kind is None:
        _parse({field.name: _enum_names(field, content)}, message, path)
    elif kind.GetOptions().map_entry:
        of_key, of_value = kind.fields
        if of_value.message_type and of_key.type == of_key.TYPE_STRING:
            for key, item in _mapping(content, path).items():
                _fill(target[key], item, (*path, key), of_items)
        else:
            _parse({field.name: content}, message, path)
    elif field.is_repeated:
        if not isinstance(content, list):
            raise InvalidError(path, "expected a list", "write '- ' before each item")
        for index, item in enumerate(content):
            _fill(target.add(), item, (*path, index), of_items)
    else:
        _fill(target, content, path, is_whole)


def _fill_any(body: Any, content: dict[str, Any], path: FieldPath, is_whole: bool | None) -> None:
    if not content:
        return
    fields = {name: item for name, item in content.items() if name != "@type"}
    name = _type_in(content.get("@type"), (*path, "@type"))
    if name in _TYPED_STRUCTS and fields.keys() <= {"type_url", "typeUrl", "value"}:
        inner = _type_in(fields.get("type_url") or fields.get("typeUrl"), (*path, "type_url"))
        # With its own type it can be checked and merged. Any other is left to Envoy.
        if message_class(inner):
            name, fields, path = inner, fields.get("value") or {}, (*path, "value")
    elif name.startswith("google.protobuf.") and name != "google.protobuf.Empty":
        fields, path = fields.get("value", {}), (*path, "value")
    if not (kind := message_class(name)):
        hint = "if Envoy has it, write it as a TypedStruct"
        raise InvalidError((*path, "@type"), f"{name} is not a known type", hint)
    _fill(message := kind(), fields, path, is_whole)
    body.type_url = type_urls.PREFIX + name
    body.value = message.SerializeToString(deterministic=True)


def _type_in(url: Any, path: FieldPath) -> str:
    budget.current().spend(_STEPS_PER_TYPE)
    if not (url and isinstance(url, str)):
        raise InvalidError(path, "expected a type's URL")
    if reason := why_envoy_lacks(name := url.rpartition("/")[2]):
        raise InvalidError(path, reason)
    return name


def _fill_duration(message: Any, content: Any, path: FieldPath) -> None:
    if isinstance(content, dict) and content.keys() <= {"seconds", "nanos"}:
        with suppress(TypeError, ValueError):
            message.seconds, message.nanos = content.get("seconds", 0), content.get("nanos", 0)
            message.ToJsonString()  # which checks their ranges
            return
    try:
        message.FromMicroseconds(round(parse_duration(str(content)) * 10**6))
    except ValueError as error:
        raise InvalidError(path, str(error)) from None


def _enum_names(field: Any, content: Any) -> Any:
    if field.enum_type and isinstance(content, list):
        return [_enum_names(field, item) for item in content]
    if field.enum_type and isinstance(content, str):
        names = field.enum_type.values_by_name
        return next((name for name in names if name.lower() == content.lower()), content)
    return content


def _parse(content: Any, message: Any, path: FieldPath) -> None:
    try:
        json_format.ParseDict(content, message)
        if message.DESCRIPTOR.full_name in _JSON:
            json_format.MessageToDict(message)  # no config dump could show YAML's infinity
    except (json_format.Error, TypeError, ValueError, OverflowError) as error:
        raise InvalidError(path, str(error).rstrip(".")) from None


def _mapping(content: Any, path: FieldPath) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InvalidError(path, "expected a mapping")
    return content
