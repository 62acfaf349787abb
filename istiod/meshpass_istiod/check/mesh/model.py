"""The mesh that discovery would build from what has been read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.mesh.controllers import Controller, Controllers
from meshpass_istiod.check.mesh.resources import Resources
from meshpass_istiod.check.mesh.services import Hosts, Spellings, pod_addresses, put_service
from meshpass_istiod.check.mesh.settings import MeshSettings
from meshpass_istiod.check.objects import CheckedObject, list_at, texts_at, value_at
from meshpass_istiod.config.common.policies import AccessPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath, Severity
from meshpass_istiod.config.fields import Labels, Model
from meshpass_istiod.config.gateway_api.namespace import namespace_resource
from meshpass_istiod.config.ingress_classes import IngressClasses
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.config.virtual_service.spec import VirtualService
from meshpass_istiod.config.workload_entry import WorkloadEntry
from meshpass_istiod.config.workload_group import WorkloadGroup
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.instances import Instance, Instances
from meshpass_istiod.model.services import Service, Workload, pairs_of
from meshpass_istiod.sources.claim_order import ClaimOrder
from meshpass_istiod.sources.claim_record import ClaimRecord
from meshpass_istiod.translate.ingress.servers import gateway_labels, gateway_namespace
from meshpass_istiod.translate.routes.resolved_virtual_service import NameQualifier as Names
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory

SERVICES = ("Service", "ServiceEntry")
WORKLOADS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "CronJob", "WorkloadEntry")

# Controllers, the injector and discovery add these, so a template does not show them.
_ADDED_LATER = re.compile(
    r"(service|security|topology)\.istio\.io/.*|(batch|statefulset|apps|topology)\.kubernetes\.io/.*"
    r"|.*pod-template-(hash|generation)|controller-(revision-hash|uid)|job-name"
)


class CheckedMesh:
    """The catalog and rules that discovery would have, and the look-ups that checks share."""

    def __init__(
        self,
        inventory: Inventory,
        settings: MeshSettings,
        templates: list[PodTemplate],
        *,
        revision: str,
        domain: str,
        local_gateways: bool,
    ) -> None:
        self.inventory, self.settings, self.domain = inventory, settings, domain
        self.local_gateways = local_gateways
        self.namespaces = {item.key.name: item.labels for item in inventory.of("Namespace")}
        resources = Resources(inventory.resources, revision, self.is_discovered)
        self.items, self.config = resources.items, Config(_dated(resources.valid, inventory.claims))
        self.controllers = Controllers(inventory, IngressClasses(self.config, settings.config))
        foreign = {k for k, x in self.items.items() if self.controllers.of(x) is Controller.ANOTHER}
        self.problems = [item for item in resources.problems if item.resource not in foreign]
        self.secrets: defaultdict[str, set[str]] = defaultdict(set)  # the namespaces of each name
        for item in inventory.of("Secret"):
            self.secrets[item.key.name].add(item.key.namespace)
        for item in inventory.of("Certificate", "cert-manager.io"):
            self.secrets[str(value_at(item.content, "spec", "secretName"))].add(item.key.namespace)
        self.overruled: list[Diagnostic] = []
        self.catalog = Catalog(settings.config.trust_domain, self.overruled.append)
        self._selectors = {
            item.key.namespaced_name: texts_at(item.content, "spec", "selector")
            for item in inventory.of("Service")
        }
        self.routed_hosts = {
            self.names(item.key).host(host)
            for item in self.config.all(VirtualService)
            for host in item.spec.hosts
        }
        # What a resource that is reported already might have supplied.
        self.faulty_keys = {item.key for item in resources.faulty}
        self.faulty_hosts = {
            (item.key.kind, self.names(item.key).host(str(host)))
            for item in resources.faulty
            for host in (
                value_at(item.content, "spec", "host"),
                *list_at(item.content, "spec", "hosts"),
            )
        }
        for item in inventory.of("Service"):
            if self.is_discovered(item.key.namespace):
                self.problems += put_service(self.catalog, item, domain)
        self.catalog.update(self.config)
        others = (item for item in self.config if not isinstance(item.spec, AccessPolicy))
        rules = Config([*others, *starmap(namespace_resource, self.namespaces.items())])
        self.rules = Rules(rules, settings.config, domain, local_gateways=local_gateways)
        self.directory = ServiceDirectory(
            self.catalog.services.values(), pod_addresses(self.catalog, inventory.of("Pod"))
        )
        self.hosts = Hosts(self.catalog.services.values(), domain)
        self._workloads = Instances()
        self._namespaces_by_label: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self.label_names: defaultdict[str, set[str]] = defaultdict(set)  # by namespace
        self.accounts = {item.key.namespaced_name for item in inventory.of("ServiceAccount")}
        ports = {template.item.key: template.named_ports for template in templates}
        for key, labels, account in self._every_workload(templates):
            workload = Workload(key.namespace, pairs_of(labels), named_ports=ports.get(key, ()))
            self._workloads.put(key, Instance(workload, ()))
            self.label_names[key.namespace].update(labels)
            self.accounts.add((key.namespace, account))
            for pair in labels.items():
                self._namespaces_by_label[pair].add(key.namespace)
        self._labels = Spellings(map("=".join, self._namespaces_by_label))

    def names(self, key: Key) -> Names:
        return Names(key.namespace, self.domain)

    def selected_by(self, selector: Labels, namespace: str | None) -> list[Workload] | None:
        """Finds workloads in one namespace or in all. None means that the labels cannot tell."""
        pairs = pairs_of({k: v for k, v in selector.items() if not _ADDED_LATER.fullmatch(k)})
        if not pairs:
            return None
        namespaces = [namespace] if namespace else sorted(self._namespaces_by_label[pairs[0]])
        keys = (key for name in namespaces for key in self._workloads.selected_by(name, pairs))
        return [self._workloads.by_key[key].workload for key in sorted(keys)]

    def ingress_gateways(self) -> list[Workload]:
        """Returns the proxies that serve Ingresses, or the least that such a proxy has."""
        if not self.rules.ingresses.served:
            return []
        labels, home = gateway_labels(self.rules.mesh), gateway_namespace(self.rules.mesh)
        return self.selected_by(labels, None) or [Workload(home, pairs_of(labels))]

    def workloads(self) -> list[Workload]:
        """Returns each set of labels in each namespace once."""
        return [*dict.fromkeys(item.workload for item in self._workloads.by_key.values())]

    def label_like(self, selector: Labels, namespace: str | None) -> str:
        """Returns a suggestion for a selector that selects nothing."""
        if namespace and (elsewhere := self.selected_by(selector, None)):
            return f"there is one in {elsewhere[0].namespace}"
        unknown = (pair for pair in selector.items() if not self._namespaces_by_label.get(pair))
        return next((self._labels.did_you_mean("=".join(pair)) for pair in unknown), "")

    def selector_of(self, service: Service) -> Labels:
        return self._selectors.get((service.namespace, service.short_name), {})

    def unknown_host(
        self, item: CheckedObject, path: FieldPath, host: str, severity: Severity
    ) -> Iterator[Diagnostic]:
        if not (self.hosts[host] or ("ServiceEntry", host) in self.faulty_hosts):
            what, hint = f"service {host}", self.hosts.suggestion_for(host)
            yield self.missing(item, path, what, hint, kinds=SERVICES, severity=severity)

    def missing_provider(self, item: CheckedObject, path: FieldPath, message: str) -> Diagnostic:
        if self.settings.is_known:
            return item.problem(Code.PROVIDER_MISSING, path, message)
        message, remedy = f"{message}, by default", "give its settings with --mesh-config"
        return item.problem(Code.PROVIDER_MISSING, path, message, remedy, severity=Severity.NOTE)

    def missing(
        self,
        item: CheckedObject,
        path: FieldPath,
        what: str,
        suggestion: str = "",
        *,
        kinds: tuple[str, ...],
        severity: Severity = Severity.ERROR,
    ) -> Diagnostic:
        """Reports a missing object.

        The diagnostic has `severity` only if all objects of `kinds` have been seen.
        """
        message = f"there is no {what}"
        if not self.inventory.has_all(*kinds):
            seen = "what could be read" if self.inventory.is_cluster else "these files"
            message, severity = f"no {what} is in {seen}", Severity.NOTE
        return item.problem(Code.MISSING_REFERENCE, path, message, suggestion, severity=severity)

    def is_discovered(self, namespace: str) -> bool:
        """Says whether discoverySelectors select it.

        Only a cluster shows all a namespace's labels.
        """
        selectors, labels = self.settings.config.discovery_selectors, self.namespaces.get(namespace)
        if not (selectors and self.inventory.is_cluster) or labels is None:
            return True
        return any(selector.selects(labels) for selector in selectors)

    def _every_workload(self, templates: list[PodTemplate]) -> Iterator[tuple[Key, Labels, str]]:
        for template in templates:
            yield template.item.key, template.labels, template.account
        for entry in self.config.all(WorkloadEntry):
            yield entry.key, entry.spec.labels | entry.labels, entry.spec.service_account
        for group in self.config.all(WorkloadGroup):
            spec = group.spec
            yield (
                group.key,
                spec.metadata.labels | spec.template.labels,
                spec.template.service_account,
            )


def _dated(
    resources: list[ConfigResource[Model]], record: ClaimRecord | None
) -> list[ConfigResource[Model]]:
    """Gives claims the times that istiod would, so what a file adds to an old object is new."""
    if not record:
        return resources
    order = ClaimOrder()
    order.adopt(record)
    for item in resources:
        order.put(item.key, item)
    order.settle()
    return [*map(order.dated, resources)]
