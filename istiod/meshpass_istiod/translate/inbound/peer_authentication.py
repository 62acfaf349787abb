"""Selects the PeerAuthentication that applies to a workload's port."""

from collections.abc import Iterator, Mapping, Set

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.peer_authentication import MtlsMode, PeerAuthentication
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.ir.listeners import (
    Mtls,
)
from meshpass_istiod.model.services import Workload

_BY_STRICTNESS = (Mtls.DISABLE, Mtls.PERMISSIVE, Mtls.STRICT)


class PeerAuthentications:
    """The mesh's PeerAuthentications, indexed to give the mutual TLS mode of any port."""

    def __init__(self, config: Config, root_namespace: str) -> None:
        self.warnings: list[Diagnostic] = []
        self._root_namespace = root_namespace
        self._whole_namespace: dict[str, ConfigResource[PeerAuthentication]] = {}
        self._selective: dict[str, list[ConfigResource[PeerAuthentication]]] = {}
        self._named_ports: dict[str, set[int]] = {}
        for policy in config.all(PeerAuthentication):
            namespace = policy.key.namespace
            if not policy.spec.selector.match_labels:
                if (older := self._whole_namespace.setdefault(namespace, policy)) is not policy:
                    self.warnings.append(
                        Code.OVERRULED.at(policy.key, (), f"it gives way to {older.key}")
                    )
            elif namespace == root_namespace:
                problem = "it has a selector in the root namespace, so it has no effect"
                self.warnings.append(Code.INEFFECTIVE.at(policy.key, (), problem))
            else:
                self._selective.setdefault(namespace, []).append(policy)
                self._named_ports.setdefault(namespace, set()).update(policy.spec.port_level_mtls)

    def ports_named_in(self, namespace: str) -> Set[int]:
        return self._named_ports.get(namespace, frozenset())

    def mtls_of(self, workload: Workload, port: int) -> Mtls:
        return self.ruling_for(workload, port)[0]

    def ruling_for(self, workload: Workload, port: int) -> tuple[Mtls, Key | None]:
        """Returns the mode and the policy that sets it. If labels are in doubt, the strictest."""
        rulings = (self._ruling(workload.namespace, dict(item), port) for item in workload.readings)
        return max(rulings, key=lambda ruling: _BY_STRICTNESS.index(ruling[0]))

    def mtls(self, namespace: str, labels: Mapping[str, str], port: int) -> Mtls:
        return self._ruling(namespace, labels, port)[0]

    def _ruling(
        self, namespace: str, labels: Mapping[str, str], port: int
    ) -> tuple[Mtls, Key | None]:
        for mode, key in self._settings(namespace, labels, port):
            if mode != "UNSET":
                return Mtls(mode), key
        return Mtls.PERMISSIVE, None

    def _settings(
        self, namespace: str, labels: Mapping[str, str], port: int
    ) -> Iterator[tuple[MtlsMode, Key]]:
        """Yields the settings that apply, narrowest first: port, workload, namespace, mesh."""
        for policy in self._selective.get(namespace, ()):
            if selects(policy.spec.selector.match_labels, labels):
                if port in policy.spec.port_level_mtls:
                    yield policy.spec.port_level_mtls[port].mode, policy.key
                yield policy.spec.mtls.mode, policy.key
                break
        for scope in (namespace, self._root_namespace):
            if whole := self._whole_namespace.get(scope):
                yield whole.spec.mtls.mode, whole.key
