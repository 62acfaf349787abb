"""The two xDS variants, so that servers and the relay are written once."""

from typing import Any, NamedTuple

from meshpass._internal.xds.subscription import (
    DeltaSubscription,
    Request,
    SotwSubscription,
    Subscription,
)
from meshpass._proto import discovery_pb2

ADS_SERVICE = "envoy.service.discovery.v3.AggregatedDiscoveryService"
SDS_SERVICE = "envoy.service.secret.v3.SecretDiscoveryService"


class Variant(NamedTuple):
    name: str
    ads_method: str
    sds_method: str
    request: Any  # the message classes
    response: Any
    subscription: type[Subscription]

    def parse_request(self, payload: bytes) -> Request:
        return self.request.FromString(payload)

    def parse_response(self, payload: bytes) -> Any:
        return self.response.FromString(payload)


SOTW = Variant(
    "sotw",
    "StreamAggregatedResources",
    "StreamSecrets",
    discovery_pb2.DiscoveryRequest,
    discovery_pb2.DiscoveryResponse,
    SotwSubscription,
)
DELTA = Variant(
    "delta",
    "DeltaAggregatedResources",
    "DeltaSecrets",
    discovery_pb2.DeltaDiscoveryRequest,
    discovery_pb2.DeltaDiscoveryResponse,
    DeltaSubscription,
)
VARIANTS = (SOTW, DELTA)
