"""Finds, with no I/O, the EnvoyFilter for which Envoy rejected a resource, and goes back from it.

Envoy's reason names no patch. So the filters that changed a rejected resource are withheld one
after another, the likeliest first, until Envoy accepts it. The last of those is at fault, and the
others return. If Envoy still rejects it without them all, the fault lies elsewhere.

A filter that is withheld or at fault gives way to a version that was accepted before. With none,
the ports that it guards are denied until Envoy has accepted another. They are also denied while
a fault elsewhere keeps a guard out of a resource whose older version still serves.
"""

from collections.abc import Iterable, Iterator, Mapping, Set

from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Subscription
from meshpass._internal.xds.table import Table
from meshpass_istiod.config.diagnostics import Code, Diagnostic, shortened
from meshpass_istiod.config.envoy_filter.spec import TO_ROUTES
from meshpass_istiod.config.resources import Key
from meshpass_istiod.ir.patches import Patch
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.patches.selection import EnvoyFilters, FilterVersion
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.generators.patches.extension_configs import PatchedFilters
from meshpass_istiod.xds.generators.patches.patcher import Outcome, PatchedTable
from meshpass_istiod.xds.generators.stand_ins import INBOUND_LISTENER
from meshpass_istiod.xds.server.isolation import Isolating

_TYPES = (
    *(type_urls.CLUSTER, type_urls.FILTERS, type_urls.LISTENER),
    *(type_urls.ROUTES, type_urls.VIRTUAL_HOST),
)
_GUARDED_TYPES = (type_urls.CLUSTER, type_urls.LISTENER, type_urls.ROUTES)
_REMEMBERED_VERSIONS = 3

_DENIED = "it may refuse callers, so the ports that it matches are denied"

_Name = tuple[str, str]  # a type URL and a resource's name
_NONE = frozenset[_Name]()


class AcceptedFilters:
    """The versions that each identity's proxies have accepted, for its new proxies to go back to.

    No proxy's answer affects another identity's proxies.
    """

    def __init__(self) -> None:
        self._versions: dict[Key, dict[SpiffeId, list[FilterVersion]]] = {}

    def of(self, key: Key, identity: SpiffeId) -> list[FilterVersion]:
        """Returns the newest first."""
        return self._versions.get(key, {}).get(identity, [])

    def add(self, version: FilterVersion, identity: SpiffeId) -> None:
        if version not in (known := self.of(version.key, identity)):
            newer = [version, *known][:_REMEMBERED_VERSIONS]
            self._versions.setdefault(version.key, {})[identity] = newer

    def forget_deleted(self, filters: EnvoyFilters) -> None:
        for key in self._versions.keys() - filters.keys:
            del self._versions[key]


class PatchTrials:
    """Chooses the version of each EnvoyFilter that one stream is sent."""

    def __init__(self, accepted: AcceptedFilters, identity: SpiffeId) -> None:
        self._shared, self._identity = accepted, identity
        self._newest: tuple[FilterVersion, ...] = ()
        self._chosen: dict[Key, FilterVersion] = {}
        self._accepted: dict[Key, FilterVersion] = {}
        self._proven: set[Patch] = set()  # they are in a resource that Envoy has accepted
        self._refused: dict[FilterVersion, str] = {}  # with Envoy's reason
        self._withheld: list[FilterVersion] = []
        self._on_trial: dict[_Name, str] = {}  # what those are withheld for, with Envoy's reason
        self._unexplained: set[_Name] = set()
        self._last_rejected: Set[_Name] | None = None  # None until Envoy has answered
        self._rejected_anyway: Set[_Name] | None = None  # even without the newest filters
        self._denying: set[Key] = set()
        self._guards_held: dict[_Name, frozenset[Patch]] = {}  # in the versions that Envoy took
        self._kept_out: dict[Key, str] = {}  # guards, each with a resource that lacks it
        self._tables: dict[str, tuple[Table, ...]] = {}

    @property
    def is_idle(self) -> bool:
        """Says whether there is nothing to judge until Envoy rejects a response."""
        return not self._newest and self._last_rejected is _NONE

    @property
    def refusals(self) -> int:
        return len(self._refused)

    def choose(
        self, newest: tuple[FilterVersion, ...], workload: Workload
    ) -> tuple[FilterVersion, ...]:
        if newest != self._newest:
            # All are tried again, as one may have failed for want of what another now adds.
            keys = {item.key for item in newest}
            self._newest, self._refused, self._unexplained = newest, {}, set()
            self._rejected_anyway = self._last_rejected and self._last_rejected - {*self._on_trial}
            self._withheld, self._on_trial, self._tables, self._kept_out = [], {}, {}, {}
            self._accepted = {key: x for key, x in self._accepted.items() if key in keys}
            self._denying &= keys
        chosen = self.preview(newest, workload)
        self._chosen = {item.key: item for item in chosen}
        self._denying.update(item.key for item in chosen if item.is_denying and item.protected)
        patches = {patch for item in chosen for patch in item.patches}
        self._proven &= patches
        self._guards_held = {name: found & patches for name, found in self._guards_held.items()}
        # A denial stays beside the next version, as Envoy may take only a part of that.
        return tuple(x._replace(is_denying=x.key in self._denying) for x in chosen)

    def preview(
        self, newest: tuple[FilterVersion, ...], workload: Workload
    ) -> tuple[FilterVersion, ...]:
        """Is `choose` for a view that is not sent, so it changes nothing."""
        return tuple(self._in_place_of(item, workload) if item.patches else item for item in newest)

    def _in_place_of(self, newest: FilterVersion, workload: Workload) -> FilterVersion:
        own = filter(None, [self._accepted.get(newest.key)])
        for item in (newest, *own, *self._shared.of(newest.key, self._identity)):
            if item not in self._refused and item not in self._withheld and item.selects(workload):
                return item
        return newest.unapplied()

    def findings(self) -> Iterator[Diagnostic]:
        for version in filter(self._refused.__contains__, self._newest):
            instead, effect = self._chosen[version.key], "it is not applied"
            if instead.patches:
                effect = "its last good version stays in force"
            elif instead.protected:
                effect = _DENIED
            text = f"Envoy rejects it: {shortened(self._refused[version].strip())}"
            yield Code.PATCH_REJECTED.at(version.key, (), text, effect=effect)
        for key, name in self._kept_out.items():
            text = f"Envoy rejects {name} for another reason, and keeps a version without it"
            yield Code.PATCH_REJECTED.at(key, (), text, effect=_DENIED)

    def note(self, type_url: str, tables: tuple[Table, ...] | None) -> None:
        """Takes the tables that the proxy is about to be shown."""
        if self._newest and tables and type_url in _TYPES:
            self._tables[type_url] = tables

    def judge(self, subscriptions: Mapping[str, Subscription], view: View) -> bool:
        """Takes Envoy's answers once nothing more is due. Says whether to choose again."""
        own = {url: x for url, x in subscriptions.items() if url in _TYPES}
        if type_urls.LISTENER not in own or any(item.awaiting_answer for item in own.values()):
            return False
        if not self._newest:
            self._last_rejected = {*_rejected_in(own)} or _NONE
            return False
        if type_urls.LISTENER not in self._tables:
            return False
        self._tables[type_urls.FILTERS] = (view.authorization_filters.table,)
        rejected = {
            (url, name): own[url].rejection or ""
            for url, name in _rejected_in(own)
            if any(name in table.resources for table in self._tables.get(url, ()))
        }
        self._last_rejected = {*rejected}
        kept_out = self._compare_guards(own, view, rejected.keys())
        if self._rejected_anyway is None:
            self._rejected_anyway = self._rejected_from_the_start(rejected)
        if fixed := [name for name in self._on_trial if name not in rejected]:
            self._refused[self._withheld[-1]] = self._on_trial[fixed[0]]
            self._withheld, self._on_trial = [], {}
            return True
        self._unexplained &= rejected.keys()
        in_accepted, in_rejected = self._patches_in(own, view, rejected.keys())
        # A patch may fit one listener or route configuration, and break the next.
        excused = self._rejected_anyway | self._unexplained
        self._proven |= in_accepted.difference(
            *(found for name, found in in_rejected.items() if name not in excused)
        )
        tried = self._on_trial or {x: y for x, y in rejected.items() if x not in self._unexplained}
        if suspect := self._likeliest(x for name in tried for x in in_rejected.get(name, ())):
            self._on_trial = tried
            self._withheld.append(suspect)
            return True
        self._unexplained |= tried.keys()
        if self._withheld:
            self._withheld, self._on_trial = [], {}
            return True
        stuck = (patch for found in in_rejected.values() for patch in found - self._proven)
        has_changed, self._kept_out = kept_out != self._kept_out, kept_out
        self._denying |= kept_out.keys()
        return self._accept({*kept_out, *(patch.source for patch in stuck)}) or has_changed

    def _compare_guards(
        self, subscriptions: Mapping[str, Subscription], view: View, rejected: Set[_Name]
    ) -> dict[Key, str]:
        """Notes the accepted resources' guards, and returns those that a serving one lacks."""
        held = {name: found for name, found in self._guards_held.items() if name in rejected}
        kept_out: dict[Key, str] = {}
        has_guards = any(item.protected for item in self._chosen.values())
        for url in _GUARDED_TYPES if has_guards else ():
            # A denial does not reach a sidecar's outbound resources, which are in the first table.
            tables, own = self._tables.get(url, ()), subscriptions.get(url)
            for name, outcome in _outcomes_in(tables if view.merged_gateway else tables[-1:]):
                guards = frozenset(x for x in outcome.matched | outcome.unanchored if x.is_guard)
                if (url, name) not in rejected:
                    held |= {(url, name): guards} if guards else {}
                elif isinstance(own, Isolating) and own.may_serve_older(name):
                    kept_out |= {
                        x.source: name for x in guards.difference(held.get((url, name), ()))
                    }
        self._guards_held = held
        return kept_out

    def _rejected_from_the_start(self, rejected: Iterable[_Name]) -> Set[_Name]:
        """Returns what a new stream's Envoy would probably reject with no patch too.

        That is a listener that cannot bind its port. A trial would deny the other ports at each
        reconnection, and a rejected listener is closed meanwhile.
        """
        for version in self._newest:
            if (known := self._shared.of(version.key, self._identity)) and version not in known:
                return _NONE
        return {x for x in rejected if x[0] == type_urls.LISTENER and x[1] != INBOUND_LISTENER}

    def _patches_in(
        self, subscriptions: Mapping[str, Subscription], view: View, rejected: Set[_Name]
    ) -> tuple[set[Patch], dict[_Name, Set[Patch]]]:
        """Returns the patches in the accepted resources, and those in each rejected one."""
        accepted: set[Patch] = set()
        found: dict[_Name, Set[Patch]] = {}
        for url, subscription in subscriptions.items():
            # A patch that fits one cluster may not fit the next, so none is ever proven.
            is_cluster = url == type_urls.CLUSTER
            for name, outcome in self._outcomes(url, view) if rejected or not is_cluster else ():
                if (url, name) in rejected:
                    found[url, name] = outcome.matched
                elif not is_cluster and (subscription.wildcard or name in subscription.names):
                    accepted |= outcome.matched
        # Virtual hosts are patched before they get the names that Envoy knows them by.
        outbound = view.patches.outbound.patches if view.patches.outbound else ()
        to_routes = {patch for patch in outbound if patch.target in TO_ROUTES}
        found |= {name: to_routes for name in rejected if name[0] == type_urls.VIRTUAL_HOST}
        return accepted, found

    def _outcomes(self, type_url: str, view: View) -> Iterator[tuple[str, Outcome]]:
        filters = view.authorization_filters
        if type_url == type_urls.FILTERS and isinstance(filters, PatchedFilters):
            yield from filters.outcomes.items()
        yield from _outcomes_in(self._tables.get(type_url, ()))

    def _likeliest(self, patches: Iterable[Patch]) -> FilterVersion | None:
        """A patch that Envoy has accepted is no suspect, so another fault never lifts it."""
        suspects = {self._chosen[x.source] for x in patches if x not in self._proven}

        def likelihood(item: FilterVersion) -> tuple[object, ...]:
            known = (self._accepted.get(item.key), *self._shared.of(item.key, self._identity))
            return item not in known, not item.protected, item.rank

        return max(suspects, key=likelihood, default=None)

    def _accept(self, stuck: Set[Key]) -> bool:
        """Returns whether any port need no longer be denied."""
        accepted = {key: x for key, x in self._chosen.items() if x.patches and key not in stuck}
        for version in accepted.values():
            self._shared.add(version, self._identity)
        self._accepted |= accepted
        reopened = self._denying & accepted.keys()
        self._denying -= reopened
        return bool(reopened)


def _outcomes_in(tables: Iterable[Table]) -> Iterator[tuple[str, Outcome]]:
    for table in tables:
        yield from table.outcomes.items() if isinstance(table, PatchedTable) else ()


def _rejected_in(subscriptions: Mapping[str, Subscription]) -> Iterator[_Name]:
    for url, item in subscriptions.items():
        if isinstance(item, Isolating):
            yield from ((url, name) for name in item.rejected_names)
