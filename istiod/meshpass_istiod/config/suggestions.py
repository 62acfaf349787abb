"""What the author of a faulty field probably meant."""

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from msgspec import inspect

from meshpass_istiod.config import budget

_LIKENESS = 0.75
_MOST_LISTED = 8
_REMEDIES = {
    r"Expected `str\b.*got `(int|float|bool|date|datetime)`": "put it in quotes",
    r"Expected `(int|float|bool)\b.*got `str`": "write it with no quotes and no unit",
    r"Expected `array\b.*got `(?!null).*": "write a list, with '- ' before each item",
    r"Expected `object\b.*got `array`": "write its fields with no '- ' before them",
}

_type_of = cache(inspect.type_info)


def nearest(name: str, known: Iterable[str]) -> str:
    """Returns the known name that is most like this one, or "" if none is near."""
    by_lower_case = {item.lower(): item for item in sorted(known)}
    if exact := by_lower_case.get(name.lower()):
        return exact
    guesses, asked = budget.current().guesses, (name, *by_lower_case.values())
    if asked not in guesses and len(guesses) < budget.MOST_GUESSES:
        near = difflib.get_close_matches(name[:64].lower(), by_lower_case, 1, _LIKENESS)
        guesses[asked] = by_lower_case[near[0]] if near else ""
    return guesses.get(asked, "")


def respelled(content: Any, known: Iterable[str]) -> dict[str, Any]:
    """Returns the fields of unchecked data that are near a known name, each under that name."""
    pairs = content.items() if isinstance(content, dict) else ()
    return {meant: item for name, item in pairs if (meant := nearest(name, known))}


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Suggests a near name, or returns "" if there is none."""
    near = nearest(name, (item for item in known if item != name))
    return f"did you mean {near}?" if near else ""


def one_of(name: str, known: Iterable[str]) -> str:
    """Suggests the nearest choice, or else all the choices if they are few."""
    names = [item for item in known if item]
    listed = f"expected {' or '.join(names)}" if 0 < len(names) <= _MOST_LISTED else ""
    return did_you_mean(name, names) or listed


def for_refusal(message: str, where: str, model: type) -> str:
    """Given msgspec's message, and its path in `model`."""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        return _for_field(unknown[1], _types_along(where, model))
    if invalid := re.fullmatch(r"Invalid enum value '(.*)'", message, re.DOTALL):
        literal = _types_along(where, model)[-1]
        values = literal.values if isinstance(literal, inspect.LiteralType) else ()
        return one_of(invalid[1], map(str, values))
    return next((text for fault, text in _REMEDIES.items() if re.fullmatch(fault, message)), "")


def _for_field(name: str, types: list[inspect.Type]) -> str:
    """A field that is spelled well is most often indented badly."""
    *outer, own = map(_fields_of, types)
    for parent, kind in own.items():
        if any(name in _fields_of(inner) for inner in _itself_and_items(kind)):
            return f"it belongs under {parent}"
    if any(name in fields for fields in outer):
        return "it belongs further out; indent it less"
    return one_of(name, own)


def _types_along(where: str, model: type) -> list[inspect.Type]:
    types = [_type_of(model)]
    for name in re.findall(r"\.(\w+)|\[[^]]*\]", where):
        inner = _fields_of(types[-1]).get(name) if name else _item_of(types[-1])
        types.append(_plain(inner or inspect.AnyType()))
    return types


def _fields_of(kind: inspect.Type) -> dict[str, inspect.Type]:
    fields = kind.fields if isinstance(kind, inspect.StructType) else ()
    return {field.encode_name: _plain(field.type) for field in fields}


def _item_of(kind: inspect.Type) -> inspect.Type | None:
    if isinstance(kind, inspect.DictType):
        return kind.value_type
    return kind.item_type if isinstance(kind, inspect.CollectionType) else None


def _itself_and_items(kind: inspect.Type) -> Iterator[inspect.Type]:
    yield kind
    if item := _item_of(kind):
        yield item


def _plain(kind: inspect.Type) -> inspect.Type:
    """Returns a type without its `| None`."""
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind
