"""ECDS: adds the patches' extension configs, and merges into the authorization slots."""

from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.config.listener.v3.listener_components_pb2 import Filter

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.config.envoy_filter.spec import anchor_of
from meshpass_istiod.xds.generators.authz.extension_configs import AuthorizationFilters
from meshpass_istiod.xds.generators.patches.filter_lists import slots_merged_by
from meshpass_istiod.xds.generators.patches.merging import merge_packed
from meshpass_istiod.xds.generators.patches.patcher import Outcome, Patcher
from meshpass_istiod.xds.generators.sharing import shared


class PatchedFilters(AuthorizationFilters):
    """A proxy's ECDS resources, with its patches. No added one can take a slot's name."""

    def __init__(self, plain: AuthorizationFilters, patchers: tuple[Patcher, ...]) -> None:
        resources = dict(plain.table.resources)
        self.outcomes: dict[str, Outcome] = {}
        for patcher in patchers:
            for name, outcome in patcher.added(type_urls.FILTERS).items():
                if outcome.changed and name not in resources:
                    resources[name], self.outcomes[name] = outcome.changed, outcome
            for patch in () if patcher.context == "SIDECAR_OUTBOUND" else patcher.patches:
                is_locked = patcher.locked.forbid(patch, anchor_of(patch.target, patch.listener))
                for name in () if is_locked else slots_merged_by(patch):
                    slot = TypedExtensionConfig.FromString(resources[name].body.value)
                    # An HTTP filter has its config in the same field as a network filter.
                    value = Filter.FromString(patch.value).typed_config
                    if merge_packed(slot.typed_config, value, patch):
                        resources[name] = Resource(name, slot)
                        earlier = self.outcomes.get(name, Outcome()).matched
                        self.outcomes[name] = Outcome(earlier | {patch})
        table = Table(resources)
        super().__init__(plain.effective_policy, plain.reserved_headers, plain.admitted, table)


patched_filters = shared(PatchedFilters)
