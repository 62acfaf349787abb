"""Flags as Go's pflag reads them, each backed by variables.

argparse cannot do this: a switch takes `=false` but never the next word, any other flag takes the
next word whatever it looks like, and an empty flag overrides a variable.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Parser, wrap_help

T = TypeVar("T")

_SEE_HELP = "See 'meshpass-agent istio-iptables --help'."


@dataclass(frozen=True)
class Flag(Generic[T]):
    """Declared in the body of a `Flags` class. Empty text stands for the default."""

    names: str  # such as "-n --dry-run DRY_RUN"; of two variables, the later wins
    parse: Parser[T]
    default: str
    summary: str
    is_switch: bool = False

    @property
    def variables(self) -> list[str]:
        return [name for name in self.names.split() if not name.startswith("-")]

    def __get__(self, flags: "Flags", owner: type) -> T:
        value: T = flags.values[self]
        return value


class Flags:
    """Parses a subclass's flags as Go's pflag does, with environment variables as defaults."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self.words: list[str] = []  # the arguments that are not flags
        self.given: dict[Flag[Any], tuple[str, str]] = {
            flag: (variable, environment[variable])
            for flag in self.declared()
            for variable in flag.variables
            if environment.get(variable, "").strip()
        }
        self._read(iter(arguments))
        self.values = {flag: self._value(flag) for flag in self.declared()}

    @classmethod
    def declared(cls) -> list[Flag[Any]]:
        return [value for value in vars(cls).values() if isinstance(value, Flag)]

    @classmethod
    def describe(cls) -> str:
        """Returns the flags and their variables, laid out for `--help`."""
        return "\n".join(
            f"  {', '.join(flag.names.split())}"
            f"{f' (default {flag.default})' if flag.default and not flag.is_switch else ''}\n"
            f"{wrap_help(flag.summary)}"
            for flag in cls.declared()
        )

    def _read(self, arguments: Iterator[str]) -> None:
        for word in arguments:
            if word == "--":
                self.words += arguments
            elif word.startswith("--"):
                name, equals, text = word.partition("=")
                self._take(name, text if equals else None, arguments)
            elif word.startswith("-") and word != "-":
                self._read_letters(word[1:], arguments)
            else:
                self.words.append(word)

    def _read_letters(self, letters: str, arguments: Iterator[str]) -> None:
        name, rest = f"-{letters[0]}", letters[1:]
        if rest and rest[0] != "=" and self._find(name).is_switch:
            self._take(name, None, arguments)
            self._read_letters(rest, arguments)
        else:
            self._take(name, rest.removeprefix("=") if rest else None, arguments)

    def _take(self, name: str, text: str | None, arguments: Iterator[str]) -> None:
        flag = self._find(name)
        if text is None:
            text = "true" if flag.is_switch else next(arguments, None)
        if text is None:
            raise MeshpassError(f"{name} needs a value", _SEE_HELP)
        self.given[flag] = name, text

    def _find(self, name: str) -> Flag[Any]:
        for flag in self.declared():
            if name in flag.names.split():
                return flag
        raise MeshpassError(f"unknown flag {name}", _SEE_HELP)

    def _value(self, flag: Flag[T]) -> T:
        name, text = self.given.get(flag, ("", ""))
        try:
            return flag.parse(text.strip() or flag.default)
        except ValueError as error:
            raise MeshpassError(f"{name} is {text!r}: {error}") from None
