"""The mesh's settings, from a file or from Istio's ConfigMap."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, read_text
from meshpass._internal.yaml_text import parse_documents, parse_mapping
from meshpass_istiod.check.inputs.files import problem_in_file
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, Problem, texts_at
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.config.diagnostics import FieldPath, Severity
from meshpass_istiod.config.mesh.settings import MeshConfig, parse_mesh_config, text_in_config_map
from meshpass_istiod.config.resources import Key

_SOURCE = "mesh"


class MeshSettings(NamedTuple):
    config: MeshConfig
    is_known: bool  # if not, `config` has the defaults
    problems: list[Problem]
    item: CheckedObject | None = None

    def problem(self, severity: Severity, text: str, within: FieldPath = ()) -> Problem:
        """`text` starts with the field that it is about."""
        assert self.item
        if self.item.key.kind:
            return self.item.problem(severity, ("data", "mesh"), text)
        steps = re.findall(r"\w+", text.partition(" ")[0])
        return self.item.problem(severity, (), text)._replace(
            line=self.item.line_of((*within, *steps))
        )


def mesh_settings(inventory: Inventory, subject: CheckTarget) -> MeshSettings:
    """Raises MeshpassError if the file that was asked for cannot be read."""
    maps = [item for item in inventory.of("ConfigMap") if item.key == subject.mesh_map]
    unknown = MeshSettings(MeshConfig(), False, list(_networks(maps)))
    text: str | None
    if subject.mesh_file:
        file, text = str(subject.mesh_file), read_text(subject.mesh_file, MIB)
        try:
            document = next(iter(parse_documents(text, file)), None)
        except MeshpassError as error:
            return unknown._replace(problems=[problem_in_file(file, error)])
        item = CheckedObject(Key("", "", ""), "", {}, file, document)
    elif maps:
        item, text = maps[0], None
    else:
        return unknown
    settings = unknown._replace(item=item)
    try:
        if text is None:
            text = text_in_config_map(texts_at(item.content, "data"), "the ConfigMap")
        config, warnings = parse_mesh_config(text, _SOURCE)
    except MeshpassError as error:
        refusal = settings.problem(Severity.ERROR, _plain(str(error)))
        return settings._replace(problems=[refusal._replace(effect="istiod would not start")])
    for warning in map(_plain, warnings):
        severity = Severity.ERROR if warning.endswith("deny") else Severity.WARNING
        settings.problems.append(settings.problem(severity, warning))
    for severity, fault in subject.ask_agent(json.loads(config.default_config.as_json), {}, {}):
        settings.problems.append(settings.problem(severity, fault, ("defaultConfig",)))
    return settings._replace(config=config, is_known=True)


def _plain(text: str) -> str:
    return text.removeprefix(f"{_SOURCE}: ")


def _networks(maps: list[CheckedObject]) -> Iterator[Problem]:
    for item in maps:
        text = texts_at(item.content, "data").get("meshNetworks", "")
        try:
            has_any = any(parse_mapping(text, "meshNetworks").values())
        except MeshpassError:
            has_any = True
        if has_any:
            message = "a mesh across networks is not supported"
            yield item.problem(Severity.ERROR, ("data", "meshNetworks"), message)
