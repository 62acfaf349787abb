"""The filters that every inbound chain has, whether or not a policy needs them.

Each is filled over ECDS. So a policy changes no listener, and reaches connections that are open.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from envoy.extensions.filters.http.ext_authz.v3 import ext_authz_pb2 as http_ext_authz
from envoy.extensions.filters.http.jwt_authn.v3.config_pb2 import JwtAuthentication
from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua
from envoy.extensions.filters.http.rbac.v3 import rbac_pb2 as http_rbac
from envoy.extensions.filters.network.ext_authz.v3 import ext_authz_pb2 as tcp_ext_authz
from envoy.extensions.filters.network.rbac.v3 import rbac_pb2 as tcp_rbac
from envoy.extensions.filters.network.set_filter_state.v3 import set_filter_state_pb2

from meshpass._internal.xds import type_urls
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.fragments import FROM_ADS, Fields, packed


class FilterSlot(Enum):
    """The places for authorization filters in a chain, in the order in which they run."""

    RESERVED_HEADERS = "reserved-headers"
    CUSTOM_MATCH = "custom-match"
    CUSTOM = "custom"
    JWT = "jwt"
    AUDIT = "audit"
    DENY = "deny"
    ALLOW = "allow"
    # Empty, except during a changeover.
    NEXT_DENY = "next-deny"
    NEXT_ALLOW = "next-allow"

    def name_for(self, traffic: Traffic) -> str:
        return f"{traffic.value}-{self.value}"


SLOTS = {
    Traffic.HTTP: tuple(FilterSlot),
    Traffic.TCP: tuple(
        slot for slot in FilterSlot if slot not in (FilterSlot.RESERVED_HEADERS, FilterSlot.JWT)
    ),
}

_RBAC = {Traffic.HTTP: http_rbac.RBAC, Traffic.TCP: tcp_rbac.RBAC}
_BESIDES_RBAC = {
    (Traffic.HTTP, FilterSlot.RESERVED_HEADERS): [Lua],
    (Traffic.HTTP, FilterSlot.CUSTOM): [http_ext_authz.ExtAuthz],
    (Traffic.HTTP, FilterSlot.JWT): [JwtAuthentication],
    (Traffic.TCP, FilterSlot.CUSTOM): [tcp_ext_authz.ExtAuthz, set_filter_state_pb2.Config],
}


def rbac_filter(traffic: Traffic, **fields: Any) -> Any:
    """Builds an RBAC filter. One with no rules passes everything, and fills an unused slot."""
    return _RBAC[traffic](**fields, **({"stat_prefix": "tcp."} if traffic is Traffic.TCP else {}))


def _slot_filter(name: str, traffic: Traffic, kinds: Sequence[Any], *, is_optional: bool) -> Fields:
    urls = [type_urls.PREFIX + kind.DESCRIPTOR.full_name for kind in (_RBAC[traffic], *kinds)]
    source: Fields = {"config_source": FROM_ADS, "type_urls": urls}
    if is_optional:
        # An older istiod lacks it, and a proxy may move to one during an upgrade.
        source["default_config"] = packed(rbac_filter(traffic))
    return {"name": name, "config_discovery": source}


# Only the mesh's mTLS chains have it, and only on an Envoy that can wait for a handshake.
HANDSHAKE_SLOT = "tcp-handshake"
HANDSHAKE_SLOT_FILTER = _slot_filter(
    HANDSHAKE_SLOT, Traffic.TCP, [set_filter_state_pb2.Config], is_optional=True
)


# Only chains that take federated callers have these. They are filled for as long as any drains.
DOMAIN_SLOTS = {traffic: f"{traffic.value}-trust-domains" for traffic in SLOTS}


def domain_slot_filter(traffic: Traffic, default: Any) -> Fields:
    """`default` applies under an older istiod, which lacks the slot."""
    found = _slot_filter(DOMAIN_SLOTS[traffic], traffic, (), is_optional=False)
    found["config_discovery"]["default_config"] = packed(default)
    return found


def slot_filters(traffic: Traffic) -> Sequence[Fields]:
    """Returns the filters that refer to the slots.

    A listener waits for their ECDS resources. A missing one refuses all, unless it has a default.
    """
    return [
        _slot_filter(
            slot.name_for(traffic),
            traffic,
            _BESIDES_RBAC.get((traffic, slot), ()),
            is_optional=slot is FilterSlot.RESERVED_HEADERS,
        )
        for slot in SLOTS[traffic]
    ]
