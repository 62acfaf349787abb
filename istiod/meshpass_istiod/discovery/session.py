"""One proxy's subscriptions on one ADS stream, and the order in which they are answered."""

from collections.abc import Mapping

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.subscription import Request, Subscription
from meshpass._internal.xds.variants import Variant

MAX_TYPES = 32

# What is referred to comes before what refers to it.
_ORDER = (type_urls.CLUSTER, type_urls.ENDPOINTS, type_urls.LISTENER, type_urls.ROUTES)


class Session:
    def __init__(self, variant: Variant) -> None:
        self._variant = variant
        self._subscriptions: dict[str, Subscription] = {}
        self._due: set[str] = set()
        self._resources: Mapping[str, Mapping[str, Resource]] = {}
        self._warming: set[str] = set()  # clusters that wait for their assignment to be sent again

    def receive(self, request: Request) -> None:
        type_url = request.type_url
        if type_url not in self._subscriptions:
            if len(self._subscriptions) == MAX_TYPES:
                raise MeshpassError(f"a stream may ask for at most {MAX_TYPES} types")
            if type_url == type_urls.ENDPOINTS and type_urls.CLUSTER not in self._subscriptions:
                # Envoy asks in this order only when it reconnects with clusters still warming.
                self._warming.update(self._resources.get(type_url, ()))
            self._subscriptions[type_url] = self._variant.subscription(type_url)
        self._subscriptions[type_url].receive(request)
        self._due.add(type_url)

    def update(self, resources: Mapping[str, Mapping[str, Resource]]) -> None:
        self._resources = resources
        self._due.update(self._subscriptions)

    def responses(self) -> list[bytes]:
        """All that is due, in the order to send it."""
        payloads = []
        for type_url in (*_ORDER, *sorted(self._due.difference(_ORDER))):
            subscription = self._subscriptions.get(type_url)
            if subscription is None:
                continue
            if type_url == type_urls.ENDPOINTS and self._warming:
                subscription.resend(self._warming)
                self._warming.clear()
            elif type_url not in self._due:
                continue
            if response := subscription.respond(self._resources.get(type_url, {})):
                payloads.append(response.payload)
                if type_url == type_urls.CLUSTER:
                    self._warming.update(cluster.name for cluster in response.changed)
        self._due.clear()
        return payloads
