"""What Kubernetes' own objects ask of Istio that we do not do."""

from collections.abc import Iterator

from meshpass._internal.sidecar.annotations import PROXY_CONFIG
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.objects import CheckedObject, texts_at
from meshpass_istiod.config.diagnostics import (
    Code,
    Diagnostic,
    FieldPath,
)
from meshpass_istiod.config.names import label_problems


def unsupported_problems(
    inventory: Inventory, templates: list[PodTemplate]
) -> Iterator[Diagnostic]:
    entries = (item for item in inventory.resources if item.key.kind == "ServiceEntry")
    for item in (*inventory.of("Namespace"), *inventory.of("Secret")):
        yield from _labels(item, ())
    for item in (*inventory.of("Service"), *entries):  # their loaders report the other labels
        yield from (x for x in _labels(item, ()) if x.code is Code.UNSUPPORTED_FEATURE)
    for template in templates:
        yield from _labels(template.item, template.path)
        yield from _misplaced(template)


def _labels(item: CheckedObject, path: FieldPath) -> Iterator[Diagnostic]:
    for found in label_problems(texts_at(item.content, *path, "metadata", "labels")):
        yield item.placed(found._replace(path=(*path, *found.path)))


def _misplaced(template: PodTemplate) -> Iterator[Diagnostic]:
    own = template.item.annotations.keys() - template.annotations.keys()
    for name in sorted(own):
        if "sidecar.istio.io/" in name or name == PROXY_CONFIG:
            yield template.item.problem(
                Code.INEFFECTIVE,
                ("metadata", "annotations", name),
                "this has no effect here",
                f"it belongs under {'.'.join(map(str, template.path))}.metadata",
            )
