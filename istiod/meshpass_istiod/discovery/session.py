"""One proxy's subscriptions on one ADS stream, and the order in which they are answered."""

from collections.abc import Callable

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Request, Response, Subscription
from meshpass._internal.xds.table import Table
from meshpass._internal.xds.variants import Variant

MAX_TYPES = 32

# What is referred to comes before what refers to it.
_ORDER = (type_urls.CLUSTER, type_urls.ENDPOINTS, type_urls.LISTENER, type_urls.ROUTES)

Tables = Callable[[str], tuple[Table, ...] | None]  # by type URL; None while they are unknown


class Session:
    def __init__(self, variant: Variant) -> None:
        self._variant = variant
        self._subscriptions: dict[str, Subscription] = {}
        self._due: set[str] = set()

    @property
    def is_answered(self) -> bool:
        return not any(item.awaiting_answer for item in self._subscriptions.values())

    def receive(self, request: Request) -> Subscription:
        type_url = request.type_url
        if is_first := type_url not in self._subscriptions:
            if len(self._subscriptions) == MAX_TYPES:
                raise MeshpassError(f"a stream may ask for at most {MAX_TYPES} types")
            self._subscriptions[type_url] = self._variant.subscription(type_url)
        subscription = self._subscriptions[type_url]
        subscription.receive(request)
        if (
            is_first
            and type_url == type_urls.ENDPOINTS
            and type_urls.CLUSTER not in self._subscriptions
        ):
            # Envoy asks in this order only when it reconnects with clusters still warming.
            subscription.resend(subscription.names)
        self._due.add(type_url)
        return subscription

    def look_again(self, type_url: str) -> None:
        if type_url in self._subscriptions:
            self._due.add(type_url)

    def look_again_at_all(self) -> None:
        self._due.update(self._subscriptions)

    def responses(self, tables_of: Tables) -> list[tuple[str, Response]]:
        """All that is due, in the order to send it."""
        due = []
        for type_url in (*_ORDER, *sorted(self._due.difference(_ORDER))):
            if type_url in self._due and (tables := tables_of(type_url)) is not None:
                self._due.remove(type_url)
                if response := self._subscriptions[type_url].respond(*tables):
                    due.append((type_url, response))
                    if type_url == type_urls.CLUSTER:
                        self._warm([cluster.name for cluster in response.changed])
        return due

    def _warm(self, clusters: list[str]) -> None:
        """A changed cluster waits for its assignment to be sent again."""
        if assignments := self._subscriptions.get(type_urls.ENDPOINTS):
            assignments.resend(clusters)
            self._due.add(type_urls.ENDPOINTS)
