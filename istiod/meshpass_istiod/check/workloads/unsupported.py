"""What Kubernetes' own objects ask of Istio that we do not do."""

from collections.abc import Iterator

from meshpass._internal.sidecar.annotations import PROXY_CONFIG
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.objects import CheckedObject, list_at, texts_at, value_at
from meshpass_istiod.config.diagnostics import (
    Code,
    Diagnostic,
    FieldPath,
    Severity,
)
from meshpass_istiod.config.kinds import GATEWAY_API_GROUP, GATEWAY_API_REFUSAL
from meshpass_istiod.config.names import is_istios, label_problems
from meshpass_istiod.config.resources import Key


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
    yield from _gateway_api(inventory)
    yield from _ingresses(inventory)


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


def _gateway_api(inventory: Inventory) -> Iterator[Diagnostic]:
    """Reports the Gateway API resources that Istio serves.

    Those of another controller go on working, and are left out.
    """
    classes = _istios_classes(inventory.of("GatewayClass", GATEWAY_API_GROUP), "controllerName")
    is_istios_gateway = {
        item.key: _is_istios_class(value_at(item.content, "spec", "gatewayClassName"), classes)
        for item in inventory.of("Gateway", GATEWAY_API_GROUP)
    }

    def is_served_by_istio(item: CheckedObject) -> bool | None:
        if item.key in is_istios_gateway:
            return is_istios_gateway[item.key]
        verdicts = set()
        for parent in list_at(item.content, "spec", "parentRefs"):
            given = {"kind": "Gateway", "namespace": item.key.namespace, "name": ""} | texts_at(
                parent
            )
            key = Key(given["kind"], given["namespace"], given["name"], GATEWAY_API_GROUP)
            verdicts.add(key.kind in ("Service", "ServiceEntry") or is_istios_gateway.get(key))
        return True if True in verdicts else False if verdicts == {False} else None

    for (group, kind), items in inventory.others.items():
        if group == GATEWAY_API_GROUP and kind not in ("GatewayClass", "ReferenceGrant"):
            for item in items:
                if (verdict := is_served_by_istio(item)) is not False:
                    severity = Severity.ERROR if verdict else Severity.WARNING
                    yield item.problem(Code.GATEWAY_API, (), GATEWAY_API_REFUSAL, severity=severity)


def _ingresses(inventory: Inventory) -> Iterator[Diagnostic]:
    classes = _istios_classes(inventory.of("IngressClass", "networking.k8s.io"), "controller")
    for item in inventory.of("Ingress", "networking.k8s.io"):
        for path in (
            ("metadata", "annotations", "kubernetes.io/ingress.class"),
            ("spec", "ingressClassName"),
        ):
            if _is_istios_class(value_at(item.content, *path), classes):
                remedy = "use Istio's Gateway and a VirtualService"
                yield item.problem(
                    Code.UNSUPPORTED_FEATURE, path, "an Ingress is not served", remedy
                )
                break


def _istios_classes(items: list[CheckedObject], field: str) -> dict[str, bool]:
    return {item.key.name: is_istios(str(value_at(item.content, "spec", field))) for item in items}


def _is_istios_class(name: object, classes: dict[str, bool]) -> bool:
    return classes.get(str(name), str(name).startswith("istio"))
