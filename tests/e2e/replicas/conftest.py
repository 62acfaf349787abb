import pytest

from tests.istiod.ca.keys.cluster_mesh import Mesh
from tests.support.cluster import Cluster
from tests.support.world import open_world


@pytest.fixture(scope="package")
def cluster():
    with open_world() as world:
        yield Cluster(world)


@pytest.fixture
def mesh(world, cluster):
    return Mesh(world, cluster)
