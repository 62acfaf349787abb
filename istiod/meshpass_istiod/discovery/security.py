"""Which PeerAuthentication holds for a workload."""

from collections.abc import Mapping, Set
from enum import Enum

from meshpass._internal.logs import get_logger
from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.policies import MtlsMode, PeerAuthentication
from meshpass_istiod.config.resources import Config
from meshpass_istiod.model.services import Workload

log = get_logger("config")


class Mtls(Enum):
    DISABLE = "DISABLE"
    PERMISSIVE = "PERMISSIVE"
    STRICT = "STRICT"


_BY_STRICTNESS = (Mtls.DISABLE, Mtls.PERMISSIVE, Mtls.STRICT)


class Security:
    def __init__(self, config: Config, root_namespace: str) -> None:
        self._root_namespace = root_namespace
        self._whole_namespace: dict[str, PeerAuthentication] = {}
        self._selective: dict[str, list[PeerAuthentication]] = {}
        self._named_ports: dict[str, set[int]] = {}
        for policy in config.all(PeerAuthentication):
            namespace = policy.key.namespace
            if not policy.spec.selector.match_labels:
                self._whole_namespace.setdefault(namespace, policy.spec)
            elif namespace == root_namespace:
                log.warning(
                    "%s has a selector in the root namespace, so it has no effect", policy.key
                )
            else:
                self._selective.setdefault(namespace, []).append(policy.spec)
                self._named_ports.setdefault(namespace, set()).update(policy.spec.port_level_mtls)

    def ports_named_in(self, namespace: str) -> Set[int]:
        return self._named_ports.get(namespace, frozenset())

    def mtls_of(self, workload: Workload, port: int) -> Mtls:
        modes = (self.mtls(workload.namespace, dict(labels), port) for labels in workload.readings)
        return max(modes, key=_BY_STRICTNESS.index)

    def mtls(self, namespace: str, labels: Mapping[str, str], port: int) -> Mtls:
        """The narrowest setting wins: port, workload, namespace, mesh."""
        modes: list[MtlsMode] = []
        for policy in self._selective.get(namespace, ()):
            if selects(policy.selector.match_labels, labels):
                if port in policy.port_level_mtls:
                    modes.append(policy.port_level_mtls[port].mode)
                modes.append(policy.mtls.mode)
                break
        for scope in (namespace, self._root_namespace):
            if scope in self._whole_namespace:
                modes.append(self._whole_namespace[scope].mtls.mode)
        return next((Mtls(mode) for mode in modes if mode != "UNSET"), Mtls.PERMISSIVE)
