"""The mesh's settings, from a file or from Istio's ConfigMap."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, read_text
from meshpass._internal.yaml_text import parse_documents, parse_mapping
from meshpass_istiod.check.inputs.files import problem_in_file
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, texts_at
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.config.diagnostics import (
    Code,
    Diagnostic,
    FieldPath,
)
from meshpass_istiod.config.mesh.settings import (
    MeshConfig,
    MeshSettingError,
    parse_mesh_config,
    text_in_config_map,
)
from meshpass_istiod.config.resources import Key

_SOURCE = "mesh"


class MeshSettings(NamedTuple):
    """The mesh's settings, what is wrong with them, and the object that they came from."""

    config: MeshConfig
    is_known: bool  # if not, `config` has the defaults
    problems: list[Diagnostic]
    item: CheckedObject | None = None

    def problem(self, code: Code, path: FieldPath, text: str, effect: str = "") -> Diagnostic:
        """`text` names the field itself, as in a ConfigMap all of them are one value."""
        assert self.item
        if self.item.key.kind:
            return self.item.problem(code, ("data", "mesh"), text, effect=effect)
        return self.item.problem(code, path, text, effect=effect)._replace(path=())


def mesh_settings(inventory: Inventory, target: CheckTarget) -> MeshSettings:
    """Raises MeshpassError if the file that was asked for cannot be read."""
    maps = [item for item in inventory.of("ConfigMap") if item.key == target.mesh_map]
    unknown = MeshSettings(MeshConfig(), False, list(_networks(maps)))
    text: str | None
    if target.mesh_file:
        file, text = str(target.mesh_file), read_text(target.mesh_file, MIB)
        try:
            document = next(iter(parse_documents(text, file)), None)
        except MeshpassError as error:
            return unknown._replace(problems=[problem_in_file(file, error)])
        item = CheckedObject(Key("", "", ""), {}, file, document)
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
        path = error.path if isinstance(error, MeshSettingError) else ()
        text = str(error).removeprefix(f"{_SOURCE}: ")
        refusal = settings.problem(Code.STARTUP_REFUSED, path, text, "istiod would not start")
        return settings._replace(problems=[refusal])
    for found in warnings:
        settings.problems.append(settings.problem(found.code, found.path, found.detail))
    for found in target.ask_agent(json.loads(config.default_config.as_json), {}, {}):
        path = ("defaultConfig", *found.path)
        settings.problems.append(settings.problem(found.code, path, found.message))
    return settings._replace(config=config, is_known=True)


def _networks(maps: list[CheckedObject]) -> Iterator[Diagnostic]:
    for item in maps:
        text = texts_at(item.content, "data").get("meshNetworks", "")
        try:
            has_any = any(parse_mapping(text, "meshNetworks").values())
        except MeshpassError:
            has_any = True
        if has_any:
            message = "a mesh across networks is not supported"
            yield item.problem(Code.UNSUPPORTED_FEATURE, ("data", "meshNetworks"), message)
