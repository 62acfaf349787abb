"""Turns plain data into a model, or into a finding that names the faulty field."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from meshpass._internal.document_tree import lacks_space
from meshpass_istiod.config import suggestions
from meshpass_istiod.config.diagnostics import Code, FieldPath, shortened

M = TypeVar("M")
_CONDITIONS = {
    *(("labels",), ("matchLabels",), ("sourceLabels",)),
    *(("match", "headers"), ("match", "withoutHeaders"), ("match", "queryParams")),
    ("rules", "claims"),
}
_CLIENT_TLS = {("trafficPolicy", "tls"), ("portLevelSettings", "tls")}


class InvalidError(Exception):
    """A field is invalid. The caller knows the resource, and adds it to `finding`."""

    def __init__(self, path: FieldPath, message: str, suggestion: str = "") -> None:
        self.finding = Code.INVALID_FIELD.at(None, path, shortened(message), suggestion)


def without_nulls(value: Any, path: tuple[str, ...] = ()) -> Any:
    """Returns a value as Kubernetes stores it: keys are text, and a null field is unset."""
    if isinstance(value, list):
        return [without_nulls(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    # A condition with no value stays, to be refused: dropping it would widen what is matched.
    # So does {mode:SIMPLE}, which lacks a space, and so is a key with no value to YAML.
    are_conditions = path[-1:] in _CONDITIONS or path[-2:] in _CONDITIONS
    # Emptied, a client's TLS settings such as {SIMPLE} would mean plain text.
    is_blank_tls = path[-2:] in _CLIENT_TLS and all(item is None for item in value.values())
    return {
        str(name): without_nulls(item, (*path[-1:], str(name)))
        for name, item in value.items()
        if item is not None or are_conditions or is_blank_tls or lacks_space(str(name))
    }


def refuse_bare_keys(given: Any, converted: Any, *path: str | int) -> None:
    """Raises InvalidError for an unknown field with no value, which `without_nulls` has dropped."""
    if isinstance(converted, msgspec.Struct) and isinstance(given, dict):
        names = converted.__struct_encode_fields__
        for name, item in given.items():
            if isinstance(item, dict | list) and name in names:
                attribute = converted.__struct_fields__[names.index(name)]
                refuse_bare_keys(item, getattr(converted, attribute), *path, name)
            elif (
                item is None
                and name not in names
                and converted.__struct_config__.forbid_unknown_fields
            ):
                raise InvalidError((*path, name), "unknown field", "write it as 'name: value'")
            elif item is None and (*path[-1:], name) == ("tls", "mode"):
                raise InvalidError((*path, name), "this has no value; give it one")
    elif isinstance(converted, dict) and isinstance(given, dict):
        for name in converted.keys() & given.keys():
            refuse_bare_keys(given[name], converted[name], *path, name)
    elif isinstance(converted, tuple) and isinstance(given, list):
        for index, (item, model) in enumerate(zip(given, converted, strict=False)):
            refuse_bare_keys(item, model, *path, index)


def convert(content: Any, model: type[M], *path_to_it: str | int) -> M:
    try:
        return msgspec.convert(content, model, str_keys=True)
    except msgspec.ValidationError as error:
        # msgspec gives the path in its message alone.
        message, _, where = str(error).partition(" - at `")
    path: list[str | int] = [*path_to_it]
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", where.split("[...]")[0]):
        path.append(name or int(index))
    suggestion = suggestions.for_refusal(message, where, model)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        raise InvalidError((*path, unknown[1]), "unknown field", suggestion)
    if checked := re.fullmatch(r"([a-z]\w*): (.*)", message, re.DOTALL):
        raise InvalidError((*path, checked[1]), checked[2])
    raise InvalidError(tuple(path), message, suggestion)


def mappings_in(content: Any) -> Iterator[dict[str, Any]]:
    """Every mapping in unchecked data, at any depth."""
    if isinstance(content, dict):
        yield content
    if isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            yield from mappings_in(item)


def as_list(value: Any) -> list[Any]:
    """Unchecked data may have a single item in place of a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return not levels or any(is_deeper(child, levels - 1) for child in children)
