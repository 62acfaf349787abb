"""Limits the work that one resource may cause.

Work is counted from the resource's content and never timed, so every replica, the webhook and
`meshpass check` reach the same verdict. A step is about a microsecond of CPU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

MOST_VALUES = 50_000
MOST_STEPS = 250_000
MOST_GUESSES = 1000
# It stands for a part that is too large to read. That part may have held a restriction.
UNREAD = "(too large to read)"
_CHARACTERS_PER_VALUE = 64  # a long text counts as several
_SMALL_FIELD, _MOST_FIELDS = 1000, 32


class Budget:
    """The steps that one resource's regexes, expressions, keys and conditions may still take."""

    def __init__(self) -> None:
        self.left = MOST_STEPS
        self.regexes: dict[str, tuple[int, int]] = {}  # each one's program size and groups
        self.guesses: dict[tuple[str, ...], str] = {}  # what each unknown name may have meant

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Starts a reading of the resource. It pays in full, but compiles no regex again."""
        self.left = MOST_STEPS
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def spend(self, steps: int, field: str = "") -> None:
        """Raises ValueError. Call it before the work, wherever the cost can be known."""
        self.left -= steps
        if self.left < 0:
            raise ValueError(
                f"{field}{': ' if field else ''}with this, the resource is over its budget of "
                f"{MOST_STEPS} steps; simplify it, or split it"
            )


# msgspec gives a model's validation no argument by which to pass it.
_current: ContextVar[Budget] = ContextVar("budget")


def current() -> Budget:
    """The budget of the resource that is being read. A value outside any has its own."""
    return _current.get(None) or Budget()


def count_values(content: Any, most: int = MOST_VALUES) -> int:
    """Counts the mappings, lists and scalars in plain data, and stops once it is past `most`."""
    count, unread = 1, [content]
    while unread and count <= most:
        item = unread.pop()
        if isinstance(item, str):
            count += len(item) // _CHARACTERS_PER_VALUE
        elif isinstance(item, dict | list):
            count += len(item)
            if count <= most:
                unread += [*item, *item.values()] if isinstance(item, dict) else item
    return count


def require_few(count: int, most: int, field: str, what: str) -> None:
    """Limits a product of two lists, which a short resource can make huge. Raises ValueError."""
    if count > most:
        raise ValueError(f"{field}: {what} is {count}, over {most}; split the resource")


def has_unread_field(spec: Any) -> bool:
    return isinstance(spec, dict) and UNREAD in spec.values()


def first_items(spec: dict[str, Any], *names: str) -> dict[str, Any]:
    """Returns those fields of an oversized spec, each cut to what a valid resource could hold."""
    fields = {name: spec[name] for name in names if name in spec}
    return {name: x[:MOST_VALUES] if isinstance(x, list) else x for name, x in fields.items()}


def outline_of(content: dict[str, Any]) -> dict[str, Any]:
    """Returns the small fields of an oversized object, and marks the others as unread.

    A policy then still has its selector, so it fails closed for its own workloads alone.
    """
    names = ("apiVersion", "kind", "metadata", "spec")
    return {name: _small_part(content[name], levels=1) for name in names if name in content}


def _small_part(content: Any, levels: int) -> Any:
    if count_values(content, _SMALL_FIELD) <= _SMALL_FIELD:
        return content
    if not (levels and isinstance(content, dict) and len(content) <= _MOST_FIELDS):
        return UNREAD
    return {name: _small_part(item, levels - 1) for name, item in content.items()}
