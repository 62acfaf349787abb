"""Selects the Sidecar resource that applies to a workload."""

from msgspec.structs import replace

from meshpass_istiod.config.fields import selects
from meshpass_istiod.config.resources import REVISION, Config, ConfigResource, Key
from meshpass_istiod.config.sidecar import Sidecar, SidecarPlaceholder
from meshpass_istiod.model.services import Workload

NO_SIDECAR = ConfigResource(Key("Sidecar", "", ""), Sidecar())


class Sidecars:
    """The mesh's Sidecar resources, with the placeholders of invalid ones, by namespace."""

    def __init__(self, config: Config, root_namespace: str) -> None:
        self._root_namespace = root_namespace
        self._usual: dict[str, list[ConfigResource[Sidecar]]] = {}
        self._of_other_revisions: dict[
            str, list[ConfigResource[Sidecar]]
        ] = {}  # of other revisions
        self._unscoped: dict[str, list[ConfigResource[SidecarPlaceholder]]] = {}
        for sidecar in config.all(Sidecar):
            filed = self._of_other_revisions if REVISION in sidecar.annotations else self._usual
            filed.setdefault(sidecar.key.namespace, []).append(sidecar)
        for item in config.all(SidecarPlaceholder):
            if not item.spec.has_clear_selector:
                self._unscoped.setdefault(item.key.namespace, []).append(item)

    def applying_to(self, workload: Workload) -> ConfigResource[Sidecar]:
        """Returns the one that selects it, else the namespace's default, else the mesh's."""
        found = self._narrowest(self._usual, workload) or self._narrowest(
            self._of_other_revisions, workload
        )
        found = found or NO_SIDECAR
        if not (unscoped := self._unscoped.get(workload.namespace)):
            return found
        # An invalid one may have been meant for this workload. The ingress of a valid one stays.
        specs = (found.spec, *(item.spec for item in unscoped))
        closed = SidecarPlaceholder(
            ingress=found.spec.ingress,
            denies_inbound=any(
                isinstance(x, SidecarPlaceholder) and x.denies_inbound for x in specs
            ),
        )
        return replace(unscoped[0], spec=closed)

    def _narrowest(
        self, filed: dict[str, list[ConfigResource[Sidecar]]], workload: Workload
    ) -> ConfigResource[Sidecar] | None:
        local, labels = filed.get(workload.namespace, []), dict(workload.labels)
        for sidecar in local:
            selector = sidecar.spec.workload_selector.labels
            if selector and selects(selector, labels):
                return sidecar
        candidates = [*local, *filed.get(self._root_namespace, [])]
        return next((item for item in candidates if _is_default(item.spec)), None)


def _is_default(spec: Sidecar) -> bool:
    """A selector never reaches past its namespace, so a typo in the root's closes no other."""
    if isinstance(spec, SidecarPlaceholder):
        return spec.may_be_default
    return not spec.workload_selector.labels
