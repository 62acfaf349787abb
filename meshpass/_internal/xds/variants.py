"""The two xDS variants, so that servers and the relay are written once."""

from collections.abc import Callable
from typing import NamedTuple

from envoy.service.discovery.v3 import discovery_pb2

from meshpass._internal.xds.subscription import (
    DeltaSubscription,
    Request,
    SotwSubscription,
    Subscription,
)

ADS_SERVICE = "envoy.service.discovery.v3.AggregatedDiscoveryService"
SDS_SERVICE = "envoy.service.secret.v3.SecretDiscoveryService"


class Variant(NamedTuple):
    name: str
    ads_method: str
    sds_method: str
    parse_request: Callable[[bytes], Request]
    subscription: type[Subscription]


SOTW = Variant(
    "sotw",
    "StreamAggregatedResources",
    "StreamSecrets",
    discovery_pb2.DiscoveryRequest.FromString,
    SotwSubscription,
)
DELTA = Variant(
    "delta",
    "DeltaAggregatedResources",
    "DeltaSecrets",
    discovery_pb2.DeltaDiscoveryRequest.FromString,
    DeltaSubscription,
)
VARIANTS = (SOTW, DELTA)
