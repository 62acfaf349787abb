"""Finds the namespaces and pods that ask for an injector that the cluster lacks."""

from collections.abc import Iterable, Iterator

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.objects import value_at
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.inject.installed import Injectors, InstalledInjector
from meshpass_istiod.inject.registration import MUTATING

WEBHOOKS = "MutatingWebhookConfiguration"


def unserved_label_problems(
    inventory: Inventory, templates: Iterable[PodTemplate]
) -> Iterator[Diagnostic]:
    if not inventory.has_all(WEBHOOKS, "Namespace"):
        return
    installed = inventory.of(WEBHOOKS, MUTATING.group)
    injectors = Injectors(InstalledInjector.of(item.content) for item in installed)
    labels = {item.key.name: item.labels for item in inventory.of("Namespace")}
    for item in inventory.of("Namespace"):
        if not value_at(item.content, "metadata", "deletionTimestamp"):
            yield from map(item.placed, injectors.namespace_problems(item.key.name, item.labels))
    for template in templates:
        namespace = template.item.key.namespace
        for found in injectors.pod_problems(namespace, labels.get(namespace, {}), template.labels):
            yield template.item.placed(found._replace(path=(*template.path, *found.path)))
