"""The mesh setting that lets an identity ask for DNS names."""

import msgspec

from meshpass._internal.dns_names import covers, parse_dns_name
from meshpass._internal.spiffe_id import SpiffeId, parse_segment
from meshpass_istiod.config.fields import Model, checked


class DnsNameGrant(Model, frozen=True):
    """An entry of dnsNameGrants."""

    namespace: str
    service_account: str
    dns_names: tuple[str, ...]

    def __post_init__(self) -> None:
        checked(parse_segment, "namespace", self.namespace)
        checked(parse_segment, "serviceAccount", self.service_account)
        names = tuple(checked(parse_dns_name, "dnsNames", name) for name in self.dns_names)
        msgspec.structs.force_setattr(self, "dns_names", names)

    def allows(self, identity: SpiffeId, name: str) -> bool:
        """A wildcard grants itself, and each name that it covers."""
        is_own = (self.namespace, self.service_account) == identity[1:]
        return is_own and any(covers(granted, name) for granted in self.dns_names)
