"""Patches a list of listener, network or HTTP filters as if it were the list that Istio makes.

Ours has ECDS slots where Istio's has authorization filters, and lacks Istio's own extensions. So
the list is read as places with Istio's names. A place holds one filter, several slots, or nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from meshpass._internal.xds.on_demand.names import FETCH_FILTER
from meshpass_istiod.config.envoy_filter.spec import MERGES, RBAC_FILTERS, ListenerMatch, anchor_of
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.patches import Patch
from meshpass_istiod.xds.generators.authz.slots import DOMAIN_SLOTS, SLOTS, FilterSlot
from meshpass_istiod.xds.generators.patches.merging import merge, merge_packed
from meshpass_istiod.xds.generators.patches.run import PatchRun

HTTP, NETWORK = "envoy.filters.http.", "envoy.filters.network."
MANAGER, TCP_PROXY = f"{NETWORK}http_connection_manager", f"{NETWORK}tcp_proxy"
EXCHANGE, STATS = "istio.metadata_exchange", "istio.stats"

_TERMINAL = (f"{HTTP}router", MANAGER, TCP_PROXY)
_ISTIOS_FILTERS = {
    FilterSlot.CUSTOM_MATCH: "ext_authz",
    FilterSlot.CUSTOM: "ext_authz",
    FilterSlot.JWT: "jwt_authn",
}
_SLOT_PLACES = {
    slot.name_for(traffic): prefix + _ISTIOS_FILTERS.get(slot, "rbac")
    for traffic, prefix in ((Traffic.HTTP, HTTP), (Traffic.TCP, NETWORK))
    for slot in SLOTS[traffic]
}
# These stay first. Later filters rely on them for the caller's name and for the request's route.
_LEADING = (
    FilterSlot.RESERVED_HEADERS.name_for(Traffic.HTTP),
    *DOMAIN_SLOTS.values(),
    FETCH_FILTER,
    "refuse-",
)
_OLD_NAMES = {
    "envoy.http_connection_manager": MANAGER,
    "envoy.tcp_proxy": TCP_PROXY,
    "envoy.listener.original_dst": "envoy.filters.listener.original_dst",
    "envoy.listener.tls_inspector": "envoy.filters.listener.tls_inspector",
    "envoy.listener.http_inspector": "envoy.filters.listener.http_inspector",
    **{f"envoy.{name}": HTTP + name for name in ("router", "cors", "fault", "grpc_web")},
}


def current_name(name: str) -> str:
    return _OLD_NAMES.get(name, name)


def slots_merged_by(patch: Patch) -> list[str]:
    """Returns the slots whose ECDS resources take a merge. All listeners share those.

    RBAC takes none, as istiod must know whom its rules admit to end the connections of the rest.
    """
    match, anchor = patch.listener, anchor_of(patch.target, patch.listener)
    chain = type(match.filter_chain)(filter=match.filter_chain.filter)
    is_for_all = match == ListenerMatch(filter_chain=chain) and patch.operation in MERGES
    if (
        not is_for_all
        or patch.target not in ("HTTP_FILTER", "NETWORK_FILTER")
        or anchor in RBAC_FILTERS
    ):
        return []
    return [slot for slot, place in _SLOT_PLACES.items() if place == anchor]


class _Place(NamedTuple):
    name: str
    filters: list[Any]
    is_real: bool = True  # it is one filter, with that name


class FilterList:
    """A list of filters while it is patched."""

    def __init__(
        self,
        filters: Iterable[Any],
        kind: Any,
        order: Sequence[str] = (),
        absent: Mapping[str, list[Any]] | None = None,
    ) -> None:
        """`order` has Istio's filters. Those in `absent` get a place if the list lacks them."""
        self._kind = kind
        self._leading: list[Any] = []
        self._places: list[_Place] = []
        for item in (kind.FromString(x.SerializeToString()) for x in filters):
            name = _SLOT_PLACES.get(item.name, item.name)
            if item.name.startswith(_LEADING):
                self._leading.append(item)
            elif name != item.name and self._places and self._places[-1].name == name:
                self._places[-1].filters.append(item)
            else:
                self._places.append(_Place(name, [item], name == item.name))
        for name, instead in (absent or {}).items():
            if self._find(name) is None:
                later = order[order.index(name) + 1 :]
                found = (n for n, place in enumerate(self._places) if place.name in later)
                index = 0 if name == order[0] else next(found, self._end())
                self._places.insert(index, _Place(name, instead, bool(instead)))

    @property
    def filters(self) -> list[Any]:
        return [*self._leading, *(item for place in self._places for item in place.filters)]

    def apply(self, patches: Sequence[Patch], run: PatchRun) -> list[Patch]:
        """Merges come last, as in Istio. Returns the patches whose anchor is missing."""
        missing = []
        for patch in sorted(patches, key=lambda item: item.operation in MERGES):
            anchor = current_name(anchor_of(patch.target, patch.listener))
            if self._apply(patch, anchor, is_locked=run.locked.forbid(patch, anchor)):
                run.matched.add(patch)
            elif anchor and patch.operation != "REMOVE" and not slots_merged_by(patch):
                missing.append(patch)
        return missing

    def _apply(self, patch: Patch, anchor: str, *, is_locked: bool) -> bool:
        """`is_locked` keeps the slots at the anchor, though not a filter that a patch added."""
        operation = patch.operation
        if operation == "REMOVE":
            found = [place for place in self._places if place.name == anchor and place.filters]
            gone = [place for place in found if place.is_real or not is_locked]
            self._places = [place for place in self._places if place not in gone]
            return bool(found)
        value = self._kind.FromString(patch.value)
        if operation in MERGES:
            real = [x for x in self._places if x.is_real and anchor in ("", x.name)]
            return bool([x for x in real if _merge_filter(x.filters[0], value, patch)])
        if operation == "INSERT_FIRST" or (operation == "INSERT_BEFORE" and not anchor):
            index = 0
        elif operation == "ADD" or not anchor:
            index = self._end_of_class(patch)
        elif (at := self._find(anchor)) is None:
            return False
        else:
            index = at + (operation == "INSERT_AFTER")
        if operation == "REPLACE" and (self._places[index].is_real or not is_locked):
            del self._places[index]
        self._places.insert(index, _Place(value.name, [value]))
        return True

    def _find(self, name: str) -> int | None:
        """A filter with the name comes before a slot, which is there even when it is unused."""
        found = [(not x.is_real, n) for n, x in enumerate(self._places) if x.name == name]
        return min(found)[1] if found else None

    def _end(self) -> int:
        """Envoy refuses a filter after the one that forwards the traffic."""
        return len(self._places) - bool(self._places and self._places[-1].name in _TERMINAL)

    def _end_of_class(self, patch: Patch) -> int:
        """Returns the place of the first of Istio's filters that follow the patch's class."""
        after_authz = (f"{HTTP}grpc_web", f"{HTTP}grpc_stats", STATS)
        later = {
            "AUTHN": (f"{HTTP}rbac", f"{NETWORK}rbac", *after_authz),
            "AUTHZ": after_authz,
            "STATS": (STATS,),
        }.get(patch.filter_class, ())
        return next((n for n, x in enumerate(self._places) if x.name in later), self._end())


def _merge_filter(target: Any, value: Any, patch: Patch) -> bool:
    rest = type(value).FromString(patch.value)
    if value.HasField("typed_config"):
        if not merge_packed(target.typed_config, value.typed_config, patch):
            return False
        rest.ClearField("typed_config")
    rest.name = current_name(rest.name)
    merge(target, rest, patch)
    return True
