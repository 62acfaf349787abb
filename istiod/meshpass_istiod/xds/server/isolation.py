"""Finds the resource for which Envoy rejected a response, and delivers the others without it.

Envoy drops a response at its first bad resource. So the rejected names are sent again in halves,
one response at a time, until a name is rejected alone. Each try has fewer names than the last, so
there is no loop, and one bad resource among n costs about 2 log n responses. Edits never wait for
this search. A culprit is sent again when it changes, and may get a stand-in until then.

Listeners and clusters that Envoy can decode are an exception: it takes the good ones, and names
the others. Their state-of-the-world responses list everything, so there each name that is not
being tried is listed as Envoy holds it.
"""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from meshpass._internal.logs import get_logger
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.deliveries import MOST_REMEMBERED
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.subscription import (
    DeltaSubscription,
    Request,
    Response,
    SotwSubscription,
    Subscription,
)
from meshpass._internal.xds.table import Selection, Table
from meshpass._internal.xds.variants import DELTA, Variant
from meshpass_istiod.xds.generators import stand_ins

log = get_logger("ads")

_TYPES = {
    *(type_urls.CLUSTER, type_urls.ENDPOINTS, type_urls.FILTERS),
    *(type_urls.LISTENER, type_urls.ROUTES, type_urls.VIRTUAL_HOST, type_urls.SECRET),
}
_TOOK_THE_REST = "Error adding/updating "  # how Envoy's reason then begins
_MOST_NAMED = 5


class _Held(Enum):
    UNKNOWN = "Envoy has it from an earlier stream"


class _Sent(NamedTuple):
    """A response that awaits its answer."""

    nonce: str
    changed: list[Selection]
    removed: list[str]
    before: list[Selection]  # what these replace, where that is needed
    unknown: frozenset[str]  # the names whose earlier versions came by another stream
    left_behind: frozenset[str]  # the names that it lists as Envoy holds them
    is_alone: bool  # it has nothing from an earlier response that may be at fault
    replaces: "_StandIns | None" = None

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self.removed).union(*(item.names for item in self.changed))


class _StandIns(NamedTuple):
    name: str
    held: Resource | _Held | None
    choices: list[Resource]


class _Culprit(NamedTuple):
    reason: str
    is_harmless: bool  # Envoy takes the rest of a response that has it


class Isolating(Subscription):
    """A subscription on which one bad resource keeps no other from the proxy."""

    def __init__(self, type_url: str, proxy: str) -> None:
        super().__init__(type_url)
        self._proxy = proxy
        self._sent: list[_Sent] = []
        self._previous: tuple[Table, ...] = ()
        self._brought: frozenset[str] | None = frozenset()  # None: it did not say which
        self._behind: dict[str, Resource | _Held | None] = {}  # what it holds of rejected names
        self._suspects: list[frozenset[str]] = []  # the last is tried first
        self._culprits: dict[str, _Culprit] = {}
        self._stand_ins: dict[str, _StandIns] = {}
        self._reason = ""

    @property
    def rejection(self) -> str | None:
        if not self._culprits:
            return self._reason if self._behind else None
        names = [*filter(None, reversed(self._culprits))]
        reason = next(reversed(self._culprits.values())).reason
        if _named_in(reason, names).issuperset(names):
            return reason
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        return f"{', '.join(names[:_MOST_NAMED])}{more}: {reason}"

    @property
    def rejected_names(self) -> Iterable[str]:
        """The resources that the proxy does not hold as they were last shown."""
        return self._behind.keys()

    def may_serve_older(self, name: str) -> bool:
        """Says whether traffic may still pass through an earlier version of a rejected resource."""
        held = self._behind[name] if self.type_url == type_urls.LISTENER else _Held.UNKNOWN
        return held is _Held.UNKNOWN or (held is not None and not stand_ins.is_closed(held))

    @property
    def is_settled(self) -> bool:
        return super().is_settled and not (self._behind or self._culprits or self._suspects)

    @property
    def is_accepted_or_closed(self) -> bool:
        """Whether the proxy has each filter as it was last shown, or one that refuses all."""
        if not self._behind:
            return self.is_accepted
        return not (self.awaiting_answer or self._suspects or self._stand_ins) and all(
            isinstance(held, Resource) or not stand_ins.for_filter(name)
            for name, held in self._behind.items()
        )

    def receive(self, request: Request) -> None:
        if not self._started and self._needs_held_versions():
            held = frozenset(getattr(request, "initial_resource_versions", ()))
            self._brought = None if getattr(request, "version_info", "") else held
        self._deliveries.answer(request.response_nonce, None)  # rejections are tracked here
        nonces = [item.nonce for item in self._sent]
        if request.response_nonce in nonces:
            count = nonces.index(request.response_nonce) + 1
            answered, self._sent = self._sent[:count], self._sent[count:]
            if (has_fault := request.HasField("error_detail")) or not self.is_settled:
                self._learn(answered, request.error_detail.message if has_fault else None)
        super().receive(request)
        if self._behind and not self.wildcard:
            self._clear(self._behind.keys() - self.names)

    def respond(
        self, *existing: Table | Mapping[str, Resource], only: frozenset[str] | None = None
    ) -> Response | None:
        tables = tuple(item if isinstance(item, Table) else Table(item) for item in existing)
        if self._culprits and self._edits_in(tables):
            # The fault may have lain elsewhere, as with a port that another listener had.
            self.resend(name for name, it in self._culprits.items() if name and it.is_harmless)
        self._previous = self._shown
        response = super().respond(*tables, only=only)
        self._previous, self._brought = (), frozenset()
        return response or self.retry()

    def retry(self) -> Response | None:
        """The next response that a rejection calls for. Call it again after each answer."""
        if self.awaiting_answer:
            return None
        inbound = stand_ins.INBOUND_LISTENER
        if inbound in self._culprits and self._behind[inbound] is None:
            return None  # the other listeners would make a pod ready that can take no call
        if self._stand_ins:
            _, item = self._stand_ins.popitem()
            self._behind[item.name] = item.choices[0]
            names = frozenset([item.name])
            parts = self._encode(
                [Selection(names, {item.name: item.choices[0]})], [], self._nonce()
            )
            self._sent[-1] = self._sent[-1]._replace(replaces=item)
            return Response(parts, names)
        while self._suspects:
            changed, removed = self._look_up(self._suspects.pop(), self._shown)
            if changed or (removed and self._announces_removals()):
                names = frozenset[str]().union(*(item.names for item in changed))
                return Response(self._encode(changed, removed, self._nonce()), names)
            self._clear(removed)
        return None

    def _nonce(self) -> str:
        return self._deliveries.add(frozenset())

    def _needs_held_versions(self) -> bool:
        return self.type_url == type_urls.LISTENER or self._lists_everything()

    def _encode(self, changed: list[Selection], removed: list[str], nonce: str) -> list[bytes]:
        sent = _Sent(nonce, changed, removed, [], frozenset(), frozenset(), True)
        shown = self._shown
        if self._needs_held_versions():
            names = sent.names
            sent = sent._replace(
                before=[table.select(names) for table in self._previous],
                unknown=names if self._brought is None else names & self._brought,
                is_alone=not (self._sent and self._lists_everything()),
            )
        if self._behind and self._lists_everything() and self.wildcard:
            offers = (item.names for item in (*self._sent, sent) if not item.replaces)
            sent = sent._replace(left_behind=frozenset(self._behind).difference(*offers))
            self._shown = (self._listing(sent),)
        self._sent = [*self._sent, sent][-MOST_REMEMBERED:]
        try:
            return self._encode_in_variant(changed, removed, nonce)
        finally:
            self._shown = shown

    @abstractmethod
    def _encode_in_variant(
        self, changed: list[Selection], removed: list[str], nonce: str
    ) -> list[bytes]: ...

    def _listing(self, sent: _Sent) -> Table:
        listed = {name: item for table in self._shown for name, item in table.resources.items()}
        for name in sent.left_behind:
            if (held := self._behind[name]) is None:
                listed.pop(name, None)
            elif isinstance(held, Resource):
                listed[name] = held
        return Table(listed | {item.name: item for part in sent.changed for item in part.resources})

    def _learn(self, answered: list[_Sent], reason: str | None) -> None:
        """Takes the answer to the last of these, which stands for those that got none."""
        last = answered[-1]
        if stand_ins := last.replaces:
            if reason is not None and self._is_about(stand_ins.name, reason):
                self._behind[stand_ins.name] = stand_ins.held
                self._offer(stand_ins._replace(choices=stand_ins.choices[1:]))
            return
        names = frozenset[str]().union(*(item.names for item in answered if not item.replaces))
        took_the_rest = reason is not None and self._takes_the_rest(reason)
        rejected = frozenset[str]() if reason is None else names
        if reason is not None and took_the_rest and not reason.endswith("(truncated)"):
            named = _named_in(reason, names | self._culprits.keys())
            rejected = names & named if named else names
        if self._lists_everything() and (reason is None or took_the_rest):
            for name in self._behind.keys() - last.left_behind - rejected:
                self._forget(name)
        self._clear(names - rejected)
        self._culprits.pop("", None)
        if reason is not None:
            self._note_held(answered, rejected)
            self._reason = reason
            self._narrow(rejected, reason, is_alone=last.is_alone and len(answered) == 1)
            if self.type_url == type_urls.CLUSTER and self.wildcard and rejected:
                # A pod is unready until its Envoy has accepted one response as a whole.
                self._suspects += filter(None, [names - rejected])

    def _takes_the_rest(self, reason: str) -> bool:
        """gRPC, which asks for listeners and clusters by name, always does."""
        return self.type_url in type_urls.WILDCARD and (
            reason.startswith(_TOOK_THE_REST) or not self.wildcard
        )

    def _is_about(self, name: str, reason: str) -> bool:
        return not self._takes_the_rest(reason) or bool(_named_in(reason, [name]))

    def _note_held(self, answered: list[_Sent], rejected: frozenset[str]) -> None:
        for sent in answered:
            before = {item.name: item for part in sent.before for item in part.resources}
            for name in rejected & sent.names:
                held = _Held.UNKNOWN if name in sent.unknown else before.get(name)
                self._behind.setdefault(name, held)

    def _narrow(self, names: frozenset[str], reason: str, *, is_alone: bool) -> None:
        self._suspects = [rest for group in self._suspects if (rest := group - names)]
        is_harmless = self._takes_the_rest(reason)
        if not names:
            if not self._behind:
                self._culprits[""] = _Culprit(reason, is_harmless)
        elif is_harmless and (self._lists_everything() or not reason.endswith("(truncated)")):
            named = _named_in(reason, names)
            for name in sorted(names):
                if name not in named:
                    self._behind[name] = _Held.UNKNOWN
                self._blame(name, _Culprit(reason, True), is_certain=name in named)
        elif self._lists_everything() and _Held.UNKNOWN in map(self._behind.get, names):
            self._leave_out_the_quoted(names, reason)
        elif len(names) == 1 and is_alone:
            self._blame(min(names), _Culprit(reason, is_harmless))
        else:
            # Removals go first, as they may free a port.
            present = self._shown_names()
            order = sorted(names, key=lambda name: (name in present, stand_ins.safe_order(name)))
            middle = len(order) // 2
            self._suspects += map(frozenset, filter(None, (order[middle:], order[:middle])))

    def _leave_out_the_quoted(self, names: frozenset[str], reason: str) -> None:
        """A list with half the names would delete the other half, which Envoy is serving with.

        Its reason quotes the resource that it cannot decode. Such a cluster is left out, and its
        requests fail. A listener is closed instead, since leaving it out may open its port.
        """
        quoted = names.intersection(re.findall(r'\bname: "([^"]*)"', reason)[:1])
        if not quoted:
            self._culprits[""] = _Culprit(reason, False)
            return
        if self.type_url != type_urls.LISTENER:
            self._behind[min(quoted)] = None
        self._blame(min(quoted), _Culprit(reason, False))
        self._suspects += filter(None, [names - quoted])

    def _blame(self, name: str, culprit: _Culprit, *, is_certain: bool = True) -> None:
        is_new = self._culprits.pop(name, None) is None
        self._culprits[name] = culprit
        held, choices = self._behind[name], []
        if self.type_url == type_urls.FILTERS:
            choices = stand_ins.for_filter(name)
        elif self.type_url == type_urls.ROUTES:
            choices = stand_ins.for_routes(name)
        elif self.type_url == type_urls.LISTENER:
            for selection in self._look_up(frozenset([name]), self._shown)[0]:
                if not isinstance(held, _Held):
                    choices = stand_ins.for_listener(selection.resources[0], held)
                elif is_certain and self.wildcard:  # gRPC, which asks by name, takes no such one
                    choices = stand_ins.for_unknown_listener(selection.resources[0])
        self._offer(_StandIns(name, held, choices))
        if is_new and is_certain:
            effect = "; the traffic that depends on it is refused" * bool(choices)
            kind = self.type_url.rpartition(".")[2]
            log.warning(
                "%s rejects the %s %s, and gets the rest%s", self._proxy, kind, name, effect
            )

    def _offer(self, item: _StandIns) -> None:
        if item.choices:
            self._stand_ins[item.name] = item

    def _clear(self, names: Iterable[str]) -> None:
        """Envoy has these as they were last sent, or no longer wants them."""
        gone = frozenset(names)
        self._suspects = [rest for group in self._suspects if (rest := group - gone)]
        for name in gone.intersection(self._behind):
            self._forget(name)

    def _forget(self, name: str) -> None:
        del self._behind[name]
        self._culprits.pop(name, None)
        self._stand_ins.pop(name, None)


def _named_in(reason: str, names: Iterable[str]) -> frozenset[str]:
    """Envoy writes `name: fault` for each resource that it could decode and did not take."""
    return frozenset(re.findall(r"(\S+): ", reason)).intersection(names)


class _Sotw(Isolating, SotwSubscription):
    _encode_in_variant = SotwSubscription._encode


class _Delta(Isolating, DeltaSubscription):
    _encode_in_variant = DeltaSubscription._encode


def subscription_for(variant: Variant, type_url: str, proxy: str) -> Subscription:
    if type_url not in _TYPES:
        return variant.subscription(type_url)
    return (_Delta if variant is DELTA else _Sotw)(type_url, proxy)
