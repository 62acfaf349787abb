"""YAML, and so JSON, read within limits and with the line of every field at hand."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml

from meshpass._internal.errors import MeshpassError

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 64  # a long text counts as several
_LONGEST_NUMBER = 300  # Python can neither print nor make a float of one that is far longer
_YAML_TAG = "tag:yaml.org,2002:"
_FALSE_SPACES = {"\t": "a tab", "\xa0": "a no-break space"}


class InvalidYamlError(MeshpassError):
    """A text is not valid YAML. `line` is 0 if the parser does not say where."""

    def __init__(self, source: object, line: int, problem: str) -> None:
        self.line, self.reason = line, f"not valid YAML: {problem}"
        super().__init__(f"{source}:{line}: {self.reason}" if line else f"{source}: {self.reason}")


class YamlDocument(NamedTuple):
    content: Any
    node: yaml.Node

    def line_of(self, path: Sequence[str | int] = ()) -> int:
        """The line of the field at `path`, or of its nearest parent that is present."""
        node = self.node
        line: int = node.start_mark.line
        for step in path:
            found = next((pair for name, pair in _children(node) if name == str(step)), None)
            if found is None:
                break
            line, node = found[0].start_mark.line, found[1]
        return line + 1

    def forget_lines(self) -> None:
        """Frees the tree node by node. Freed at once, a large one would hold up every thread."""
        nodes: list[Any] = [self.node]
        while nodes:
            if isinstance(node := nodes.pop(), tuple):
                nodes += node
            elif isinstance(node.value, list):
                nodes += node.value
                node.value = []


def parse_documents(text: str, source: object) -> list[YamlDocument]:
    """Every document that is not empty."""
    try:
        _check_limits(text)
        documents = []
        for node in yaml.compose_all(text, yaml.CSafeLoader):
            _check_values(node)
            content = yaml.constructor.SafeConstructor().construct_document(node)
            if content is not None:
                documents.append(YamlDocument(content, node))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"{error.problem}{_unseen_cause(text, line)}"
        raise InvalidYamlError(source, line, problem) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # A scalar that its tag cannot hold, such as the date 2026-02-31, raises a built-in error.
        raise InvalidYamlError(source, 0, str(error)) from None
    return documents


def parse_mapping(text: str, source: object) -> dict[str, Any]:
    """A file of settings: one mapping, or nothing."""
    match [document.content for document in parse_documents(text, source)]:
        case []:
            return {}
        case [dict() as mapping]:
            return mapping
        case _:
            raise MeshpassError(f"{source} must be one YAML mapping, with lines of 'name: value'")


def _unseen_cause(text: str, line: int) -> str:
    """What an editor shows as a space. The parser may stumble only on the line after it."""
    for number, content in enumerate(text.split("\n", line)[:line], 1):
        for character, name in _FALSE_SPACES.items():
            if number >= line - 1 and character in content:
                return f" (line {number} has {name}; use plain spaces)"
    return ""


def _check_limits(text: str) -> None:
    """Runs on the flat event stream, as building a tree is what depth and aliases would break."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the size and height of what each one names
    parents: list[tuple[str | None, int, int]] = []
    size = height = aliased = 0  # of the collection being read, so far
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            parents.append((event.anchor, size, height))
            size = height = 0
        elif isinstance(event, yaml.CollectionEndEvent):
            finished = (size + 1, height + 1)
            anchor, size, height = parents.pop()
            anchors[anchor] = finished
            size, height = size + finished[0], max(height, finished[1])
        elif isinstance(event, yaml.ScalarEvent):
            values = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            anchors[event.anchor] = (values, 0)
            size += values
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _refusal(f"*{event.anchor} is undefined, or inside itself", event)
            named_size, named_height = anchors[event.anchor]
            size, height = size + named_size, max(height, named_height)
            aliased += named_size
        if len(parents) + height > MAX_DEPTH:
            raise _refusal(f"nested deeper than the limit of {MAX_DEPTH} levels", event)
        if aliased > MAX_ALIASED_VALUES:
            raise _refusal(f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", event)


def _check_values(node: yaml.Node) -> None:
    kind = node.tag.removeprefix(_YAML_TAG)
    if kind in ("omap", "pairs"):
        raise _refusal(f"!!{kind} is not supported", node)
    if kind in ("int", "float") and len(node.value) > _LONGEST_NUMBER:
        raise _refusal(f"a number of over {_LONGEST_NUMBER} characters; put it in quotes", node)
    seen = set()
    for name, (key, value) in _children(node):
        # PyYAML would keep the last of two in silence, as when a '---' is left out.
        if name in seen and name != "<<":
            raise _refusal(f"'{name}' is given twice", key)
        seen.add(name)
        if key is not value:
            _check_values(key)
        _check_values(value)


def _children(node: yaml.Node) -> Iterator[tuple[str, tuple[yaml.Node, yaml.Node]]]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield key.value if isinstance(key, yaml.ScalarNode) else str(id(key)), (key, value)
    elif isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield str(index), (item, item)


def _refusal(problem: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)
