"""Settings that are declared once, with name, type, default and help, and checked at start."""

import json
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from meshpass._internal.durations import format_duration, parse_duration
from meshpass._internal.errors import MeshpassError

T = TypeVar("T")

# A parser raises ValueError("expected ...") for text that it cannot take.
Parser = Callable[[str], T]


class Layer(NamedTuple):
    """One place that settings come from."""

    origin: str
    values: Mapping[str, str]


def camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def layer_of(origin: str, fields: object) -> Layer:
    """Returns a layer from a YAML mapping. Names may be in either of protobuf's spellings."""
    if not isinstance(fields, dict | None):
        raise MeshpassError(f"{origin} must be a mapping, with lines of 'name: value'")
    values = {
        camel_case(str(name)): (
            value if isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)
        )
        for name, value in (fields or {}).items()
        if value is not None
    }
    return Layer(origin, values)


class Setting(Generic[T]):
    """Declared in the body of a `Settings` class. Empty text counts as unset."""

    def __init__(
        self, name: str, parse: Parser[T], default: str, summary: str, *, private: bool = False
    ) -> None:
        """The text of a `private` setting may hold a secret, and is never shown."""
        self.name = name
        self.parse = parse
        self.default = default
        self.summary = summary
        self.private = private

    def __get__(self, settings: "Settings", owner: type) -> T:
        value: T = settings.values[self.name]
        return value


class Settings:
    def __init__(self, *layers: Layer) -> None:
        """Read every declared setting. Later layers win."""
        self.values: dict[str, Any] = {}
        self.origins: dict[str, str] = {}  # of the settings that are not at their default
        self.texts: dict[str, str] = {}  # of the same
        for setting in self.declared():
            for layer in layers:
                if given := layer.values.get(setting.name, "").strip():
                    self.texts[setting.name], self.origins[setting.name] = given, layer.origin
            text = self.texts.get(setting.name, setting.default)
            try:
                self.values[setting.name] = setting.parse(text)
            except ValueError as error:
                origin = self.origins[setting.name]
                shown = "not valid" if setting.private else repr(text)
                raise MeshpassError(f"{setting.name} in {origin} is {shown}: {error}") from None

    @classmethod
    def declared(cls) -> list[Setting[Any]]:
        members = (member for base in cls.__mro__ for member in vars(base).values())
        return [member for member in members if isinstance(member, Setting)]

    @classmethod
    def describe(cls) -> str:
        """Returns the settings, laid out for `--help`."""
        return "\n".join(
            f"  {setting.name}{f' (default {setting.default})' if setting.default else ''}\n"
            f"{wrap_help(setting.summary)}"
            for setting in cls.declared()
        )


def wrap_help(description: str) -> str:
    """Indents a description under its setting's name, and wraps it for an 80-column terminal."""
    indent = " " * 6
    return textwrap.fill(
        description,
        width=79,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def optional(parse: Parser[T]) -> Parser[T | None]:
    return lambda text: parse(text) if text else None


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError("expected true or false")
    return text.lower() in ("true", "t", "1")


def integer(lowest: int, highest: int) -> Parser[int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"-?[0-9]{1,20}", text) or not lowest <= int(text) <= highest:
            raise ValueError(f"expected a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def fraction(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]*)?|\.[0-9]+", text) or float(text) > 1:
        raise ValueError("expected a number from 0 to 1")
    return float(text)


def duration(at_least: float = 0) -> Parser[float]:
    def parse(text: str) -> float:
        if (seconds := parse_duration(text)) < at_least:
            raise ValueError(f"expected at least {format_duration(at_least)}")
        return seconds

    return parse


def one_of(*choices: str) -> Parser[str]:
    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"expected {' or '.join(choices)}")

    return parse
