"""PeerAuthentication: whether a workload requires mutual TLS of its callers."""

from typing import Literal

from meshpass_istiod.config.common.policies import PolicySelector
from meshpass_istiod.config.fields import Model, PortNumber, require

MtlsMode = Literal["UNSET", "DISABLE", "PERMISSIVE", "STRICT"]


class MutualTls(Model, frozen=True):
    mode: MtlsMode = "UNSET"


class PeerAuthentication(Model, frozen=True):
    selector: PolicySelector = PolicySelector()
    mtls: MutualTls = MutualTls()
    port_level_mtls: dict[PortNumber, MutualTls] = {}

    def __post_init__(self) -> None:
        require(
            self.selector.match_labels or not self.port_level_mtls,
            "portLevelMtls",
            "this needs a selector",
        )
