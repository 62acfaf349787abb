"""Compares two versions of an xDS resource as YAML, and names the field of each difference."""

from collections import OrderedDict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import yaml
from google.protobuf.json_format import MessageToDict

from meshpass._internal.xds.resource import Resource

_CONTEXT_LINES = 3
_NO_WRAPPING = 2**30


class Hunk(NamedTuple):
    field: str  # that holds the first changed line; empty for the resource itself
    lines: list[str]  # each starts with +, - or a space


class _Dumper(yaml.SafeDumper):
    """Writes a script line by line, so that a diff shows which of its lines changed."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        if "\n" not in data:
            return super().represent_str(data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|")

    def analyze_scalar(self, scalar: str) -> yaml.emitter.ScalarAnalysis:
        """PyYAML would put a script on one line for a tab, or for a space at the end of a line."""
        found = super().analyze_scalar(scalar)
        found.allow_block |= scalar.replace("\n", "").replace("\t", "").isprintable()
        return found


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(OrderedDict, _Dumper.represent_dict)  # protobuf gives one for each Any


def hunks_between(before: Resource | None, after: Resource | None) -> list[Hunk]:
    old, new = _yaml_lines(before), _yaml_lines(after)
    trees = [yaml.compose("\n".join(lines), yaml.SafeLoader) for lines in (old, new)]
    hunks = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        lines: list[str] = []
        fields = []
        for action, old_start, old_end, new_start, new_end in group:
            if action == "equal":
                lines += (f" {line}" for line in old[old_start:old_end])
                continue
            lines += (f"-{line}" for line in old[old_start:old_end])
            lines += (f"+{line}" for line in new[new_start:new_end])
            place = (trees[0], old_start) if action == "delete" else (trees[1], new_start)
            fields.append("".join(_path_to(*place)).removeprefix("."))
        hunks.append(Hunk(fields[0], lines))
    return hunks


def _yaml_lines(resource: Resource | None) -> list[str]:
    if not resource:
        return []
    fields = MessageToDict(resource.body, preserving_proto_field_name=True)
    del fields["@type"]
    return yaml.dump(fields, Dumper=_Dumper, width=_NO_WRAPPING).split("\n")[:-1]


def _path_to(node: yaml.Node | None, line: int) -> Iterator[str]:
    """Goes down through the fields and list items that start above the line and reach it."""
    if isinstance(node, yaml.MappingNode):
        steps = [(key.start_mark.line, f".{key.value}", item) for key, item in node.value]
    elif isinstance(node, yaml.SequenceNode):
        steps = [(x.start_mark.line, f"[{_label(x, i)}]", x) for i, x in enumerate(node.value)]
    else:
        return
    start, step, child = [item for item in steps if item[0] <= line][-1]
    if start < line:
        yield step
        yield from _path_to(child, line)


def _label(item: yaml.Node, index: int) -> str:
    """Most filter chains have no name, and are known by their port."""
    port = _text_at(item, "filter_chain_match", "destination_port")
    return _text_at(item, "name") or (f"{index}, port {port}" if port else str(index))


def _text_at(node: yaml.Node, *path: str) -> str:
    if not path:
        return str(node.value) if isinstance(node, yaml.ScalarNode) else ""
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((_text_at(item, *path[1:]) for key, item in pairs if key.value == path[0]), "")
