"""What discovery says as it puts the resources together, with the field that each is about."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.mesh.services import Spellings
from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.translate.routes.resolved_virtual_service import delegate_key


def translation_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    routes = {item.key: item.spec for item in mesh.config.all(VirtualService)}
    delegates = Spellings(f"{key.namespace}/{key.name}" for key in routes if not routes[key].hosts)
    for found in dict.fromkeys((*mesh.rules.warnings, *mesh.overruled)):
        if not (found.resource and (item := mesh.items.get(found.resource))):
            if mesh.settings.item:
                yield mesh.settings.problem(found.code, found.path, str(found))
        elif found.code is Code.DELEGATE_UNUSABLE:
            yield from _delegate(mesh, item, routes[item.key], found, delegates)
        elif found.code is Code.PROVIDER_MISSING:
            yield mesh.missing_provider(item, ("spec",), found.message)
        else:
            yield item.placed(found._replace(path=found.path or ("spec",)))


def _delegate(
    mesh: CheckedMesh,
    item: CheckedObject,
    spec: VirtualService,
    found: Diagnostic,
    delegates: Spellings,
) -> Iterator[Diagnostic]:
    """Reports each route that names the unusable delegate."""
    for index, route in enumerate(spec.http):
        key, path = delegate_key(item.key, route), ("spec", "http", index, "delegate")
        if not key or key != found.related or key in mesh.faulty_keys:
            continue
        if key in mesh.items:
            yield item.placed(found._replace(path=path))
        else:
            hint = delegates.did_you_mean(f"{key.namespace}/{key.name}")
            yield mesh.missing(item, path, str(key), hint, kinds=("VirtualService",))
