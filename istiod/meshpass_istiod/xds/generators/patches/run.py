"""The state of patching one resource."""

from collections.abc import Mapping, Sequence

from meshpass_istiod.config.envoy_filter.spec import ApplyTo, Context
from meshpass_istiod.ir.patches import IstioNames, LockedFilters, Patch


class PatchRun:
    """Gives the patches in their order, and collects what became of each."""

    def __init__(
        self,
        context: Context,
        patches: Mapping[ApplyTo, Sequence[Patch]],
        names: IstioNames,
        locked: LockedFilters,
    ) -> None:
        self.context, self.names, self._patches = context, names, patches
        self.locked = locked
        self.matched: set[Patch] = set()
        self.unanchored: set[Patch] = set()  # guards whose filter chain lacks their anchor

    def of(self, target: ApplyTo) -> Sequence[Patch]:
        return self._patches.get(target, ())
