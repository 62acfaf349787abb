"""One root, kept by Istio's istiod and by ours."""

from base64 import b64decode

import pytest

from meshpass_istiod.kube import kinds
from tests.support import pki
from tests.support.calls import sign
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.upstream import needs_upstream
from tests.support.upstream_cluster import UpstreamClusterIstiod

pytestmark = [pytest.mark.system, needs_upstream]


@pytest.mark.parametrize(
    ("maker", "heir", "name"),
    [
        (UpstreamClusterIstiod, ClusterIstiod, "istio-ca-secret"),
        (ClusterIstiod, UpstreamClusterIstiod, "istio-ca-secret"),
        (UpstreamClusterIstiod, ClusterIstiod, "cacerts"),
        (ClusterIstiod, UpstreamClusterIstiod, "cacerts"),
    ],
)
def test_each_keeps_the_others_root_and_signs_with_it(world, maker, heir, name):
    cluster = Cluster(world)
    variables = {"USE_CACERTS_FOR_SELF_SIGNED_CA": name == "cacerts"}

    def started(kind):
        return world.keep(kind(world.new_folder("istiod"), cluster, **variables)).start().ready()

    def stored():
        copy = kinds.CONFIG_MAPS.path("istio-system", "istio-ca-root-cert")
        secrets = cluster.call("GET", kinds.SECRETS.path("istio-system"))["items"]
        # Only our istiod has keys for JWT-SVIDs, in a Secret of their own.
        shared = [item for item in secrets if item["metadata"]["name"] != "meshpass-jwt-keys"]
        return shared, cluster.get(copy)

    first = started(maker)
    (root,) = pki.certificates_in(first.root_pem)
    before = stored()
    (secret,) = before[0]
    assert secret["metadata"]["name"] == name
    assert b64decode(secret["data"]["ca-cert.pem"]) == first.root_pem

    second = started(heir)
    second.wait_for_log("holding the Lease|starting namespace controller")
    chain = sign(second)

    chain[0].verify_directly_issued_by(root)
    assert (pki.uri_of(chain[0]), chain[-1]) == (pki.WEB, root)
    assert stored() == before  # side by side, neither rewrites what the other wrote
