"""The operator's records of workloads, which outrank what a proxy says of itself."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.services import ServiceEntry, WorkloadEntry
from meshpass_istiod.discovery.node import Node


class Workload(NamedTuple):
    namespace: str
    name: str  # empty for an endpoint that is written inside a ServiceEntry
    labels: Mapping[str, str]
    entry: WorkloadEntry


def inline_workloads(namespace: str, service: ServiceEntry) -> list[Workload]:
    return [Workload(namespace, "", entry.labels, entry) for entry in service.endpoints]


class Workloads:
    def __init__(self, config: Config) -> None:
        self._by_namespace: defaultdict[str, list[Workload]] = defaultdict(list)
        self._by_label: defaultdict[tuple[str, str, str], list[Workload]] = defaultdict(list)
        self._by_account: defaultdict[tuple[str, str], list[Workload]] = defaultdict(list)
        for item in config.all(WorkloadEntry):
            _, namespace, name = item.key
            workload = Workload(namespace, name, item.spec.labels | item.labels, item.spec)
            self._by_namespace[namespace].append(workload)
            for label, value in workload.labels.items():
                self._by_label[namespace, label, value].append(workload)
            self._by_account[namespace, item.spec.service_account or "default"].append(workload)

    def selected(self, namespace: str, selector: Mapping[str, str]) -> list[Workload]:
        if not selector:
            return self._by_namespace.get(namespace, [])
        sharing = (self._by_label.get((namespace, *label), []) for label in selector.items())
        return [item for item in min(sharing, key=len) if selects(selector, item.labels)]

    def record_of(self, node: Node) -> Workload | None:
        """The entry of the caller's own account that its node names, or else has the address of."""
        _, namespace, account = node.identity
        own = self._by_account.get((namespace, account), [])
        named = [item for item in own if item.name == node.name]
        found = named or [item for item in own if item.entry.address in node.addresses]
        # Workloads of one account can share a host.
        return max(
            found,
            key=lambda item: len(item.labels.items() & node.claimed_labels.items()),
            default=None,
        )
