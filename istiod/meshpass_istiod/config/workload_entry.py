"""WorkloadEntry: one instance of a workload that is not a Pod, such as a VM."""

from typing import Annotated

import msgspec

from meshpass._internal.addresses import ip_of
from meshpass._internal.spiffe_id import parse_segment
from meshpass_istiod.config.fields import (
    Labels,
    Model,
    PortNumber,
    checked,
    is_host_as_written,
    is_ip,
    require,
)


def canonical_address(text: str) -> str:
    """Returns one spelling for each IPv6 address, so that addresses can be compared."""
    return str(ip_of(text)) if ":" in text else text


class WorkloadTemplate(Model, frozen=True):
    """The fields that a WorkloadEntry shares with the template of a WorkloadGroup."""

    address: str = ""
    ports: dict[str, PortNumber] = {}
    labels: Labels = {}
    network: str = ""
    locality: str = ""
    # Envoy refuses an assignment whose weights add up past 32 bits.
    weight: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 0
    service_account: str = ""

    def __post_init__(self) -> None:
        if self.service_account:
            checked(parse_segment, "serviceAccount", self.service_account)


class WorkloadEntry(WorkloadTemplate, frozen=True):
    def __post_init__(self) -> None:
        super().__post_init__()
        is_name = is_host_as_written(self.address) and "*" not in self.address
        # Digits and dots alone are a mistyped address, and no name.
        is_name &= not self.address.replace(".", "").isdigit()
        require(is_ip(self.address) or is_name, "address", "expected an IP address or a DNS name")
        msgspec.structs.force_setattr(self, "address", canonical_address(self.address))
