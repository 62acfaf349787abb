"""Reads YAML and JSON as kubectl does, from a file, an annotation or a ConfigMap."""

import re
from typing import Any

import yaml

from meshpass._internal.document_tree import Document, Node, ParseError, RefusedError, TreeBuilder
from meshpass._internal.errors import MeshpassError
from meshpass._internal.json_text import leading_objects
from meshpass._internal.yaml_schema import TAG, plain_value, tagged_value, unsupported_tag

_COLLECTION_TAGS = (None, "!", f"{TAG}map", f"{TAG}seq", f"{TAG}set")
_FALSE_SPACES = {"\t": "a tab", "\xa0": "a no-break space"}
_TEMPLATE = re.compile(r"(^\s*|[:-]\s+)\{\{")
_BARE_STAR = re.compile(r"(^\s*|[:-]\s+|[\[,]\s*)\*(?![\w-]+\s*($|[,\]}#]))")  # and no alias
_LOOKS_LIKE_JSON = re.compile(r'\s*\{\s*"')
# kubectl splits a file at `---` before it parses, so it needs no space before a comment.
_LOOSE_SEPARATOR = re.compile(r"---(?<![^\n]---)(?:[^\S\r\n]+(?=[#\r\n])|(?=#))")

# kubectl takes "it\'s" and [2001:db8::], and libyaml does not. So a private-use character is put
# after each such backslash or colon, and is taken out of the scalars again.
_FILLER, _ESCAPED_FILLER = "\U0010fffd", "U0010FFFD"
_ESCAPED_QUOTE = re.compile(r"(\\\\)|\\(?=')")
_FINAL_COLON = re.compile(r""":(?<=[^\s"']:)(?=[,\]}])""")


def parse_documents(text: str, source: object) -> list[Document]:
    """Every document in a file of resources that is not empty."""
    # kubectl ends the last line, which shows in a block of text that ends the file.
    return _parse(text if text.endswith("\n") else f"{text}\n", source)


def parse_mapping(text: str, source: object) -> dict[str, Any]:
    """A file of settings: one mapping, or nothing."""
    match [document.content for document in _parse(text, source)]:
        case []:
            return {}
        case [dict() as mapping]:
            return mapping
        case _:
            raise MeshpassError(f"{source} must be one YAML mapping, with lines of 'name: value'")


def to_yaml(content: object) -> str:
    """Writes YAML that reads back the same. PyYAML alone would not quote the text 1e3 or y."""

    class Dumper(yaml.SafeDumper):
        def represent_text(self, text: str) -> yaml.ScalarNode:
            try:
                style = None if plain_value(0, text) == text else "'"
            except RefusedError:
                style = "'"
            return self.represent_scalar(f"{TAG}str", text, style)

    Dumper.add_representer(str, Dumper.represent_text)
    return yaml.dump(content, Dumper=Dumper)


def _parse(text: str, source: object) -> list[Document]:
    documents, end, json_error = leading_objects(text, source)
    if not json_error:
        return documents
    if len(documents) > 1:
        raise json_error
    # YAML may start with a brace too, and may follow one JSON object.
    rest = "\n" * text.count("\n", 0, end) + text[end:]
    try:
        return documents + _parse_yaml(rest, source)
    except ParseError:
        if not _LOOKS_LIKE_JSON.match(text) or "\n---" in rest:
            raise
        raise json_error from None


def _parse_yaml(text: str, source: object) -> list[Document]:
    # Files that were joined may each start with a byte order mark.
    text = _LOOSE_SEPARATOR.sub("--- ", text.replace("\n\ufeff", "\n"))
    filled = text
    if _FILLER not in text and _ESCAPED_FILLER not in text:
        filled = _FINAL_COLON.sub(f":{_FILLER}", text)
        if "\\'" in text:
            filled = _ESCAPED_QUOTE.sub(lambda found: found[1] or f"\\{_ESCAPED_FILLER}", filled)
    try:
        return _build(filled, is_filled=len(filled) > len(text))
    except RefusedError as error:
        line, problem = error.line, error.problem
    except yaml.MarkedYAMLError as error:
        line, problem = error.problem_mark.line + 1 if error.problem_mark else 1, str(error.problem)
    except yaml.reader.ReaderError as error:
        line = filled.encode().count(b"\n", 0, error.position) + 1
        problem = f"the control character U+{error.character:04X} is not allowed"
        if "\0" in text[:2]:
            problem += " (this looks like UTF-16; save it as UTF-8)"
    except UnicodeEncodeError as error:  # an environment variable may hold any bytes
        line, problem = filled.count("\n", 0, error.start) + 1, "this is not UTF-8 text"
    raise ParseError(source, line, f"{problem}{_likely_cause(text, line)}")


def _build(text: str, *, is_filled: bool) -> list[Document]:
    builder = TreeBuilder()
    anchors: dict[str | None, Node] = {}
    open_anchors: list[str | None] = []
    event: Any
    for event in yaml.parse(text, yaml.CSafeLoader):
        line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            typed = _without_fillers(event.value) if is_filled else event.value
            if event.tag:
                value = tagged_value(line, typed, event.tag)
            else:
                value = typed if event.style else plain_value(line, typed)
            anchors[event.anchor] = builder.scalar(line, value, typed)
        elif isinstance(event, yaml.CollectionStartEvent):
            if event.tag not in _COLLECTION_TAGS:
                raise unsupported_tag(line, str(event.tag))
            anchors.pop(event.anchor, None)
            open_anchors.append(event.anchor)
            builder.begin(line, is_mapping=isinstance(event, yaml.MappingStartEvent))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchors[open_anchors.pop()] = builder.end()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise RefusedError(line, f"*{event.anchor} is undefined, or inside itself")
            builder.alias(line, anchors[event.anchor])
        elif isinstance(event, yaml.DocumentEndEvent):
            anchors.clear()
    return builder.documents


def _without_fillers(typed: str) -> str:
    return typed.replace(_FILLER, "").replace(f"\\{_ESCAPED_FILLER}", "\\")


def _likely_cause(text: str, line: int) -> str:
    """The parser may stumble only on the line after the cause."""
    nearby = list(enumerate(text.split("\n", line)[:line], 1))[-2:]
    for number, content in reversed(nearby):
        if _TEMPLATE.search(content):
            return f" (line {number} has a template's {{{{ }}}}; render the template first)"
        if _BARE_STAR.search(content):
            return f" (line {number} has a value that starts with *; put it in quotes)"
    for number, content in nearby:
        for character, name in _FALSE_SPACES.items():
            if character in content:
                return f" (line {number} has {name}; use plain spaces)"
    return ""
