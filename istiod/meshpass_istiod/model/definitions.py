"""What a Service and a ServiceEntry have in common."""

from typing import NamedTuple

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.resources import Key
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.services import Endpoint, Pairs, Service, Workload


class ServiceTarget(NamedTuple):
    """Where a service's port leads on a workload."""

    service_port: int
    protocol: Protocol
    name: str  # a workload's own port of this name comes first
    number: int  # 0: only the name can say

    def port_on(self, workload: Workload) -> int:
        """Returns the workload's port, or 0 if it has none."""
        return dict(workload.named_ports).get(self.name, self.number)


class Definition(NamedTuple):
    key: Key
    created: float
    services: tuple[Service, ...]  # one for each host, as yet with no members
    targets: tuple[ServiceTarget, ...]
    selector: Pairs = ()
    listed: tuple[Instance, ...] = ()  # a ServiceEntry's own endpoints
    publishes_unready: bool = False
    prefers_ipv6: bool = False
    faults: tuple[Diagnostic, ...] = ()  # in values that the API server accepted

    @property
    def is_kubernetes(self) -> bool:
        return self.key.kind == "Service"

    @property
    def rank(self) -> tuple[bool, float, Key]:
        """Where two compete, the lower wins."""
        return not self.is_kubernetes, self.created, self.key

    def port_on(self, workload: Workload, target: ServiceTarget, *, is_entry: bool) -> int:
        """Kubernetes itself takes a numeric targetPort as it is, whatever a pod's ports are."""
        if self.is_kubernetes and target.number and not is_entry:
            return target.number
        return target.port_on(workload)


class ServiceMember(NamedTuple):
    """A workload behind a service. One with no endpoints still lends its identity."""

    instance: Instance
    endpoints: list[Endpoint]
    is_listed: bool  # by its address, and not by its labels
