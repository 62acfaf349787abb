"""Builds the documents of a YAML or JSON text within limits, and keeps the line of every field."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from meshpass._internal.errors import MeshpassError

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 1_000_000
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

_CHARACTERS_PER_VALUE = 64  # a long text counts as several
_LONGEST_NUMBER = 300  # Python can neither print nor make a float of one that is far longer
# Mappings of environment variables, in which 1.10 and 0123 are text.
_VARIABLES = ("proxyMetadata", "proxy_metadata", "environmentVariables", "env")
# Kubernetes takes a bare y or n for a boolean. These fields cannot hold one, so it stays text.
_TEXT_FIELDS = (
    *("name", "namespace", "subset", "exact", "prefix", "regex", "values", "notValues"),
    *("labels", "matchLabels", "sourceLabels", "selector", "annotations", "set", "add"),
)
_LETTERS = ("y", "Y", "n", "N")


class ParseError(MeshpassError):
    """A text is not valid YAML or JSON."""

    def __init__(self, source: object, line: int, problem: str, language: str = "YAML") -> None:
        self.line, self.reason = line, f"not valid {language}: {problem}"
        super().__init__(f"{source}:{line}: {self.reason}")


class RefusedError(Exception):
    """The builder refuses a value. The caller knows the source, and makes a ParseError of it."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


class Node(NamedTuple):
    line: int  # in a mapping, that of the key
    value: Any
    inner: "str | list[Node] | dict[str, Node]"  # a scalar as it was typed, or the children
    size: int  # how many values it holds, with aliases expanded
    height: int


class Document(NamedTuple):
    content: Any
    node: Node

    def line_of(self, path: Sequence[str | int] = ()) -> int:
        """The line of the field at `path`, or of its nearest parent that is present."""
        node = self.node
        for step in path:
            if isinstance(inner := node.inner, dict) and str(step) in inner:
                node = inner[str(step)]
            elif isinstance(inner, list) and isinstance(step, int) and step < len(inner):
                node = inner[step]
            else:
                break
        return node.line

    def forget_lines(self) -> None:
        """Frees the tree node by node. Freed at once, a large one would hold up every thread."""
        nodes = [self.node]
        while nodes:
            if not isinstance(inner := nodes.pop().inner, str):
                nodes += inner.values() if isinstance(inner, dict) else inner
                inner.clear()


class _Collection:
    """A mapping or a list whose end has not been read yet."""

    def __init__(self, line: int, *, is_mapping: bool) -> None:
        self.line, self.size, self.height = line, 1, 1
        self.inner: list[Node] | dict[str, Node] = {} if is_mapping else []
        self.key: Node | None = None  # that waits for its value
        self.names: set[str] = set()  # without the merged ones, which a key may replace


MERGE = object()  # the value of YAML's key <<


class TreeBuilder:
    """Takes a text's values in order. Each key is text, exactly as it was typed."""

    def __init__(self) -> None:
        self.documents: list[Document] = []  # those that are not empty
        self._open: list[_Collection] = []
        self._aliased = 0

    def begin(self, line: int, *, is_mapping: bool) -> None:
        self._open.append(_Collection(line, is_mapping=is_mapping))
        if len(self._open) > MAX_DEPTH:
            raise RefusedError(line, TOO_DEEP)

    def end(self) -> Node:
        ended = self._open.pop()
        value: object
        if isinstance(inner := ended.inner, dict):
            value = {name: _value_of_field(name, node) for name, node in inner.items()}
        else:
            value = [node.value for node in inner]
        return self._add(Node(ended.line, value, inner, ended.size, ended.height))

    def scalar(self, line: int, value: object, typed: str) -> Node:
        if value is MERGE and not self._awaits_key():
            value = typed
        return self._add(Node(line, value, typed, 1 + len(typed) // _CHARACTERS_PER_VALUE, 0))

    def alias(self, line: int, node: Node) -> None:
        self._aliased += node.size
        if len(self._open) + node.height > MAX_DEPTH:
            raise RefusedError(line, TOO_DEEP)
        if self._aliased > MAX_ALIASED_VALUES:
            limit = f"{MAX_ALIASED_VALUES:,}"
            raise RefusedError(line, f"aliases expand past the limit of {limit} values")
        self._add(node._replace(line=line, value=node.inner if node.value is MERGE else node.value))

    def _awaits_key(self) -> bool:
        parent = self._open[-1] if self._open else None
        return parent is not None and isinstance(parent.inner, dict) and parent.key is None

    def _add(self, node: Node) -> Node:
        if not self._open:
            if node.value is not None:
                self.documents.append(Document(node.value, node))
            return node
        parent = self._open[-1]
        parent.size += node.size
        if node.height >= parent.height:
            parent.height = node.height + 1
        if isinstance(parent.inner, list):
            parent.inner.append(node)
        elif (key := parent.key) is None:
            parent.key = node
        else:
            parent.key = None
            if key.value is MERGE:
                _merge(parent.inner, parent.names, key.line, node)
            elif not isinstance(name := key.inner, str):
                raise RefusedError(key.line, "a key must be text")
            elif name in parent.names:
                # kubectl keeps the last in silence, and so drops a policy if a '---' is left out.
                raise RefusedError(key.line, f"'{name}' is given twice")
            else:
                parent.names.add(name)
                parent.inner[name] = node if node.line == key.line else Node(key.line, *node[1:])
        return node


def lacks_space(key: str) -> bool:
    """Says whether a key with no value is really a pair, as in {mode:SIMPLE} or {A=b}."""
    return ":" in key[1:] or "=" in key[1:]


def refuse_long_number(line: int, typed: str) -> None:
    if len(typed) > _LONGEST_NUMBER:
        raise RefusedError(line, f"a number of over {_LONGEST_NUMBER} characters; put it in quotes")


def simplest(number: float) -> float:
    """Kubernetes passes 80.0 and 8e1 on as 80, so a field for whole numbers takes them."""
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _merge(fields: dict[str, Node], own_names: set[str], line: int, given: Node) -> None:
    """The first of several mappings wins."""
    merged: dict[str, Node] = {}
    for node in reversed(given.inner) if isinstance(given.inner, list) else [given]:
        if not isinstance(node.inner, dict):
            raise RefusedError(node.line, "<< takes a mapping, or a list of mappings")
        merged.update(node.inner)
    for name, node in merged.items():
        if name not in own_names:
            fields[name] = node
        elif node.value != fields[name].value:
            # YAML keeps the key above and kubectl replaces it, so either could undo a restriction.
            raise RefusedError(line, f"<< gives '{name}' a second value; move << above '{name}'")


def _value_of_field(name: str, node: Node) -> object:
    inner = node.inner
    if name in _VARIABLES and isinstance(inner, dict):
        return {key: _as_variable(item) for key, item in inner.items()}
    if name not in _TEXT_FIELDS:
        return node.value
    if isinstance(inner, dict):
        return node.value | {key: x.inner for key, x in inner.items() if x.inner in _LETTERS}
    if isinstance(inner, list):
        return [x.inner if x.inner in _LETTERS else x.value for x in inner]
    return inner if inner in _LETTERS else node.value


def _as_variable(node: Node) -> object:
    if not (isinstance(node.value, int | float) and isinstance(typed := node.inner, str)):
        return node.value
    return typed.lower() if typed.lower() in ("true", "false") else typed
