"""Answers Envoy's requests from the store."""

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.subscription import Request, Subscription
from meshpass._proto.xds_headers_pb2 import Named
from meshpass_agent.xds_proxy.offline.archive import Archive

# Envoy would wait for ever for one that the store lacks. An empty one lets the rest start.
_EMPTY_IF_MISSING = (type_urls.ENDPOINTS, type_urls.ROUTES)


class Replay:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._subscriptions: dict[str, Subscription] = {}

    async def response_to(self, request: Request) -> bytes | None:
        type_url = request.type_url
        if type_url in self._archive.ledger.live:
            return None  # what Envoy has from discovery is newer than the store, or as new
        if is_first := type_url not in self._subscriptions:
            patient = type_url not in type_urls.WILDCARD
            self._subscriptions[type_url] = self._archive.variant.subscription(
                type_url, patient=patient
            )
        subscription = self._subscriptions[type_url]
        names = subscription.names
        subscription.receive(request)
        if type_url in type_urls.WILDCARD and type_url not in self._archive.fresh():
            return None  # an empty list would tell Envoy to drop what it has
        if not is_first and subscription.names == names:
            return None
        response = subscription.respond(await self._resources(subscription))
        return response.payload if response else None

    async def _resources(self, subscription: Subscription) -> dict[str, Resource]:
        type_url = subscription.type_url
        bodies = await self._archive.load(type_url)
        if type_url in _EMPTY_IF_MISSING:
            for name in subscription.names - bodies.keys():
                bodies[name] = Named(name=name).SerializeToString()
                self._archive.ledger.out_of_step.add(type_url)  # Envoy holds what the store lacks
        return {name: Resource(name, body, type_url) for name, body in bodies.items()}
