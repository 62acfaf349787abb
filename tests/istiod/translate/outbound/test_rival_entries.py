"""TCP entries of different namespaces that share a port and have no address."""

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener

from meshpass._internal.xds import type_urls
from tests.istiod.translate.test_services import database, forwarded, view
from tests.support.manifests import manifest
from tests.support.views import resources_in

REFUSED = "BlackHoleCluster"
OWNER = database("one", "data", location="MESH_INTERNAL", created=2020)
RIVAL = database("two", "dev")


def tls_in(namespace):
    policy = {"tls": {"mode": "SIMPLE"}}
    return manifest("DestinationRule", "two", namespace, host="two.test", trafficPolicy=policy)


def sidecar(*hosts):
    return manifest("Sidecar", "default", egress=[{"hosts": list(hosts)}])


@pytest.mark.parametrize(
    ("objects", "cluster"),
    [
        ([forwarded("one", "data"), RIVAL], REFUSED),
        ([database("one", "data"), RIVAL, tls_in("dev")], REFUSED),
        ([database("one", "data", resolution="NONE"), RIVAL, tls_in("dev")], REFUSED),
        ([database("one"), RIVAL, tls_in("dev")], REFUSED),
        ([OWNER, RIVAL, tls_in("shop")], REFUSED),
        ([forwarded("one"), RIVAL, sidecar("./*", "dev/two.test")], REFUSED),
        ([forwarded("one"), RIVAL, sidecar("*/*")], "one.test"),
        ([OWNER, RIVAL, tls_in("dev")], "one.test"),
        ([database("one", "data"), RIVAL], "PassthroughCluster"),
    ],
)
def test_the_port_is_closed_unless_that_cuts_off_its_owner(objects, cluster):
    found = view(*objects)

    listener = resources_in(found, type_urls.LISTENER)["0.0.0.0_5432"]
    chain = Listener.FromString(listener.body.value).default_filter_chain
    assert cluster.encode() in chain.SerializeToString()
    assert any("no address on port 5432" in str(item) for item in found.warnings)
