"""Security policies."""

from typing import Any, Literal, Self

import msgspec

from meshpass_istiod.config.fields import Labels, Model, PortNumber, require

MtlsMode = Literal["UNSET", "DISABLE", "PERMISSIVE", "STRICT"]


class PolicySelector(Model, frozen=True):
    match_labels: Labels = {}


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


class Denial(Model, frozen=True):
    """Stands in for a policy that cannot be honoured: whatever it selects is denied."""

    selector: PolicySelector = PolicySelector()

    @classmethod
    def in_place_of(cls, spec: Any) -> Self:
        try:
            return cls(selector=msgspec.convert(spec["selector"], PolicySelector))
        except (TypeError, KeyError, msgspec.ValidationError):
            return cls()  # with no readable selector, the whole namespace
