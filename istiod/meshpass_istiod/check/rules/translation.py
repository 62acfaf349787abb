"""What discovery says as it puts the resources together, with the field that each is about."""

import re
from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.mesh.services import Spellings
from meshpass_istiod.check.objects import CheckedObject, Problem
from meshpass_istiod.config.diagnostics import Severity
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.translate.routes.resolved_virtual_service import delegate_key

_ABOUT_A_RESOURCE = re.compile(r"(\w+) ([^/ ]+)/([^: ]+):? (.*)", re.DOTALL)


def caveat_problems(mesh: CheckedMesh) -> Iterator[Problem]:
    routes = {item.key: item.spec for item in mesh.config.all(VirtualService)}
    delegates = Spellings(f"{key.namespace}/{key.name}" for key in routes if not routes[key].hosts)
    for line in dict.fromkeys((*map(str, mesh.rules.warnings), *mesh.logged)):
        parts = _ABOUT_A_RESOURCE.fullmatch(line)
        if not (parts and (item := mesh.items.get(Key(*parts.groups()[:3])))):
            if mesh.settings.item:
                yield mesh.settings.problem(Severity.WARNING, line)
        elif "as its delegate" in (text := parts[4]):
            yield from _delegate(mesh, item, routes[item.key], text, delegates)
        elif "the mesh has no valid" in text:
            yield mesh.missing_provider(item, ("spec",), text)
        else:
            message = f"this {text}" if text.startswith("has ") else text
            severity = Severity.ERROR if "are refused" in text else Severity.WARNING
            yield item.problem(severity, ("spec",), message)


def _delegate(
    mesh: CheckedMesh, item: CheckedObject, spec: VirtualService, text: str, delegates: Spellings
) -> Iterator[Problem]:
    for index, route in enumerate(spec.http):
        key, path = delegate_key(item.key, route), ("spec", "http", index, "delegate")
        if not key or f" {key} " not in text or key in mesh.faulty_keys:
            continue
        if key in mesh.items:
            yield item.problem(Severity.ERROR, path, text)
        else:
            hint = delegates.did_you_mean(f"{key.namespace}/{key.name}")
            yield mesh.missing(item, path, str(key), hint, kinds=("VirtualService",))
