"""The JWT keys in a Secret."""

import pytest

from tests.istiod.ca.keys.cluster_mesh import Mesh
from tests.support.cluster import Cluster
from tests.support.jwt_svids import key_id_of, sign_jwt

pytestmark = pytest.mark.system


def test_replicas_that_start_together_sign_with_one_key(world):
    mesh = Mesh(world, cluster := Cluster(world))
    cluster.create_pod("shop", "web", "web")
    replicas = [mesh.istiod().start() for _ in range(2)]
    token = cluster.token("shop", "web")

    assert len({key_id_of(sign_jwt(item.ready(), "a", token=token)) for item in replicas}) == 1
    assert list(mesh.files("meshpass-jwt-keys")) == ["jwt-keys.json"]
