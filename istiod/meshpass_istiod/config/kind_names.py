"""Works out which restricting kind an object was meant to be, when its kind or group has a typo."""

import re
from functools import lru_cache
from typing import Any

from meshpass_istiod.config.suggestions import nearest

POLICY_KINDS = ("PeerAuthentication", "AuthorizationPolicy", "RequestAuthentication")

# Each kind, with the fields of its spec that no other kind has.
_OWN_FIELDS = {
    **dict.fromkeys(POLICY_KINDS, ()),
    "Sidecar": ("outboundTrafficPolicy",),
    "DestinationRule": ("trafficPolicy",),
    "VirtualService": (),
    "Gateway": (),
    "EnvoyFilter": ("configPatches",),
    "WasmPlugin": ("phase",),
}


def is_foreign_group(group: str) -> bool:
    """Other projects have a Gateway or a VirtualService too. A mistyped group is not theirs."""
    return "." in group and not re.search(r"ist[io]{1,2}\b|istio|^(networking|security)\.", group)


def intended_kind(kind: str, api_version: str, spec: Any) -> str:
    """Empty if it is none of the kinds that can restrict traffic."""
    group = api_version.rpartition("/")[0]
    fields = spec.keys() if isinstance(spec, dict) else set()
    by_fields = next((name for name, own in _OWN_FIELDS.items() if fields & set(own)), "")
    by_name = _nearest_kind(kind)
    if is_foreign_group(group):
        return by_name if by_name == by_fields else ""
    return by_name or (by_fields if "istio" in group else "")


@lru_cache(maxsize=64)  # the search is slow, and a mesh has thousands of objects of few kinds
def _nearest_kind(kind: str) -> str:
    return nearest(kind, _OWN_FIELDS)
